//! Kernels, copies, memory, counters and PC samples.

use rocspan_collector::kernel_name::KernelName;
use rocspan_collector::record::{
    BitFields, Context, Correlation, Counter, CounterValue, Damage, Direction, GraphNode, Interval,
    Kernel, Memory, MemoryAction, Nanos, Operation, Placement, Pool, Registers, Sample, Text,
    Transfer, Usage, WavePlace, WaveState, Work,
};

use super::argument::{
    Argument, Arguments, Flag, Flatten, FlattenIf, Location, NonZero, Packed, Pointer, arguments,
};
use super::collectives::CollectiveArguments;
use super::common::{read_correlation, write_correlation, write_damage};
use super::names::Names;
use super::stack::{Callstack, write_weight};
use crate::pftrace::decoded::{Args, DecodedEvent};
use crate::pftrace::encoder::Draft;
use crate::rocprofv3::vocabulary;

// The categories.
pub const KERNEL: &str = "kernel";
pub const UNTIMED_KERNEL: &str = "untimed_kernel";
pub const COPY: &str = "copy";
pub const MEMORY: &str = "memory";
pub const SCRATCH: &str = "scratch";
pub const SAMPLE: &str = "sample";

pub const AGENT_ID: &str = "agent_id";
/// Tells a counter event that is a record from one that was derived from other records.
pub const READING: &str = "rocspan.reading";
/// A kernel's slice has its short name. These hold the longer ones, each where it differs.
pub(super) const FULL_NAME: &str = "full_name";
pub(super) const SYMBOL: &str = "symbol";
const FILLING_KERNEL: &str = "kernel";
// rocprofv3 has other names for these.
pub(super) const THREAD_ID: &str = "thread_id";
pub(super) const STREAM_ID: &str = "stream_id";
pub(super) const LDS_BYTES: &str = "lds_bytes";
pub(super) const SCRATCH_BYTES: &str = "scratch_bytes";
pub(super) const REGISTERS: [&str; 3] = ["vgpr_count", "accum_vgpr_count", "sgpr_count"];

arguments! {
    Work except (time: Interval, correlation: Correlation, operation: Operation) {
        placement: Flatten,
        thread: NonZero(THREAD_ID),
        context: Flatten,
    }
}

arguments! {
    Context {
        stack: Callstack,
        collectives: CollectiveArguments,
        graph: FlattenIf(GraphNode::ID),
    }
}

arguments! {
    GraphNode {
        graph: GraphNode::ID,
        nodes: GraphNode::NODES,
        launch: "graph_launch",
        replay: "graph_replay",
        node: "graph_node",
        ranges: "captured_in",
    }
}

arguments! {
    Placement {
        agent: AGENT_ID,
        stream: STREAM_ID,
        queue: "queue_id",
    }
}

arguments! {
    Kernel except (name: Text) {
        grid: ["grid_x", "grid_y", "grid_z"],
        workgroup: ["workgroup_x", "workgroup_y", "workgroup_z"],
        lds_bytes: LDS_BYTES,
        scratch_bytes: SCRATCH_BYTES,
        registers: Flatten,
        kernel_id: "kernel_id",
        code_object_id: "code_object_id",
        counters: "counters",
        dispatch_id: "dispatch_id",
    }
}

arguments! {
    Registers {
        vgpr: REGISTERS[0],
        accum_vgpr: REGISTERS[1],
        sgpr: REGISTERS[2],
    }
}

arguments! {
    Transfer except (direction: Direction) {
        bytes: "bytes",
        source: "source_agent_id",
        destination: "destination_agent_id",
        source_address: Pointer("source_address"),
        destination_address: Pointer("destination_address"),
        kernel: NamedKernel(FILLING_KERNEL),
    }
}

