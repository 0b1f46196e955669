//! What says most about a kernel, by the habits of the libraries that launch most of them.

use super::term::Term;

/// Parts of the names of kernels that only apply one of their template arguments.
const GENERIC_KERNELS: [&str; 6] =
    ["elementwise", FOREACH, "reduce_kernel", "kentry", "trampoline_kernel", "device_kernel"];
/// PyTorch's `_foreach` kernel, which has its operation last.
const FOREACH: &str = "multi_tensor_apply";
/// Functors that only hand their operands to another.
const ADAPTERS: [&str; 6] = [
    "AUnaryFunctor",
    "BUnaryFunctor",
    "BinaryFunctor",
    "ReduceOp",
    "func_wrapper",
    "gpu_kernel_impl",
];
/// Parts of the names of types that only carry a kernel's operands or settings.
const PLUMBING: [&str; 7] =
    ["Metadata", "OffsetCalculator", "WithCast", "WithoutCast", "OpaqueType", "_config", "gfx"];
const DATA_TYPES: [&str; 10] =
    ["bool", "char", "short", "int", "long", "float", "double", "Half", "BFloat16", "complex"];
const DATA_TYPE_FAMILIES: [&str; 6] = ["__half", "__hip_", "_Float", "Float8", "bfloat16_", "f8_"];
/// A block's threads, and its M, N and K.
const FEWEST_SIZES: usize = 4;

pub fn is_data_type(word: &str) -> bool {
    DATA_TYPES.contains(&word) || DATA_TYPE_FAMILIES.iter().any(|it| word.starts_with(it))
}

/// Whether a word is like `MT256x256x64`.
pub fn is_tile(word: &str) -> bool {
    let sizes = word.trim_start_matches(|it: char| it.is_ascii_alphabetic()).split('x');
    let is_number = |size: &str| !size.is_empty() && size.bytes().all(|it| it.is_ascii_digit());
    sizes.clone().all(is_number) && sizes.count() >= if word.starts_with("MT") { 2 } else { 3 }
}

impl Term<'_> {
    pub fn is_plumbing(&self) -> bool {
        matches!(self.name, "array" | "Array") || PLUMBING.iter().any(|it| self.name.contains(it))
    }

    /// The arguments that lead from this kernel to its functor, which is the last of them.
    pub fn path_to_functor(&self) -> Vec<&Self> {
        let is_generic = GENERIC_KERNELS.iter().any(|it| self.name.contains(it));
        let mut found = self.operations().filter(|it| is_generic || it.is_functor());
        let outermost = if self.name.contains(FOREACH) { found.last() } else { found.next() };
        let path = std::iter::successors(outermost, |term| {
            let is_adapter = ADAPTERS.iter().any(|it| term.name.starts_with(it));
            term.operations().find(|_| is_adapter)
        });
        path.collect()
    }

    pub fn is_number(&self) -> bool {
        self.name.starts_with(|first: char| first.is_ascii_digit())
    }

    /// The first row of numbers in an argument, which is how Composable Kernel spells a tile.
    pub fn sizes(&self) -> Option<&[Self]> {
        let lists = self.arguments().iter().map(Self::arguments);
        lists
            .flat_map(|list| list.split(|it| !it.is_number()))
            .find(|row| row.len() >= FEWEST_SIZES)
    }

    fn is_functor(&self) -> bool {
        self.is_function || ["unctor", "Op"].iter().any(|it| self.name.contains(it))
    }

    /// The arguments that are neither values, data types nor plumbing.
    fn operations(&self) -> impl Iterator<Item = &Self> {
        self.arguments().iter().filter(|it| {
            it.name.starts_with(|first: char| first.is_alphabetic() || first == '_')
                && !matches!(it.name, "true" | "false" | "void")
                && !it.name.contains([' ', '*'])
                && !is_data_type(it.name)
                && !it.is_plumbing()
        })
    }
}
