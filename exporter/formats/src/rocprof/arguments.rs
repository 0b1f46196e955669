//! Undoes what rocprof's script does to the arguments of HIP's calls.

/// The arguments, the kernel's name and the result. The script has made `( kernel(k) a(1) b(2))` of
/// `(a=1, b=2) kernel=k`, and has left HSA's `(1, 2) = 0` as it was.
pub fn as_roctracer_wrote(text: &str) -> (String, &str, Option<i32>) {
    let Some(list) = text.strip_prefix("( ") else {
        let (list, after) = text.rsplit_once(')').unwrap_or_default();
        let result = after.strip_prefix(" = ").and_then(|result| result.parse().ok());
        return (list.strip_prefix('(').unwrap_or(list).into(), "", result);
    };
    let named = list.strip_prefix("kernel(").and_then(|rest| {
        let mut depth = 1_usize;
        rest.split_once(|character| {
            depth = depth + usize::from(character == '(') - usize::from(character == ')');
            depth == 0
        })
    });
    let (kernel, list) = named.unwrap_or(("", list));
    let list = list.trim_start().strip_suffix("))").unwrap_or_default();
    (list.replace(") ", ", ").replace('(', "="), kernel, None)
}

#[cfg(test)]
mod tests {
    use super::as_roctracer_wrote as undone;

    #[test]
    fn each_form_is_undone() {
        let launch = "( kernel(f(int) [clone .kd]) numBlocks({z(1) x(2}) stream(1))";
        let args = "numBlocks={z=1, x=2}, stream=1".into();
        assert_eq!(undone(launch), (args, "f(int) [clone .kd]", None));
        assert_eq!(undone("({handle=3}, 17) = 0"), ("{handle=3}, 17".into(), "", Some(0)));
        for none in ["", "( ))", "()"] {
            assert_eq!(undone(none), (String::new(), "", None));
        }
    }
}
