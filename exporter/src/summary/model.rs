//! What a summary holds. The names of the fields are those of its JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// The version of the JSON, which it gives as `rocspan_summary`.
pub const VERSION: u32 = 1;

/// The row for all names that came after a table was full.
pub const OTHER_NAMES: &str = "(other names)";

/// The sums over a trace. Lists have their largest entry first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    /// The kernels, by demangled name.
    pub kernels: Vec<Timings>,
    /// Each GPU, once for each process that used it, in the order of the ranks.
    pub gpus: Vec<Gpu>,
    /// The longest stretches in which a process ran nothing on a GPU.
    pub idle_gaps: Vec<IdleGap>,
    /// The copies and fills, by direction.
    pub copies: Vec<CopyTotals>,
    /// The calls that wait for a GPU, by function.
    pub synchronisation: Vec<Timings>,
    /// The ranges, by name.
    pub ranges: Vec<RangeTimings>,
    /// The samples of the program counter.
    pub samples: Samples,
    /// How far a percentile may be off, as a share of its value.
    pub percentile_error: f64,
    /// Whether the trace is whole.
    pub trust: Trust,
}

/// How long the things of one name took. Those without usable times count in `calls` alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Timings {
    /// The name.
    pub name: String,
    /// How many there were.
    pub calls: u64,
    /// The sum of their durations.
    pub total_ns: u64,
    /// The mean.
    pub mean_ns: Option<f64>,
    /// The shortest.
    pub min_ns: Option<u64>,
    /// The median.
    pub p50_ns: Option<u64>,
    /// The 90th percentile.
    pub p90_ns: Option<u64>,
    /// The 99th percentile.
    pub p99_ns: Option<u64>,
    /// The longest.
    pub max_ns: Option<u64>,
}

/// The ranges of one name, with the work that they and the ranges inside them launched.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RangeTimings {
    /// Their time on the host.
    #[serde(flatten)]
    pub host: Timings,
    /// The number of kernels.
    pub kernels: u64,
    /// The number of copies and fills.
    pub copies: u64,
    /// The sum of the durations of both.
    pub gpu_ns: u64,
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
    /// The part of that in which any operation ran.
    pub busy_ns: u64,
    /// The part of it in which a collective ran.
    pub collective_ns: u64,
    /// Some of the process's work is not in the trace, so the GPU may have been busier.
    pub incomplete: bool,
}

impl Gpu {
    /// The busy part of the span, from 0 to 1.
    pub fn busy_share(&self) -> f64 {
        self.busy_ns as f64 / self.span_ns.max(1) as f64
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

/// The transfers of one direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CopyTotals {
    /// The direction, such as `Copy host to device`.
    pub name: &'static str,
    /// How many there were.
    pub calls: u64,
    /// The sum of their durations.
    pub total_ns: u64,
    /// The sum of the sizes that were recorded.
    pub bytes: Option<u64>,
    /// The bytes of those with a size and a duration, over the sum of their durations.
    pub bytes_per_second: Option<f64>,
}

/// Where waves were when they were sampled.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Samples {
    /// How many samples there are.
    pub count: u64,
    /// Those in which the wave issued its instruction.
    pub issued: u64,
    /// Those in which it did not, by reason.
    pub stall_reasons: Vec<SampleCount>,
    /// All of them, by instruction.
    pub instructions: Vec<SampleCount>,
}

/// The samples that have something in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SampleCount {
    /// What they have in common.
    pub name: String,
    /// How many there are.
    pub samples: u64,
}

/// What speaks for and against a trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Trust {
    /// What is wrong, in words. A trace without any can be trusted.
    pub doubts: Vec<String>,
    /// The records in the trace.
    pub records: u64,
    /// The kernels and copies among them.
    pub operations: u64,
    /// The operations that were joined to their launch.
    pub linked: u64,
    /// Launches whose work is not in the trace, in processes whose work was traced.
    pub launches_without_work: u64,
    /// Operations whose launch is not in the trace, in processes whose calls were traced.
    pub work_without_launch: u64,
    /// Records that were lost, by cause.
    pub lost: BTreeMap<String, u64>,
    /// Why records are missing that nobody could count.
    pub missing: BTreeSet<String>,
    /// Records whose times cannot be true.
    pub damaged: u64,
    /// Records that a live correlator stopped waiting for.
    pub evicted: u64,
    /// Records that were left out because they were not asked for.
    pub filtered: u64,
    /// What was asked for, where that was not everything.
    pub filters: BTreeSet<String>,
    /// How long the tracing was paused, summed over the processes.
    pub paused_ns: u64,
    /// Where the records came from.
    pub sources: Vec<Source>,
}

/// A source, with the runtimes that it met.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Source {
    /// Its name, such as `rocpd` or `runtime`.
    pub name: String,
    /// The versions that were recorded, by what they are versions of.
    pub versions: BTreeMap<String, String>,
    /// How many processes it served.
    pub processes: u64,
}
