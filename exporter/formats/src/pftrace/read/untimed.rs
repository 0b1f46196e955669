//! Takes back what has no time: events of thread traces, and the files beside a trace.

use rocspan_collector::record::{
    CounterValue, Cycles, Event, Instruction, SideContent, SideFile, ThreadTrace, WaveEvent,
    WaveSite,
};

use super::sequence::Drawn;

/// From a slice that is `cycles` long, or from a counter's value. `None` for all else.
pub fn thread_trace(drawn: &Drawn, cycles: Cycles) -> Option<Event> {
    let Drawn { category, name, args, .. } = drawn;
    let event = match &**category {
        "wave" => WaveEvent::Wave(args.text("kernel")?),
        "wave_state" => WaveEvent::State(name.clone()),
        "instruction" => WaveEvent::Instruction(Instruction {
            text: name.clone(),
            kind: args.text("instruction_type")?,
            stall_cycles: args.int("stall_cycles")?,
            source_line: args.text("source_line"),
            location: args.int("code_object_id").zip(args.int("address")),
        }),
        "occupancy" if &**name == "Enter" => WaveEvent::Enter(args.text("kernel")?),
        "occupancy" => WaveEvent::Leave(args.text("kernel")?),
        "unit_counter" => {
            WaveEvent::Counter(CounterValue { name: name.clone(), value: drawn.real_value? })
        }
        _ => return None,
    };
    let site = WaveSite {
        engine: args.int("engine")?,
        unit: args.int("compute_unit")?,
        simd: args.int("simd")?,
        slot: args.int("slot")?,
    };
    let (dispatch_id, cycle) = (args.int("dispatch_id"), args.int("cycle")?);
    Some(Event::ThreadTrace(Box::new(ThreadTrace { dispatch_id, site, cycle, cycles, event })))
}

pub fn side_file(Drawn { name, args, .. }: &Drawn) -> Option<Event> {
    let content = match args.int("code_object_id") {
        Some(id) => SideContent::CodeObject { id },
        None => SideContent::RawThreadTrace {
            dispatch_id: args.int("dispatch_id")?,
            engine: args.int("engine")?,
        },
    };
    Some(Event::SideFile(Box::new(SideFile {
        name: name.clone(),
        bytes: args.int("bytes"),
        content,
    })))
}
