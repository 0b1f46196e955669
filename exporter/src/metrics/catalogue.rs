//! The name, kind and unit of every metric.

/// The upper bounds of every histogram's buckets, in nanoseconds.
pub const BOUNDS: [u64; 13] = [
    10_000,
    30_000,
    100_000,
    300_000,
    1_000_000,
    3_000_000,
    10_000_000,
    30_000_000,
    100_000_000,
    300_000_000,
    1_000_000_000,
    3_000_000_000,
    10_000_000_000,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Metric {
    Busy,
    KernelDuration,
    LaunchDelay,
    CollectiveDuration,
    CollectiveCalls,
    CollectiveSize,
    CollectiveTime,
    CollectiveAlgorithm,
    CollectiveBus,
    CollectiveMeasured,
    CopyDuration,
    CopySize,
    Memory,
    Scratch,
    SyncDuration,
    RangeDuration,
    RangeGpuTime,
    StepDuration,
    StepCompute,
    StepCollective,
    StepCopy,
    StepIdle,
    StepUnknown,
    Records,
    Lost,
    Unreported,
    Queued,
    Undelivered,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

/// Values are kept as whole numbers: seconds as nanoseconds.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Seconds,
    Bytes,
    Count,
}

pub struct Description {
    /// OpenTelemetry's name.
    pub name: &'static str,
    pub kind: Kind,
    pub unit: Unit,
    /// The label that holds `Key::name`, or an empty string if the metric has none.
    pub label: &'static str,
    pub help: &'static str,
}

impl Metric {
    #[rustfmt::skip]
    pub fn describe(self) -> Description {
        use Kind::{Counter, Gauge, Histogram};
        use Unit::{Bytes, Seconds, Count};
        let (name, kind, unit, label, help) = match self {
            Self::Busy => ("rocm.gpu.busy", Counter, Seconds, "",
                "Time during which the GPU ran at least one kernel or copy."),
            Self::KernelDuration => ("rocm.kernel.duration", Histogram, Seconds, "kernel",
                "How long kernels ran."),
            Self::LaunchDelay => ("rocm.kernel.launch_delay", Histogram, Seconds, "",
                "Time from the start of a launch to the start of its kernel."),
            Self::CollectiveDuration => ("rocm.collective.duration", Histogram, Seconds, "",
                "How long collective kernels ran, with their wait for other ranks."),
            Self::CollectiveCalls => ("rocm.collective.calls", Counter, Count, "collective",
                "Collectives, sends and receives that ran."),
            Self::CollectiveSize => ("rocm.collective.size", Counter, Bytes, "collective",
                "Their counts times the sizes of their types."),
            Self::CollectiveTime => ("rocm.collective.time", Counter, Seconds, "collective",
                "The time of their kernels. One that runs several is shared out by their bytes."),
            Self::CollectiveAlgorithm => ("rocm.collective.algorithm", Counter, Bytes, "collective",
                "The bytes that give the algorithm bandwidth, over rocm.collective.measured."),
            Self::CollectiveBus => ("rocm.collective.bus", Counter, Bytes, "collective",
                "The bytes that give the bus bandwidth, over rocm.collective.measured."),
            Self::CollectiveMeasured => ("rocm.collective.measured", Counter, Seconds, "collective",
                "The time of the kernels whose bandwidth is known."),
            Self::CopyDuration => ("rocm.copy.duration", Histogram, Seconds, "direction",
                "How long copies and fills took."),
            Self::CopySize => ("rocm.copy.size", Counter, Bytes, "direction",
                "Bytes that were copied or filled."),
            Self::Memory => ("rocm.memory.usage", Gauge, Bytes, "",
                "GPU memory that was allocated while tracing and is still held."),
            Self::Scratch => ("rocm.scratch.usage", Gauge, Bytes, "",
                "Scratch memory that queues hold."),
            Self::SyncDuration => ("rocm.sync.duration", Histogram, Seconds, "function",
                "How long threads were blocked in calls that wait for a GPU."),
            Self::RangeDuration => ("rocm.range.duration", Histogram, Seconds, "range",
                "How long ranges were open."),
            Self::RangeGpuTime => ("rocm.range.gpu_time", Counter, Seconds, "range",
                "Summed duration of the kernels and copies that ranges launched."),
            Self::StepDuration => ("rocm.step.duration", Histogram, Seconds, "step",
                "How long steps took, until their GPU work was done."),
            Self::StepCompute => ("rocm.step.compute", Counter, Seconds, "step",
                "The part of the steps' time in which their kernels computed."),
            Self::StepCollective => ("rocm.step.exposed_collective", Counter, Seconds, "step",
                "The part in which their collectives ran, and nothing computed."),
            Self::StepCopy => ("rocm.step.exposed_copy", Counter, Seconds, "step",
                "The part in which only their copies ran."),
            Self::StepIdle => ("rocm.step.idle", Counter, Seconds, "step",
                "The part in which none of their work ran."),
            Self::StepUnknown => ("rocm.step.unknown", Counter, Seconds, "step",
                "The part in which work may have run that was not traced."),
            Self::Records => ("rocspan.records", Counter, Count, "",
                "Records that reached the outputs."),
            Self::Lost => ("rocspan.lost_records", Counter, Count, "cause",
                "Records that did not, and so are missing from the other metrics."),
            Self::Unreported => ("rocspan.unreported_operations", Counter, Count, "",
                "GPU operations that were launched and never heard of again."),
            Self::Queued => ("rocspan.otlp.queued", Gauge, Count, "signal",
                "Spans or data points that wait to be sent."),
            Self::Undelivered => ("rocspan.otlp.undelivered", Counter, Count, "signal",
                "Spans or data points that will not arrive."),
        };
        Description { name, kind, unit, label, help }
    }
}

impl Unit {
    /// Converts a stored whole number to this unit.
    pub fn real(self, value: u64) -> f64 {
        if self == Self::Seconds { value as f64 / 1e9 } else { value as f64 }
    }

    /// OpenTelemetry's name for the unit, and the suffix that Prometheus adds to a metric's name.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Seconds => ("s", "_seconds"),
            Self::Bytes => ("By", "_bytes"),
            Self::Count => ("", ""),
        }
    }
}
