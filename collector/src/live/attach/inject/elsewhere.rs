//! ROCm runs only on x86-64.

use super::Refusal;
use super::process::{Mapping, Process};

pub fn why_forbidden(_: Process) -> Refusal {
    Refusal::Stranger
}

/// What is known beforehand to forbid ptrace.
pub fn ptrace_obstacle() -> Option<Refusal> {
    Some(Refusal::Unloadable("this is not x86-64".into()))
}

pub fn load_probe<T>(
    _: Process,
    _: &[Mapping],
    _: impl FnMut() -> Result<Option<T>, Refusal>,
) -> Result<T, Refusal> {
    Err(Refusal::Unloadable("this is not x86-64".into()))
}
