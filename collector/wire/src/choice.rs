//! Which functions' calls the probe records.

use crate::functions;

/// The words of a [`Functions`], which leave room for 1,024 functions.
pub(crate) const WORDS: usize = 16;

/// A set of HIP, HSA and RCCL functions. By default it has all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Functions {
    /// A bit for each function that is not in it, by its number.
    pub(crate) left_out: [u64; WORDS],
}

impl Functions {
    /// The functions whose names are wanted.
    pub fn matching(is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut left_out = [0; WORDS];
        for (number, name) in function_names().enumerate().take(WORDS * 64) {
            left_out[number / 64] |= u64::from(!is_wanted(name)) << (number % 64);
        }
        Self { left_out }
    }
}

/// The name of each function of HSA, HIP and RCCL, in the order of their numbers.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let others = functions::hip().chain(functions::rccl_exports()).map(|function| function.name);
    functions::hsa().map(|(name, _)| name).chain(others)
}
