//! Writes a template's name with fewer and fewer of its arguments.

use super::term::{DEEPEST, Term, inside, split};

/// A name, split around the last of its parts that has template arguments.
pub struct Template<'a> {
    scopes: &'a str,
    pub term: Term<'a>,
    /// As in `::run`.
    member: &'a str,
}

/// What is left out of the arguments.
#[derive(Clone, Copy)]
struct Cut {
    /// Plumbing, and arguments that repeat the one before.
    lean: bool,
    /// Lists that are inside so many others, unless they lead to the functor.
    depth: usize,
}

const WHOLE: Cut = Cut { lean: false, depth: usize::MAX };

impl<'a> Template<'a> {
    pub fn new(name: &'a str) -> Option<Self> {
        let parts = split(name, "::").scan(0, |start, part| {
            Some((std::mem::replace(start, *start + part.len() + "::".len()), part))
        });
        let (start, part, list) =
            parts.filter_map(|(start, part)| Some((start, part, part.find('<')?))).last()?;
        let after = inside(&name[start + list..]).map_or("", |(_, after)| after);
        let member = if after.starts_with("::") { after } else { "" };
        Some(Self { scopes: &name[..start], term: Term::new(part, 0), member })
    }

    /// With every argument, but no scopes.
    pub fn unscoped(&self) -> String {
        written(&self.term, WHOLE, &[]) + self.member
    }

    /// As much as fits, or else no arguments at all.
    pub fn within(&self, bytes: usize) -> String {
        let scopes = without_arguments(self.scopes);
        let room = bytes.saturating_sub(self.member.len());
        let scoped =
            self.term_within(room.saturating_sub(scopes.len())).map(|it| scopes.clone() + &it);
        let name = scoped.or_else(|| self.term_within(room));
        name.unwrap_or_else(|| format!("{scopes}{}<…>", self.term.name)) + self.member
    }

    fn term_within(&self, room: usize) -> Option<String> {
        let (name, path) = (self.term.name, self.term.path_to_functor());
        let fits = |form: &String| form.len() <= room;
        let lean = |depth| Cut { lean: true, depth };
        let cuts = [WHOLE].into_iter().chain((2..=DEEPEST).rev().map(lean));
        if let Some(form) = cuts.map(|cut| written(&self.term, cut, &path)).find(fits) {
            return Some(form);
        }
        let outermost = written(&self.term, lean(1), &path);
        if let Some(functor) = path.last() {
            let functors = [written(functor, lean(1), &[]), functor.name.into()];
            let alone = functors.map(|functor| format!("{name}<…{functor}…>"));
            return [outermost].into_iter().chain(alone).find(fits);
        }
        let sizes = self.term.sizes().map(|sizes| {
            let sizes: Vec<_> = sizes.iter().map(|size| size.name).collect();
            format!("{name}<…{}…>", sizes.join(", "))
        });
        first_arguments(sizes.unwrap_or(outermost), room)
    }
}

/// Cuts a list of arguments after the last one that fits.
fn first_arguments(form: String, room: usize) -> Option<String> {
    if form.len() <= room {
        return Some(form);
    }
    let ends = form.match_indices(", ").map(|(at, comma)| at + comma.len());
    let end = ends.take_while(|end| end + "…>".len() <= room).last()?;
    Some(format!("{}…>", form[..end].trim_end_matches("…, ")))
}

fn written(term: &Term<'_>, cut: Cut, path: &[&Term<'_>]) -> String {
    let mut text = String::from(term.name);
    if let Some(operand) = term.operand {
        text.extend(["(", operand, ")"]);
    }
    let Some(arguments) = &term.arguments else { return text };
    if cut.depth == 0 && !path.iter().any(|step| std::ptr::eq(*step, term)) {
        return text + "<…>";
    }
    let inner = Cut { depth: cut.depth.saturating_sub(1), ..cut };
    let list = arguments.iter().enumerate().map(|(index, argument)| {
        // Equal numbers are sizes that happen to agree.
        let repeats = arguments[..index].last() == Some(argument) && !argument.is_number();
        match cut.lean && (repeats || argument.is_plumbing()) {
            true => "…".into(),
            false => written(argument, inner, path),
        }
    });
    let mut list: Vec<String> = list.collect();
    list.dedup_by(|a, b| a == "…" && b == "…");
    format!("{text}<{}>", list.join(", "))
}

/// Writes `<…>` for each list of template arguments.
fn without_arguments(scopes: &str) -> String {
    let parts = split(scopes, "::").map(|part| match part.split_once('<') {
        Some((name, _)) => format!("{name}<…>"),
        None => part.into(),
    });
    parts.collect::<Vec<_>>().join("::")
}
