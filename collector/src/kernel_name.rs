//! Kernel names as people read them.

use std::sync::LazyLock;

use cpp_demangle::Symbol;
use foldhash::HashMap;
use regex::{Captures, Regex};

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
    /// Without return type and parameters, and with long template arguments cut.
    pub short: Text,
    /// Demangled, where that can be done.
    pub full: Text,
}

/// Template arguments are dropped, innermost first, until a name has no more bytes than this.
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
    let plain = full.replace("(anonymous namespace)::", "");
    let name = without_parameters(&plain);
    let name = name.strip_prefix("void ").unwrap_or(name);
    if name.is_empty() {
        return full.into();
    }
    if name.len() <= SHORT {
        return name.into();
    }
    let mut cuts = [3, 2, 1].into_iter().map(|depth| without_templates_below(name, depth));
    cuts.find(|cut| cut.len() <= SHORT).unwrap_or_else(|| without_templates_below(name, 0))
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

/// Writes `<…>` for each list of template arguments that is inside `keep` others.
fn without_templates_below(name: &str, keep: usize) -> String {
    let mut cut = String::new();
    let mut depth = 0usize;
    for character in name.chars() {
        if character == '>' {
            depth = depth.saturating_sub(1);
        }
        if depth <= keep {
            cut.push(character);
        }
        if character == '<' {
            if depth == keep {
                cut.push('…');
            }
            depth += 1;
        }
    }
    cut
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short(recorded: &str) -> String {
        KernelName::new(&recorded.into()).short.to_string()
    }

    #[test]
    fn literals_are_spelled_as_rocm_spells_them() {
        let name = KernelName::new(&"_Z1kILj32ELm7ELln2ELy1ELi5EEvv".into());
        assert_eq!(&*name.short, "k<32u, 7ul, -2l, 1ull, 5>");
    }

    #[test]
    fn plain_names_stay() {
        for name in ["f", "i", "_Znot_mangled", "Cijk_Ailk_Bljk_SB_MT64x64x16", "(odd)", "a)"] {
            assert_eq!(short(name), name);
        }
    }

    #[test]
    fn parameters_and_the_return_type_go() {
        assert_eq!(short("mat_mult(float*, void (*)(int))"), "mat_mult");
        assert_eq!(short("void (anonymous namespace)::scan<(Mode)1>(int*)"), "scan<(Mode)1>");
    }

    #[test]
    fn long_names_keep_their_outer_template_arguments() {
        let torch = "_ZN2at6native29vectorized_elementwise_kernelILi8ENS0_11FillFunctorIN3c108BFloat16EEESt5arrayIPcLm1EEEEviT0_T1_";
        assert_eq!(
            short(torch),
            "at::native::vectorized_elementwise_kernel<8, at::native::FillFunctor<…>, std::array<…> >"
        );
        assert_eq!(short(&format!("void gemm<{}>(int)", "int, ".repeat(50))), "gemm<…>");
    }
}
