//! How the events of a timeline are packed.

use rocspan_collector::record::{
    AgentId, Barrier, Call, CodeObject, Collectives, Context, Counter, CounterValue, Direction,
    Domain, Event, Folded, Gradient, GraphNode, HostCallback, Instruction, Interval, Kernel, Mark,
    Memory, MemoryAction, Operation, Placement, Pool, Range, RangeEnd, RangeKind, RangeScope,
    Registers, Sample, Text, ThreadTrace, Transfer, Usage, WaveEvent, WavePlace, WaveSite,
    WaveState, Work,
};

use super::pack::{Pack, Packer, Unpacker, pack_as, pack_enum, pack_struct};

pack_enum!(Event: 0 Call(call), 1 Range(range), 2 RangeEnd(end), 3 Mark(mark), 4 Work(work),
    5 Memory(memory), 6 CodeObject(code), 7 Counter(counter), 8 Sample(sample),
    9 UntimedKernel(work), 10 ThreadTrace(trace), 11 HostCallback(callback), 12 Barrier(barrier);
    // These are never sorted: `Importer::push` keeps them with their process, or no reader makes them.
    Event::Process(_) | Event::Thread(_) | Event::Agent(_) | Event::Clock(_) | Event::SideFile(_)
    | Event::Pause(_) | Event::Loss(_) | Event::Gap(_) | Event::Wait(_) | Event::RangeSummary(_) | Event::Unreported(_)
    | Event::Pending(_) | Event::ThreadEnd(_) | Event::ProcessEnd(_));

pack_as!(Interval, (u64, u64), |time| (time.start, time.end.wrapping_sub(time.start)), |(
    start,
    length,
)| {
    Interval::new(start, start.wrapping_add(length))
});
pack_as!(AgentId, u32, |agent| agent.0, AgentId);

pack_struct!(Call: thread, time, domain, name, correlation, launched, args, result, unfinished,
    folded);
pack_struct!(Folded: calls, ns);
pack_enum!(Domain: 0 Hip, 1 HipCompiler, 2 Hsa, 3 HsaAmd, 4 HsaImage, 5 HsaFinalize, 6 Rccl,
    7 Other(name));
pack_struct!(Range: thread, name, start, end, scope, kind, gradient, correlation, launched, args);
pack_enum!(RangeKind: 0 Annotation, 1 Operator, 2 Frame, 3 Replay);
pack_struct!(Gradient: forward, backward);
pack_struct!(HostCallback: time, thread, stream, correlation);
pack_enum!(RangeScope: 0 Thread, 1 Process);
pack_struct!(RangeEnd: correlation, time, unfinished);
pack_struct!(Mark: thread, name, time, correlation);

pack_struct!(Work: time, correlation, thread, placement, operation, context);
pack_struct!(Barrier: time, waits, correlation, thread, agent, stream, queue, event, source_queue);
pack_struct!(Context: stack, collectives, graph);
pack_as!(Collectives, Text, |all| all.as_joined().clone(), Collectives::from_joined);
pack_struct!(GraphNode: graph, nodes, launch, replay, node, ranges);
pack_struct!(Placement: agent, stream, queue);
pack_enum!(Operation: 0 Kernel(kernel), 1 Transfer(transfer));
pack_struct!(Kernel: name, kernel_id, code_object_id, dispatch_id, grid, workgroup, lds_bytes,
    scratch_bytes, registers, counters);
pack_struct!(Registers: vgpr, accum_vgpr, sgpr);
pack_struct!(Transfer: direction, bytes, source, destination, source_address, destination_address,
    kernel);
pack_enum!(Direction: 0 Unknown, 1 HostToHost, 2 HostToDevice, 3 DeviceToHost, 4 DeviceToDevice,
    5 Fill);

pack_struct!(Memory: time, thread, correlation, pool, action, agent, bytes, address, queue, flags,
    usage);
pack_enum!(Pool: 0 Heap, 1 Virtual, 2 Scratch);
pack_enum!(MemoryAction: 0 Allocate, 1 Free, 2 Reclaim);
pack_struct!(Usage: agent, bytes);
pack_struct!(CodeObject: time, id, agent, uri, load_address, load_bytes);

pack_struct!(Counter: time, agent, reading);
pack_struct!(CounterValue: name, value);
pack_struct!(Sample: time, correlation, dispatch_id, exec_mask, location, instruction, source_line,
    place, wave);
pack_struct!(WavePlace: hardware_id, workgroup, wave_in_group);
pack_struct!(WaveState: issued, instruction_type, stall_reason, wave_count, snapshot,
    memory_counters);

pack_struct!(ThreadTrace: dispatch_id, site, cycle, cycles, event);
pack_struct!(WaveSite: engine, unit, simd, slot);
pack_enum!(WaveEvent: 0 Wave(kernel), 1 Instruction(instruction), 2 State(state), 3 Enter(kernel),
    4 Leave(kernel), 5 Counter(reading));
pack_struct!(Instruction: text, kind, stall_cycles, source_line, location);
