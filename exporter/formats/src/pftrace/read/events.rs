//! Turns slices and instants back into the events that the Perfetto sink drew them from.

use rocspan_collector::record::{
    Call, CodeObject, CounterValue, Direction, Domain, Event, Interval, Kernel, Mark, Memory,
    Operation, Pause, PauseCause, Placement, Range, RangeScope, Registers, Sample, Tid, Transfer,
    WaveState, Work,
};

use super::sequence::{Args, Drawn, Value};
use super::untimed;
use crate::rocprofv3::vocabulary;

/// A slice that has ended at `end`. `thread` is its track's. `None` for what the sink derived.
pub fn slice(begin: &Drawn, end: u64, thread: Option<Tid>) -> Option<Event> {
    let args = &begin.args;
    let time = Interval::new(begin.time, args.int("rocspan.recorded_end").unwrap_or(end));
    Some(match &*begin.category {
        "roctx" => Event::Range(Range { end: Some(time.end), ..open_range(begin, thread?) }),
        "kernel" => Event::Work(work(args, time, Operation::Kernel(kernel(begin)))),
        "copy" => Event::Work(work(args, time, Operation::Transfer(transfer(begin)))),
        "memory" | "scratch" => Event::Memory(Box::new(memory(begin, time))),
        "paused" => {
            let by_program = args.text("cause").as_deref() == Some(PauseCause::Program.as_str());
            let cause = if by_program { PauseCause::Program } else { PauseCause::Schedule };
            Event::Pause(Pause { time, cause })
        }
        _ if let Some(thread) = thread => Event::Call(call(begin, time, thread)),
        "sample" => Event::Sample(Box::new(sample(begin)?)),
        "untimed_kernel" => {
            Event::UntimedKernel(work(args, Interval::default(), Operation::Kernel(kernel(begin))))
        }
        "file" => untimed::side_file(begin)?,
        _ => untimed::thread_trace(begin, time.duration())?,
    })
}

pub fn instant(drawn: &Drawn, thread: Option<Tid>) -> Option<Event> {
    let (args, time) = (&drawn.args, drawn.time);
    Some(match &*drawn.category {
        "roctx" => {
            let (name, correlation) = (drawn.name.clone(), correlation(args));
            Event::Mark(Mark { thread: thread?, name, time, correlation })
        }
        "code_object" => Event::CodeObject(Box::new(CodeObject {
            time,
            id: args.int("code_object_id")?,
            agent: args.agent("agent_id"),
            uri: args.text("uri")?,
            load_address: args.int("load_address")?,
            load_bytes: args.int("load_bytes")?,
        })),
        _ => return None,
    })
}

pub fn open_range(Drawn { name, args, time, .. }: &Drawn, thread: Tid) -> Range {
    Range {
        thread,
        name: name.clone(),
        start: *time,
        end: None,
        scope: if args.has("scope") { RangeScope::Process } else { RangeScope::Thread },
        correlation: correlation(args),
        launched: args.int("rocspan.launched").unwrap_or(0),
        args: args.fields("args"),
    }
}

fn correlation(args: &Args) -> u64 {
    args.int("correlation_id").unwrap_or(0)
}

fn call(Drawn { category, name, args, flows, .. }: &Drawn, time: Interval, thread: Tid) -> Call {
    let domain = match (&**category, args.text("api_table").as_deref()) {
        ("hip", Some("compiler")) => Domain::HipCompiler,
        ("hip", _) => Domain::Hip,
        ("hsa", Some("amd")) => Domain::HsaAmd,
        ("hsa", Some("image")) => Domain::HsaImage,
        ("hsa", Some("finalize")) => Domain::HsaFinalize,
        ("hsa", _) => Domain::Hsa,
        ("rccl", _) => Domain::Rccl,
        _ => Domain::Other(category.clone()),
    };
    Call {
        launched: args.int("rocspan.launched").unwrap_or(*flows as u32),
        args: args.fields("args"),
        result: args.int::<u64>("result").map(|result| result as i32),
        unfinished: args.has("rocspan.unfinished"),
        ..Call::new(thread, time, domain, name.clone(), correlation(args))
    }
}

