//! What GPUs do, and what is measured on them.

use super::{AgentId, Context, Correlation, Interval, Nanos, Text, Tid};

/// One operation on a GPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    /// When the GPU ran it.
    pub time: Interval,
    /// The ID of the call that launched it.
    pub correlation: Correlation,
    /// The thread that launched it, or 0.
    pub thread: Tid,
    /// Where it ran.
    pub placement: Placement,
    /// What it was.
    pub operation: Operation,
    /// What asked for it.
    pub context: Context,
}

impl Work {
    /// Work of which no context is known.
    pub fn new(
        time: Interval,
        correlation: Correlation,
        thread: Tid,
        placement: Placement,
        operation: Operation,
    ) -> Self {
        Self { time, correlation, thread, placement, operation, context: Context::default() }
    }
}

/// Where work ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    /// The GPU. For a copy between GPUs, that is the source.
    pub agent: AgentId,
    /// HIP's stream, where 0 is the default stream.
    pub stream: Option<u64>,
    /// The hardware queue. Several streams may share one.
    pub queue: Option<u64>,
}

impl Placement {
    /// The track that it is shown on: its stream where that is known, else its queue.
    pub fn line(self) -> Self {
        Self { queue: self.queue.filter(|_| self.stream.is_none()), ..self }
    }
}

/// The kinds of GPU work.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// A kernel's dispatch.
    Kernel(Kernel),
    /// A copy or a fill.
    Transfer(Transfer),
}

/// A kernel's dispatch. What a source does not know is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    /// The name as it was recorded, mangled or not, without `.kd`.
    pub name: Text,
    /// The kernel's ID within the process.
    pub kernel_id: Option<u64>,
    /// The ID of the [code object](super::CodeObject) that it is in.
    pub code_object_id: Option<u64>,
    /// The dispatch's ID within the process.
    pub dispatch_id: Option<u64>,
    /// The grid, in work-items (not in workgroups). Where only the total is known, it is x.
    pub grid: Option<[u64; 3]>,
    /// The workgroup, in work-items. Where only the total is known, it is x.
    pub workgroup: Option<[u32; 3]>,
    /// Bytes of local data share for each workgroup.
    pub lds_bytes: Option<u32>,
    /// Bytes of scratch for each work-item.
    pub scratch_bytes: Option<u32>,
    /// The registers that it uses.
    pub registers: Registers,
    /// Hardware counters over this dispatch.
    pub counters: Vec<CounterValue>,
}

/// How many registers a kernel uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Registers {
    /// Vector registers.
    pub vgpr: Option<u32>,
    /// Accumulation registers.
    pub accum_vgpr: Option<u32>,
    /// Scalar registers.
    pub sgpr: Option<u32>,
}

/// A copy or a fill. What a source does not know is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transfer {
    /// From where to where.
    pub direction: Direction,
    /// The size.
    pub bytes: Option<u64>,
    /// The agent whose memory is read.
    pub source: Option<AgentId>,
    /// The agent whose memory is written.
    pub destination: Option<AgentId>,
    /// The address that is read.
    pub source_address: Option<u64>,
    /// The address that is written.
    pub destination_address: Option<u64>,
    /// For a fill: the kernel with which HIP did it, or one of them.
    pub kernel: Option<Box<Kernel>>,
}

/// The way that a transfer goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Direction {
    /// A copy whose direction was not recorded.
    #[default]
    Unknown,
    /// Within the host's memory.
    HostToHost,
    /// An upload.
    HostToDevice,
    /// A download.
    DeviceToHost,
    /// Within a GPU, or between two.
    DeviceToDevice,
    /// No source: memory is set to a value.
    Fill,
}

impl Direction {
    /// The name of such a transfer in outputs.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unknown => "Copy",
            Self::HostToHost => "Copy host to host",
            Self::HostToDevice => "Copy host to device",
            Self::DeviceToHost => "Copy device to host",
            Self::DeviceToDevice => "Copy device to device",
            Self::Fill => "Fill",
        }
    }
}

/// What a queue did for a HIP event, as later releases of rocprofv3 record it. It is no work: the
/// GPU is not busy meanwhile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Barrier {
    /// When the queue ran it.
    pub time: Interval,
    /// It waited for the event. If not, it recorded it.
    pub waits: bool,
    /// The ID of the call that asked for it.
    pub correlation: Correlation,
    /// The thread of that call.
    pub thread: Tid,
    /// The GPU.
    pub agent: AgentId,
    /// HIP's stream.
    pub stream: Option<u64>,
    /// The hardware queue.
    pub queue: Option<u64>,
    /// The event's handle.
    pub event: Option<u64>,
    /// The queue that the event was recorded on.
    pub source_queue: Option<u64>,
}

/// A counter's name and value.
#[derive(Clone, Debug, PartialEq)]
pub struct CounterValue {
    /// The counter, such as `SQ_WAVES`.
    pub name: Text,
    /// Its value.
    pub value: f64,
}

/// A counter's value at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    /// When it was read.
    pub time: Nanos,
    /// The agent that it measures, or `None` for the process.
    pub agent: Option<AgentId>,
    /// The reading.
    pub reading: CounterValue,
}

/// Where one wave was at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// When.
    pub time: Nanos,
    /// The ID of the call that launched the kernel.
    pub correlation: Correlation,
    /// The dispatch that the wave belongs to.
    pub dispatch_id: u64,
    /// The wave's active lanes.
    pub exec_mask: u64,
    /// The code object's ID, and the instruction's offset from where that is loaded.
    pub location: Option<(u64, u64)>,
    /// The instruction's text.
    pub instruction: Option<Text>,
    /// Its source file and line.
    pub source_line: Option<Text>,
    /// Which wave it was, and where that ran.
    pub place: Option<WavePlace>,
    /// What stochastic sampling adds.
    pub wave: Option<WaveState>,
}

/// A sampled wave's place on the GPU and in its dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WavePlace {
    /// The fields of [`BitFields::HARDWARE_ID`](super::BitFields::HARDWARE_ID).
    pub hardware_id: Option<u64>,
    /// Its workgroup's coordinates in the grid.
    pub workgroup: Option<[u32; 3]>,
    /// Its number within the workgroup.
    pub wave_in_group: u32,
}

/// What a wave was doing when it was sampled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaveState {
    /// Whether it issued the instruction.
    pub issued: bool,
    /// The instruction's type, such as `VALU`.
    pub instruction_type: Text,
    /// Why it did not issue, such as `WAITCNT`.
    pub stall_reason: Text,
    /// The waves that were active on its compute unit.
    pub wave_count: u32,
    /// What the arbiter issued and what stalled: [`BitFields::SNAPSHOT`](super::BitFields::SNAPSHOT).
    pub snapshot: Option<u64>,
    /// Its memory instructions under way:
    /// [`BitFields::MEMORY_COUNTERS`](super::BitFields::MEMORY_COUNTERS).
    pub memory_counters: Option<u64>,
}
