//! Which functions' calls the probe records.

use crate::functions;

/// The words of a [`Functions`], which leave room for 1,024 functions.
pub(crate) const WORDS: usize = 16;

/// A set of HIP and HSA functions. By default it has all of them.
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

/// The name of each function of HSA and HIP, in the order of their numbers.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    functions::hsa().map(|(name, _)| name).chain(functions::hip().map(|function| function.name))
}