fn work(args: &Args, time: Interval, operation: Operation) -> Box<Work> {
    let agent = args.agent("agent_id").unwrap_or_default();
    let placement = Placement { agent, stream: args.int("stream_id"), queue: args.int("queue_id") };
    let thread = args.int("thread_id").unwrap_or(0);
    Box::new(Work { time, correlation: correlation(args), thread, placement, operation })
}

fn kernel(Drawn { name, args, .. }: &Drawn) -> Kernel {
    let counter = |(name, value): &(_, Value)| {
        let Value::Real(value) = *value else { return None };
        Some(CounterValue { name: Clone::clone(name), value })
    };
    Kernel {
        name: args
            .text("symbol")
            .or_else(|| args.text("full_name"))
            .unwrap_or_else(|| name.clone()),
        kernel_id: args.int("kernel_id"),
        dispatch_id: args.int("dispatch_id"),
        grid: axes(args, ["grid_x", "grid_y", "grid_z"]),
        workgroup: axes(args, ["workgroup_x", "workgroup_y", "workgroup_z"]),
        lds_bytes: args.int("lds_bytes"),
        scratch_bytes: args.int("scratch_bytes"),
        registers: Registers {
            vgpr: args.int("vgpr_count"),
            accum_vgpr: args.int("accum_vgpr_count"),
            sgpr: args.int("sgpr_count"),
        },
        counters: args.entries("counters").iter().filter_map(counter).collect(),
    }
}

fn axes<T: TryFrom<u64>>(args: &Args, [x, y, z]: [&str; 3]) -> Option<[T; 3]> {
    Some([args.int(x)?, args.int(y)?, args.int(z)?])
}

fn transfer(Drawn { name, args, .. }: &Drawn) -> Transfer {
    use Direction::{DeviceToDevice, DeviceToHost, Fill, HostToDevice, HostToHost};
    let mut known = [HostToHost, HostToDevice, DeviceToHost, DeviceToDevice, Fill].into_iter();
    Transfer {
        direction: known.find(|direction| direction.label() == &**name).unwrap_or_default(),
        bytes: args.int("bytes"),
        source: args.agent("source_agent_id"),
        destination: args.agent("destination_agent_id"),
        source_address: args.int("source_address"),
        destination_address: args.int("destination_address"),
    }
}

/// Its name is such as `Allocate` or `Free scratch`.
fn memory(Drawn { name, args, .. }: &Drawn, time: Interval) -> Memory {
    let (action, pool) = name.split_once(' ').unwrap_or((name, ""));
    Memory {
        time,
        thread: args.int("thread_id").unwrap_or(0),
        correlation: correlation(args),
        pool: vocabulary::pool(pool),
        action: vocabulary::memory_action(action).unwrap_or_default(),
        agent: args.agent("agent_id"),
        bytes: args.int("bytes"),
        address: args.int("address"),
        queue: args.int("queue_id"),
        flags: args.int("flags"),
        usage: None,
    }
}

fn sample(Drawn { name, args, time, .. }: &Drawn) -> Option<Sample> {
    let wave = |issued: u64| WaveState {
        issued: issued != 0,
        instruction_type: args.text("instruction_type").unwrap_or_default(),
        stall_reason: args.text("stall_reason").unwrap_or_default(),
        wave_count: args.int("wave_count").unwrap_or(0),
    };
    Some(Sample {
        time: *time,
        correlation: correlation(args),
        dispatch_id: args.int("dispatch_id")?,
        exec_mask: args.int("exec_mask")?,
        location: args.int("code_object_id").zip(args.int("code_object_offset")),
        instruction: Some(name.clone()).filter(|name| &**name != "Sample"),
        source_line: args.text("source_line"),
        wave: args.int("issued").map(wave),
    })
}
