//! What a summary holds of each GPU's busy and idle time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Why a GPU ran nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdleCause {
    /// The next operation had not been launched yet, for none of the next two reasons.
    HostLate,
    /// The thread that launched it was still in a call that waits for a GPU.
    Synchronisation,
    /// That thread was loading GPU code.
    CodeLoading,
    /// Its stream waited for an event.
    EventWait,
    /// Its stream, or that thread, waited for a host callback.
    HostCallback,
    /// It was queued, and started within the few microseconds that a GPU takes to start one.
    Dispatch,
    /// The trace does not tell.
    #[default]
    Unknown,
}

impl IdleCause {
    /// Each of them, in the order of their declaration.
    pub const ALL: [Self; 7] = [
        Self::HostLate,
        Self::Synchronisation,
        Self::CodeLoading,
        Self::EventWait,
        Self::HostCallback,
        Self::Dispatch,
        Self::Unknown,
    ];

    /// What people call it.
    pub fn label(self) -> &'static str {
        match self {
            Self::HostLate => "the host was late",
            Self::Synchronisation => "a synchronisation",
            Self::CodeLoading => "code was loading",
            Self::EventWait => "waiting for an event",
            Self::HostCallback => "a host callback",
            Self::Dispatch => "starting queued work",
            Self::Unknown => "unknown",
        }
    }
}

/// A GPU, as one process knows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Place {
    /// The host's name.
    pub host: Option<String>,
    /// The process's ID.
    pub pid: u32,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// What the process calls the GPU: `GPU 0`.
    pub gpu: String,
}

/// One process's use of one GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Gpu {
    /// Which GPU, and whose use of it.
    #[serde(flatten)]
    pub place: Place,
    /// The architecture, such as `gfx942`.
    pub name: Option<String>,
    /// The PCI address.
    pub pci_address: Option<String>,
    /// From the start of the first operation to the end of the last, without paused time.
    pub span_ns: u64,
    /// The part of that in which any operation ran. It and the next are `None` if kernels were not
    /// traced.
    pub busy_ns: Option<u64>,
    /// The part of it in which a collective ran.
    pub collective_ns: Option<u64>,
    /// The part of it in which a kernel that is no collective ran, or a fill.
    pub compute_ns: Option<u64>,
    /// The part of the rest in which a collective ran.
    pub exposed_collective_ns: Option<u64>,
    /// The part of the rest in which a copy ran.
    pub exposed_copy_ns: Option<u64>,
    /// The part in which nothing ran, by its cause.
    pub idle_by_cause: Option<BTreeMap<IdleCause, u64>>,
    /// Some of the process's work is not in the trace, so the GPU may have been busier.
    pub incomplete: bool,
}

impl Gpu {
    /// The busy part of the span, from 0 to 1.
    pub fn busy_share(&self) -> Option<f64> {
        Some(self.busy_ns? as f64 / self.span_ns.max(1) as f64)
    }
}

/// A stretch between two operations in which a process ran nothing on a GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct IdleGap {
    /// Which GPU.
    #[serde(flatten)]
    pub place: Place,
    /// When it began, on the recording's clock.
    pub start_ns: u64,
    /// When it began, from the start of its process's trace.
    pub offset_ns: u64,
    /// How long it was.
    pub duration_ns: u64,
    /// What most of it is due to.
    pub cause: IdleCause,
    /// What the thread that launched the next operation was doing.
    #[serde(flatten)]
    pub host: HostActivity,
    /// The innermost range that it was in for at least half of the gap.
    pub range: Option<String>,
}

/// What a thread was doing while a GPU was idle.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(tag = "activity", rename_all = "snake_case")]
pub enum HostActivity {
    /// The trace has no calls.
    #[default]
    NotTraced,
    /// It had launched the next operation already, which waited for something else.
    Ahead,
    /// It only waited for a host callback, as the GPU did.
    HostCallback,
    /// It was in one call for at least a tenth of the gap.
    InCall {
        /// The function.
        call: String,
        /// How much of the gap it covers.
        call_ns: u64,
    },
    /// It was in its own code, or in many short calls.
    NoLongCall,
}
