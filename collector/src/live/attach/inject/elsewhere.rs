//! Stands in for the injector on processors other than x86-64, which have no probe.

use super::Refusal;
use crate::live::process::{Mapping, Process};

pub fn why_forbidden(_: Process) -> Refusal {
    Refusal::OtherUser
}

/// What is known beforehand to forbid ptrace.
pub fn ptrace_obstacle() -> Option<Refusal> {
    Some(Refusal::NoProbe)
}

pub fn load_probe<T>(
    _: Process,
    _: &[Mapping],
    _: impl FnMut() -> Result<Option<T>, Refusal>,
) -> Result<T, Refusal> {
    Err(Refusal::NoProbe)
}