/// A kernel's arguments, after the one of this name with the kernel's own.
struct NamedKernel(&'static str);

impl Argument<Option<Box<Kernel>>> for NamedKernel {
    fn write(self, kernel: &Option<Box<Kernel>>, event: &mut Draft<'_>) {
        if let Some(kernel) = kernel {
            self.0.write(&kernel.name, event);
            kernel.write_args(event);
        }
    }

    fn read(self, args: &Args) -> Option<Box<Kernel>> {
        Some(Box::new(Kernel::from_args(args, args.text(self.0)?.clone())))
    }
}

/// Starts the slice of a kernel or copy. Its flow and its correlation ID are still to be added.
/// `shown` is its name, if that is not to be the usual one.
#[inline]
pub fn write_work<'a>(
    event: Draft<'a>,
    work: &Work,
    shown: Option<&Text>,
    damage: Option<Damage>,
    names: &mut Names,
) -> Draft<'a> {
    match &work.operation {
        Operation::Kernel(kernel) => {
            let name = names.kernels.get(&kernel.name);
            let shown = shown.unwrap_or(&name.short);
            let mut event = event.named(KERNEL, shown);
            write_damage(&mut event, damage, work.time);
            write_kernel(&mut event, work, kernel, name, shown);
            write_weight(&mut event, work);
            event
        }
        Operation::Transfer(copy) => {
            // Under the name of the kernel that did it, a fill is drawn as that kernel.
            let category = if shown.is_some() && copy.kernel.is_some() { KERNEL } else { COPY };
            let mut event =
                event.named(category, shown.unwrap_or_else(|| names.fixed(copy.direction.label())));
            write_damage(&mut event, damage, work.time);
            work.write_args(&mut event);
            copy.write_args(&mut event);
            write_weight(&mut event, work);
            event
        }
    }
}

pub fn write_untimed_kernel<'a>(
    event: Draft<'a>,
    work: &Work,
    kernel: &Kernel,
    names: &mut Names,
) -> Draft<'a> {
    let name = names.kernels.get(&kernel.name);
    let mut event = event.named(UNTIMED_KERNEL, &name.short);
    write_kernel(&mut event, work, kernel, name, &name.short);
    write_correlation(&mut event, work.correlation);
    event
}

fn write_kernel(
    event: &mut Draft<'_>,
    work: &Work,
    kernel: &Kernel,
    name: &KernelName,
    shown: &Text,
) {
    work.write_args(event);
    if name.full != *shown {
        FULL_NAME.write(&name.full, event);
    }
    if kernel.name != name.full {
        SYMBOL.write(&kernel.name, event);
    }
    kernel.write_args(event);
}

pub fn read_kernel(DecodedEvent { name, args, .. }: &DecodedEvent, time: Interval) -> Work {
    let name = args.text(SYMBOL).or_else(|| args.text(FULL_NAME)).unwrap_or(name);
    let kernel = Operation::Kernel(Kernel::from_args(args, name.clone()));
    Work::from_args(args, (time, read_correlation(args), kernel))
}

/// Whether a slice that is drawn as a kernel holds a fill.
pub fn is_fill(begin: &DecodedEvent) -> bool {
    &*begin.category == KERNEL && begin.args.has(FILLING_KERNEL)
}

pub fn read_copy(begin: &DecodedEvent, time: Interval) -> Work {
    let DecodedEvent { name, args, .. } = begin;
    use Direction::{DeviceToDevice, DeviceToHost, Fill, HostToDevice, HostToHost};
    let mut known = [HostToHost, HostToDevice, DeviceToHost, DeviceToDevice, Fill].into_iter();
    let direction = known.find(|direction| direction.label() == &**name);
    let direction = match is_fill(begin) {
        true => Fill,
        false => direction.unwrap_or_else(|| vocabulary::read_direction(name)),
    };
    let copy = Operation::Transfer(Transfer::from_args(args, direction));
    Work::from_args(args, (time, read_correlation(args), copy))
}

arguments! {
    Memory except (
        time: Interval, correlation: Correlation, pool: Pool, action: MemoryAction,
        usage: Option<Usage>
    ) {
        agent: AGENT_ID,
        queue: "queue_id",
        thread: NonZero(THREAD_ID),
        flags: "flags",
        bytes: "bytes",
        address: Pointer("address"),
    }
}

