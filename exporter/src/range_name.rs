//! What ranges have in common from one run of them to the next.

/// `step N` for `step 17`. Digits within a word, as in `conv2d`, stay.
pub fn without_numbers(name: &str) -> String {
    let words = name.split_inclusive(|c: char| !c.is_alphanumeric()).map(|word| {
        let rest = word.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_number = rest.len() < word.len() && !rest.starts_with(char::is_alphanumeric);
        if is_number { format!("N{rest}") } else { word.into() }
    });
    words.collect()
}
