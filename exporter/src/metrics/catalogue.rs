//! The name, kind and unit of every metric.

macro_rules! metrics {
    ($($name:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Metric { $($name),* }

        #[cfg(test)]
        impl Metric {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

metrics! {
    Busy, PendingOperations, OldestPending, KernelDuration, LaunchDelay, CollectiveDuration,
    CollectiveCalls, CollectiveSize, CollectiveTime, CollectiveAlgorithm, CollectiveBus,
    CollectiveMeasured, CopyDuration, CopySize, Memory, Scratch, SyncDuration, RangeDuration,
    RangeGpuTime, StepDuration, StepCompute, StepCollective, StepCopy, StepIdle, StepUnknown,
    Records, Lost, Unreported, Queued, Undelivered
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Counter,
    /// A sum that may fall. To Prometheus it is a gauge.
    UpDown,
    /// It exists only while its value is known.
    Gauge,
    Histogram,
}

/// What a metric's series differ in, beside their owner and GPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    Kernel,
    Collective,
    Direction,
    Function,
    Range,
    Step,
    Cause,
    Signal,
    /// Several labels, joined as `Fields` are, which describe an operation that is stuck.
    Stuck,
}

impl Label {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Collective => "collective",
            Self::Direction => "direction",
            Self::Function => "function",
            Self::Range => "range",
            Self::Step => "step",
            Self::Cause => "cause",
            Self::Signal => "signal",
            Self::Stuck => "operation",
        }
    }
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
    /// The label that holds `Key::name`.
    pub label: Option<Label>,
    pub help: &'static str,
}

impl Metric {
    #[rustfmt::skip]
    pub fn describe(self) -> Description {
        use Kind::{Counter, Gauge, Histogram, UpDown};
        use Label::{Cause, Collective, Direction, Function, Kernel, Range, Signal, Step, Stuck};
        use Unit::{Bytes, Seconds, Count};
        let (name, kind, unit, label, help) = match self {
            Self::Busy => ("rocm.gpu.busy", Counter, Seconds, None,
                "Time during which the GPU ran at least one kernel or copy."),
            Self::PendingOperations => ("rocm.gpu.pending_operations", Gauge, Count, None,
                "Kernels and copies that were launched and have not finished."),
            Self::OldestPending => ("rocm.gpu.oldest_pending", Gauge, Seconds, Some(Stuck),
                "Time since the oldest of them was launched. Once that is stuck, labels name it."),
            Self::KernelDuration => ("rocm.kernel.duration", Histogram, Seconds, Some(Kernel),
                "How long kernels ran."),
            Self::LaunchDelay => ("rocm.kernel.launch_delay", Histogram, Seconds, None,
                "Time from the start of a launch to the start of its kernel."),
            Self::CollectiveDuration => ("rocm.collective.duration", Histogram, Seconds, None,
                "How long collective kernels ran, with their wait for other ranks."),
            Self::CollectiveCalls => ("rocm.collective.calls", Counter, Count, Some(Collective),
                "Collectives, sends and receives that ran."),
            Self::CollectiveSize => ("rocm.collective.size", Counter, Bytes, Some(Collective),
                "Their counts times the sizes of their types."),
            Self::CollectiveTime => ("rocm.collective.time", Counter, Seconds, Some(Collective),
                "The time of their kernels. One that runs several is shared out by their bytes."),
            Self::CollectiveAlgorithm => ("rocm.collective.algorithm", Counter, Bytes,
                Some(Collective),
                "The bytes that give the algorithm bandwidth, over rocm.collective.measured."),
            Self::CollectiveBus => ("rocm.collective.bus", Counter, Bytes, Some(Collective),
                "The bytes that give the bus bandwidth, over rocm.collective.measured."),
            Self::CollectiveMeasured => ("rocm.collective.measured", Counter, Seconds,
                Some(Collective),
                "The time of the kernels whose bandwidth is known."),
            Self::CopyDuration => ("rocm.copy.duration", Histogram, Seconds, Some(Direction),
                "How long copies and fills took."),
            Self::CopySize => ("rocm.copy.size", Counter, Bytes, Some(Direction),
                "Bytes that were copied or filled."),
            Self::Memory => ("rocm.memory.usage", UpDown, Bytes, None,
                "GPU memory that was allocated while tracing and is still held."),
            Self::Scratch => ("rocm.scratch.usage", UpDown, Bytes, None,
                "Scratch memory that queues hold."),
            Self::SyncDuration => ("rocm.sync.duration", Histogram, Seconds, Some(Function),
                "How long threads were blocked in calls that wait for a GPU."),
            Self::RangeDuration => ("rocm.range.duration", Histogram, Seconds, Some(Range),
                "How long ranges were open."),
            Self::RangeGpuTime => ("rocm.range.gpu_time", Counter, Seconds, Some(Range),
                "Summed duration of the kernels and copies that ranges launched."),
            Self::StepDuration => ("rocm.step.duration", Histogram, Seconds, Some(Step),
                "How long steps took, until their GPU work was done."),
            Self::StepCompute => ("rocm.step.compute", Counter, Seconds, Some(Step),
                "The part of the steps' time in which their kernels computed."),
            Self::StepCollective => ("rocm.step.exposed_collective", Counter, Seconds, Some(Step),
                "The part in which their collectives ran, and nothing computed."),
            Self::StepCopy => ("rocm.step.exposed_copy", Counter, Seconds, Some(Step),
                "The part in which only their copies ran."),
            Self::StepIdle => ("rocm.step.idle", Counter, Seconds, Some(Step),
                "The part in which none of their work ran."),
            Self::StepUnknown => ("rocm.step.unknown", Counter, Seconds, Some(Step),
                "The part in which work may have run that was not traced."),
            Self::Records => ("rocspan.records", Counter, Count, None,
                "Records that reached the outputs."),
            Self::Lost => ("rocspan.lost_records", Counter, Count, Some(Cause),
                "Records that did not, and so are missing from the other metrics."),
            Self::Unreported => ("rocspan.unreported_operations", Counter, Count, None,
                "GPU operations that were launched and never heard of again."),
            Self::Queued => ("rocspan.otlp.queued", UpDown, Count, Some(Signal),
                "Spans or data points that wait to be sent."),
            Self::Undelivered => ("rocspan.otlp.undelivered", Counter, Count, Some(Signal),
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
