//! Time that was not traced on purpose.

use super::Interval;

/// A stretch in which a process's new calls and launches were not recorded. Nothing is known of
/// what its GPUs did then, so it is not idle time. Work that was launched before may run in it.
///
/// It is sent once it is over. Pauses of different causes may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    /// From the pause to the resumption, or to the end of the process.
    pub time: Interval,
    /// Who asked for it.
    pub cause: PauseCause,
}

impl Pause {
    /// What it is called in outputs.
    pub const NAME: &str = "Tracing paused";
}

/// Why the tracing was paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseCause {
    /// It was outside the periods that the user asked for.
    Schedule,
    /// The program asked for it through ROCTx, or had yet to select a region.
    Program,
}

impl PauseCause {
    /// The word for it in outputs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::Program => "program",
        }
    }
}
