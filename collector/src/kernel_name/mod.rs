//! Kernel names as people read them.

mod outline;
mod telling;
mod template;
mod term;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use cpp_demangle::Symbol;
use foldhash::HashMap;
pub use outline::Outline;
use regex::{Captures, Regex};
use template::Template;

use crate::record::Text;

/// The forms of a kernel's name.
///
/// ```
/// use rocspan_collector::kernel_name::KernelName;
///
/// let name = KernelName::new(&"_ZN4demo6reduceIfLi32EEEvPT_j".into());
/// assert_eq!(&*name.full, "void demo::reduce<float, 32>(float*, unsigned int)");
/// assert_eq!(&*name.short, "demo::reduce<float, 32>");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct KernelName {
    /// Without return type and parameters, and with long template arguments cut to what tells most.
    pub short: Text,
    /// Demangled, where that can be done.
    pub full: Text,
}

/// Template arguments are cut, the functor last, until a name has no more bytes than this.
const SHORT: usize = 100;

impl KernelName {
    /// The forms of a name as it was recorded.
    pub fn new(recorded: &Text) -> Self {
        let full = demangle(recorded).map_or_else(|| recorded.clone(), |name| name.as_str().into());
        Self { short: shorten(&full).as_str().into(), full }
    }
}

/// Remembers the forms of recent names.
#[derive(Default)]
pub struct KernelNames {
    known: HashMap<Text, KernelName>,
    bytes: usize,
}

impl KernelNames {
    const MAX_BYTES: usize = 16 << 20;

    /// The forms of a name as it was recorded.
    pub fn get(&mut self, recorded: &Text) -> &KernelName {
        if self.bytes > Self::MAX_BYTES {
            *self = Self::default();
        }
        self.known.entry(recorded.clone()).or_insert_with(|| {
            let name = KernelName::new(recorded);
            self.bytes += recorded.len() + name.full.len() + name.short.len() + 128;
            name
        })
    }
}

fn demangle(name: &str) -> Option<String> {
    // The demangler also takes bare type codes, and would call a kernel named `f` a `float`.
    if !name.starts_with("_Z") {
        return None;
    }
    let mut text = Bounded(String::new());
    Symbol::new(name).ok()?.structured_demangle(&mut text, &Default::default()).ok()?;
    Some(with_suffixes(&text.0))
}

/// `32u` for `(unsigned int)32`, as ROCm's demangler has it, so that names join with rocprofv3's.
fn with_suffixes(name: &str) -> String {
    static CAST: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\((unsigned )?(int|long|long long)\)(-?\d+)").ok());
    let literal = |cast: &Captures<'_>| {
        let longs = "l".repeat(cast[2].matches("long").count());
        format!("{}{}{longs}", &cast[3], cast.get(1).map_or("", |_| "u"))
    };
    CAST.as_ref().map_or(name.into(), |cast| cast.replace_all(name, literal).into())
}

/// Stops a name whose back-references expand without end.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 20 { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn shorten(full: &str) -> String {
    let name = bare(full);
    if name.len() <= SHORT {
        return name;
    }
    Template::new(&name).map(|template| template.within(SHORT)).unwrap_or(name)
}

/// Without return type and parameters.
fn bare(full: &str) -> String {
    let plain = full.replace("(anonymous namespace)::", "");
    let name = without_parameters(&plain);
    let name = name.strip_prefix("void ").unwrap_or(name);
    if name.is_empty() { full } else { name }.into()
}

/// Cuts the parentheses that `name` ends in.
fn without_parameters(name: &str) -> &str {
    if !name.ends_with(')') {
        return name;
    }
    let mut depth = 0;
    for (at, byte) in name.bytes().enumerate().rev() {
        match byte {
            b')' => depth += 1,
            b'(' if depth == 1 => return name[..at].trim_end(),
            b'(' => depth -= 1,
            _ => {}
        }
    }
    name
}
