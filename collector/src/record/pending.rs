//! The work that a GPU has been given and has not finished.

use super::{AgentId, Collectives, Nanos, Text};

/// What one GPU has yet to finish of a process's work. It replaces the one before.
///
/// It comes every second while there is such work, and once more when there is none. Work that was
/// launched in a pause is not in it. No file keeps it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pending {
    /// When the GPU was looked at.
    pub time: Nanos,
    /// The GPU.
    pub agent: AgentId,
    /// How many kernels and copies. Of a graph that is timed as a whole, only the timed ones count.
    pub operations: u32,
    /// The one that was launched first.
    pub oldest: Option<PendingOperation>,
}

/// A kernel, copy or graph that is not over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PendingOperation {
    /// The start of the call that launched it, where it has one.
    pub launched: Option<Nanos>,
    /// A kernel's dispatch ID, which tells it from the others of its launch.
    pub dispatch_id: Option<u64>,
    /// The kernel's name as it was recorded, the title of a graph that is timed as a whole, or `copy`.
    pub name: Text,
    /// What it does for RCCL. A graph that is timed as a whole has all that were captured into it.
    pub collectives: Option<Collectives>,
}
