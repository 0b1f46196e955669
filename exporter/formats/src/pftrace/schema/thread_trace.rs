//! The events of decoded thread traces. Waves, instructions and states are slices, and the rest
//! are counter events.

use rocspan_collector::record::{
    CounterValue, Cycles, Instruction, Text, ThreadTrace, WaveEvent, WaveSite,
};

use super::argument::{Argument, Arguments, Flatten, Location, arguments};
use super::names::Names;
use crate::pftrace::decoded::DecodedEvent;
use crate::pftrace::encoder::Draft;

// The categories.
const WAVE: &str = "wave";
const INSTRUCTION: &str = "instruction";
const STATE: &str = "wave_state";
const OCCUPANCY: &str = "occupancy";
const COUNTER: &str = "unit_counter";

// The names of events.
const UNNAMED_WAVE: &str = "Wave";
const ENTER: &str = "Enter";
const LEAVE: &str = "Leave";

// The arguments that are not declared below.
const KERNEL: &str = "kernel";
const CYCLE: &str = "cycle";

arguments! {
    ThreadTrace except (cycle: Cycles, cycles: Cycles, event: WaveEvent) {
        dispatch_id: "dispatch_id",
        site: Flatten,
    }
}

arguments! {
    WaveSite {
        engine: "engine",
        unit: "compute_unit",
        simd: "simd",
        slot: "slot",
    }
}

arguments! {
    Instruction except (text: Text) {
        kind: "instruction_type",
        source_line: "source_line",
        location: Location("code_object_id", "address"),
        stall_cycles: "stall_cycles",
    }
}

/// Names and describes the event. A counter event's value is still to be added.
pub fn write<'a>(event: Draft<'a>, trace: &ThreadTrace, names: &mut Names) -> Draft<'a> {
    let (category, name) = match &trace.event {
        WaveEvent::Wave(kernel) if kernel.is_empty() => (WAVE, names.fixed(UNNAMED_WAVE)),
        WaveEvent::Wave(kernel) => (WAVE, &names.kernels.get(kernel).short),
        WaveEvent::Instruction(instruction) => (INSTRUCTION, &instruction.text),
        WaveEvent::State(state) => (STATE, state),
        WaveEvent::Enter(_) => (OCCUPANCY, names.fixed(ENTER)),
        WaveEvent::Leave(_) => (OCCUPANCY, names.fixed(LEAVE)),
        WaveEvent::Counter(reading) => (COUNTER, &reading.name),
    };
    let mut event = event.named(category, name);
    trace.write_args(&mut event);
    match &trace.event {
        WaveEvent::Wave(kernel) | WaveEvent::Enter(kernel) | WaveEvent::Leave(kernel) => {
            KERNEL.write(kernel, &mut event);
        }
        WaveEvent::Instruction(instruction) => instruction.write_args(&mut event),
        WaveEvent::State(_) | WaveEvent::Counter(_) => {}
    }
    // Last, since it differs in every event, as the timestamp after it does.
    CYCLE.write(&trace.cycle, &mut event);
    event
}

/// From a slice that is `cycles` long, or from a counter event. `None` for other categories.
pub fn read(decoded: &DecodedEvent, cycles: Cycles) -> Option<ThreadTrace> {
    let DecodedEvent { category, name, args, real_value, .. } = decoded;
    let event = match &**category {
        WAVE => WaveEvent::Wave(KERNEL.read(args)),
        INSTRUCTION => WaveEvent::Instruction(Instruction::from_args(args, name.clone())),
        STATE => WaveEvent::State(name.clone()),
        OCCUPANCY if &**name == ENTER => WaveEvent::Enter(KERNEL.read(args)),
        OCCUPANCY => WaveEvent::Leave(KERNEL.read(args)),
        COUNTER => WaveEvent::Counter(CounterValue { name: name.clone(), value: (*real_value)? }),
        _ => return None,
    };
    Some(ThreadTrace::from_args(args, (CYCLE.read(args), cycles, event)))
}
