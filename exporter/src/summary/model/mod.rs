//! What a summary holds. The names of the fields are those of its JSON.

mod collectives;
mod deep;
mod gpus;
mod source_lines;
mod steps;

use std::collections::{BTreeMap, BTreeSet};

pub use collectives::*;
pub use deep::*;
pub use gpus::*;
use serde::Serialize;
pub use source_lines::*;
pub use steps::*;

/// The version of the JSON, which it gives as `rocspan_summary`.
pub const VERSION: u32 = 1;

/// The row for all names that came after a table was full.
pub const OTHER_NAMES: &str = "(other names)";

/// The sums over a trace. Lists have their largest entry first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    /// The processes that used a GPU.
    pub processes: Vec<ProcessTitle>,
    /// Each kind of step, once for each process that has it, in the order of the ranks.
    pub steps: Vec<Steps>,
    /// The sum of the durations of the work that is in no step, if there are steps.
    pub outside_steps_ns: Option<u64>,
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
    /// HIP's calls, by function.
    pub calls: Vec<CallTimings>,
    /// The ranges, by name.
    pub ranges: Vec<RangeTimings>,
    /// PyTorch's operators, by name.
    pub operators: Vec<Operator>,
    /// The graphs that were replayed, each once for every process that has it.
    pub graphs: Vec<Graph>,
    /// The lines that launched work, if stacks were recorded.
    pub source_lines: Vec<SourceLine>,
    /// The work that is in none of those, if any work has a stack.
    pub without_source_line: Option<WithoutLine>,
    /// RCCL's collectives, by name.
    pub collectives: Vec<CollectiveTotals>,
    /// The ranks that kept others waiting at collectives.
    pub stragglers: Vec<Straggler>,
    /// The long waits of the processes that have no GPU work in the trace.
    pub stuck: Vec<Stuck>,
    /// The counters, each once for every kernel that it was read for.
    pub counters: Vec<CounterTotals>,
    /// The thread traces.
    pub thread_traces: ThreadTraces,
    /// The samples of the program counter.
    pub samples: Samples,
    /// How far a percentile may be off, as a share of its value.
    pub percentile_error: f64,
    /// Whether the trace is whole.
    pub trust: Trust,
}

/// What a process is called.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ProcessTitle {
    /// The host's name.
    pub host: Option<String>,
    /// The process's ID.
    pub pid: u32,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// Its program's name, or the title that it has taken.
    pub name: Option<String>,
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

/// The calls of one function.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CallTimings {
    /// Their time.
    #[serde(flatten)]
    pub time: Timings,
    /// How many returned an error, if their results were recorded.
    pub failed: Option<u64>,
}

/// The ranges of one name, with the work that belongs to them. Where they nest or overlap, their
/// work and their `total_ns` count once.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RangeTimings {
    /// Their time on the host.
    #[serde(flatten)]
    pub host: Timings,
    /// `annotation`, `operator` or `frame`.
    pub kind: &'static str,
    /// The number of kernels. It and the next are `None` where they cannot be known.
    pub kernels: Option<u64>,
    /// The number of copies and fills.
    pub copies: Option<u64>,
    /// The sum of the durations of both.
    pub gpu_ns: Option<u64>,
    /// The part of that which other threads launched.
    pub from_other_threads_ns: Option<u64>,
    /// Some of them lie inside others, or overlap them.
    pub nests: bool,
}

/// The operators of one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Operator {
    /// The name.
    pub name: String,
    /// How many there were.
    pub calls: u64,
    /// The time of the work whose innermost operator it is, if that can be known.
    pub gpu_ns: Option<u64>,
    /// The same for each set of inputs that launched work.
    pub shapes: Vec<Shape>,
}

/// The calls of an operator that had the same inputs, and launched work.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Shape {
    /// The inputs' sizes, as PyTorch wrote them, if it did.
    pub input_dims: Option<String>,
    /// Their types.
    pub input_types: Option<String>,
    /// How many calls there were.
    pub calls: u64,
    /// The time of their own work.
    pub gpu_ns: u64,
}

/// The replays of one graph. A recording does not tell graphs of one size apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Graph {
    /// The replays, each from the start of its first operation to the end of its last.
    #[serde(flatten)]
    pub time: Timings,
    /// The host's name.
    pub host: Option<String>,
    /// The process's ID.
    pub pid: u32,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// The graph's number within the process.
    pub graph_id: Option<u32>,
    /// The operations of one replay.
    pub nodes: Option<u32>,
    /// How many replays there were.
    pub replays: u64,
    /// The median time from the start of one to that of the next.
    pub period_ns: Option<u64>,
    /// The sum of the durations of all their operations, unless only whole replays were timed.
    pub gpu_ns: Option<u64>,
}

/// A process that came last to collectives.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Straggler {
    /// The host's name.
    pub host: Option<String>,
    /// The process's ID.
    pub pid: u32,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// How many of its collectives were found on other ranks too.
    pub collectives: u64,
    /// To how many of those it came last, by more than the clocks' error.
    pub came_last: u64,
    /// How long the first to come had waited by then, in all.
    pub late_ns: u64,
}

/// A call that did not return for long, or a launch whose work did not finish.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Stuck {
    /// The host's name.
    pub host: Option<String>,
    /// The process's ID.
    pub pid: u32,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// Such as `Blocked in hipStreamSynchronize`.
    pub name: String,
    /// How long it had lasted when it was last reported.
    pub waited_ns: u64,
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
    /// Operations that were launched before the recording began, which is no fault.
    pub launched_earlier: u64,
    /// Kernels whose time covers later ones of their stream, which cannot have run meanwhile.
    pub stretched: u64,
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
