//! What occupies a GPU's memory.

use super::{AgentId, Correlation, Interval, Nanos, Text, Tid};

/// The kinds of memory that are counted apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Pool {
    /// Ordinary allocations.
    #[default]
    Heap,
    /// Allocations through the virtual memory API.
    Virtual,
    /// What the runtime sets aside on a queue for kernels' private data.
    Scratch,
}

/// What is done to memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum MemoryAction {
    /// It is taken.
    #[default]
    Allocate,
    /// It is given back.
    Free,
    /// Scratch is taken back from a queue that is running.
    Reclaim,
}

/// An allocation or a release.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// How long the runtime took over it.
    pub time: Interval,
    /// The thread that did it, or 0.
    pub thread: Tid,
    /// The ID of the call that did it.
    pub correlation: Correlation,
    /// The kind of memory.
    pub pool: Pool,
    /// What is done.
    pub action: MemoryAction,
    /// The memory's owner. A release seldom says.
    pub agent: Option<AgentId>,
    /// The size. A release seldom says.
    pub bytes: Option<u64>,
    /// The address, which joins a release to its allocation.
    pub address: Option<u64>,
    /// The queue, which does so for scratch.
    pub queue: Option<u64>,
    /// The runtime's flags for scratch.
    pub flags: Option<u32>,
    /// From the correlator: what is in use afterwards. `None` if this changes nothing known.
    pub usage: Option<Usage>,
}

/// What a process holds of one agent's memory, or of its scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// The memory's owner.
    pub agent: AgentId,
    /// The bytes that were allocated during the trace and not yet released.
    pub bytes: u64,
}

/// GPU code that the runtime loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CodeObject {
    /// When it was loaded.
    pub time: Nanos,
    /// Its ID within the process.
    pub id: u64,
    /// The GPU that it was loaded on.
    pub agent: Option<AgentId>,
    /// Where it came from: `file://...` or `memory://...`.
    pub uri: Text,
    /// Where it was put.
    pub load_address: u64,
    /// The room that it takes there.
    pub load_bytes: u64,
}