fn memory_name(pool: Pool, action: MemoryAction) -> &'static str {
    use MemoryAction::{Allocate, Free, Reclaim};
    match (pool, action) {
        (Pool::Heap, Allocate) => "Allocate",
        (Pool::Heap, Free | Reclaim) => "Free",
        (Pool::Virtual, Allocate) => "Allocate virtual",
        (Pool::Virtual, Free | Reclaim) => "Free virtual",
        (Pool::Scratch, Allocate) => "Allocate scratch",
        (Pool::Scratch, Free) => "Free scratch",
        (Pool::Scratch, Reclaim) => "Reclaim scratch",
    }
}

pub fn write_memory<'a>(
    event: Draft<'a>,
    memory: &Memory,
    damage: Option<Damage>,
    names: &mut Names,
) -> Draft<'a> {
    let category = if memory.pool == Pool::Scratch { SCRATCH } else { MEMORY };
    let mut event = event.named(category, names.fixed(memory_name(memory.pool, memory.action)));
    write_damage(&mut event, damage, memory.time);
    memory.write_args(&mut event);
    write_correlation(&mut event, memory.correlation);
    event
}

/// Its `usage` is left to the correlator.
pub fn read_memory(DecodedEvent { name, args, .. }: &DecodedEvent, time: Interval) -> Memory {
    let actions = [MemoryAction::Allocate, MemoryAction::Free, MemoryAction::Reclaim];
    let (pool, action) = [Pool::Heap, Pool::Virtual, Pool::Scratch]
        .into_iter()
        .flat_map(|pool| actions.map(|action| (pool, action)))
        .find(|&(pool, action)| memory_name(pool, action) == &**name)
        .unwrap_or_default();
    Memory::from_args(args, (time, read_correlation(args), pool, action, None))
}

/// The counter's name is that of its track, where the reader finds it.
pub fn write_counter<'a>(mut event: Draft<'a>, counter: &Counter) -> Draft<'a> {
    let Counter { time: _, agent, reading: CounterValue { name: _, value } } = counter;
    Flag(READING).write(&true, &mut event);
    AGENT_ID.write(agent, &mut event);
    event.real_counter(*value)
}

/// A sample is named after its instruction, and has this name where that is not known.
const UNKNOWN_INSTRUCTION: &str = "Sample";
const ISSUED: &str = "issued";
const WAVE_IN_GROUP: &str = "wave_in_group";

arguments! {
    Sample except (time: Nanos, correlation: Correlation, instruction: Option<Text>) {
        dispatch_id: "dispatch_id",
        exec_mask: Pointer("exec_mask"),
        location: Location("code_object_id", "code_object_offset"),
        source_line: "source_line",
        place: FlattenIf(WAVE_IN_GROUP),
        wave: FlattenIf(ISSUED),
    }
}

arguments! {
    WavePlace {
        hardware_id: Packed("hw_id", BitFields::HARDWARE_ID),
        workgroup: ["workgroup_id_x", "workgroup_id_y", "workgroup_id_z"],
        wave_in_group: WAVE_IN_GROUP,
    }
}

arguments! {
    WaveState {
        issued: ISSUED,
        instruction_type: "instruction_type",
        stall_reason: "stall_reason",
        wave_count: "wave_count",
        snapshot: Packed("snapshot", BitFields::SNAPSHOT),
        memory_counters: Packed("memory_counters", BitFields::MEMORY_COUNTERS),
    }
}

pub fn write_sample<'a>(event: Draft<'a>, sample: &Sample, names: &mut Names) -> Draft<'a> {
    let name = sample.instruction.as_ref().unwrap_or_else(|| names.fixed(UNKNOWN_INSTRUCTION));
    let mut event = event.named(SAMPLE, name);
    sample.write_args(&mut event);
    write_correlation(&mut event, sample.correlation);
    event
}

pub fn read_sample(DecodedEvent { name, args, time, .. }: &DecodedEvent) -> Sample {
    let instruction = (&**name != UNKNOWN_INSTRUCTION).then(|| name.clone());
    Sample::from_args(args, (*time, read_correlation(args), instruction))
}
