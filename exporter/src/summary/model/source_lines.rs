//! GPU time by the line that launched it.

use serde::Serialize;

/// A line of the program's own, with the work whose innermost such line it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SourceLine {
    /// The source file.
    pub file: String,
    /// The line in that. Only the row for [`OTHER_NAMES`](super::OTHER_NAMES) has none.
    pub line: Option<u32>,
    /// The function that it is in.
    pub function: String,
    /// What it launched.
    #[serde(flatten)]
    pub work: Launched,
}

/// Some GPU work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Launched {
    /// How many kernels.
    pub kernels: u64,
    /// How many copies and fills.
    pub copies: u64,
    /// The sum of the durations of both.
    pub gpu_ns: u64,
}

/// The work that has no line, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct WithoutLine {
    /// It has no stack.
    pub no_stack: Launched,
    /// Its stack is all in installed code, or in code without debug information.
    pub no_own_frame: Launched,
}
