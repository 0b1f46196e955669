//! A name for those who have to cut it further.

use std::ops::Range;

use super::telling::{is_data_type, is_tile};
use super::template::Template;
use super::term::split;

/// A kernel's name without scopes, parameters and lambdas, and where its telling parts are.
///
/// ```
/// use rocspan_collector::kernel_name::Outline;
///
/// let outline = Outline::new("void at::elementwise_kernel<4, at::AbsFunctor<c10::Half> >(int)");
/// assert_eq!(outline.text, "elementwise_kernel<4, AbsFunctor<Half>>");
/// assert_eq!(outline.telling.map(|part| &outline.text[part]), Some("AbsFunctor"));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    /// The name, with all its template arguments.
    pub text: String,
    /// The bytes of the functor, or of a GEMM's tile.
    pub telling: Option<Range<usize>>,
    /// The bytes of the first data type among the template arguments.
    pub data_type: Option<Range<usize>>,
}

impl Outline {
    /// The outline of a demangled name.
    pub fn new(full: &str) -> Self {
        let name = super::bare(full);
        let template = Template::new(&name);
        let functor = template.as_ref().and_then(|it| Some(it.term.path_to_functor().pop()?.name));
        let text = match &template {
            Some(template) => template.unscoped(),
            None => split(&name, "::").last().filter(|it| !it.is_empty()).unwrap_or(&name).into(),
        };
        let arguments = text.find('<').unwrap_or(text.len());
        let is_identifier = |character: char| character.is_alphanumeric() || character == '_';
        let telling = match functor {
            Some(functor) => find(&text, arguments, is_identifier, |word| word == functor),
            None => find(&text, 0, char::is_alphanumeric, is_tile),
        };
        Self { telling, data_type: find(&text, arguments, is_identifier, is_data_type), text }
    }
}

/// The first wanted word from a byte on.
fn find(
    text: &str,
    mut start: usize,
    is_letter: impl Fn(char) -> bool,
    is_wanted: impl Fn(&str) -> bool,
) -> Option<Range<usize>> {
    for piece in text[start..].split_inclusive(|it| !is_letter(it)) {
        let word = piece.trim_end_matches(|it| !is_letter(it));
        if is_wanted(word) {
            return Some(start..start + word.len());
        }
        start += piece.len();
    }
    None
}
