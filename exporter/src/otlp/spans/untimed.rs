//! Events for what has no time. OTLP needs one, so they stand at the start of their process.

use std::collections::BTreeMap;

use rocspan_collector::record::{Nanos, SideContent, SideFile, ThreadTrace, WaveEvent};

use super::draft::{Attributes, Moment};

pub fn side_file(file: &SideFile, start: Nanos) -> Moment {
    let mut attributes = Attributes::default();
    attributes.text("file.name", &file.name);
    attributes.known("file.size", file.bytes);
    let name = match file.content {
        SideContent::RawThreadTrace { dispatch_id, .. } => {
            attributes.number("rocm.dispatch_id", dispatch_id);
            "Raw thread trace"
        }
        SideContent::CodeObject { .. } => "Code object snapshot",
    };
    Moment::new(name, start, attributes)
}

#[derive(Default)]
struct Totals {
    waves: u64,
    instructions: u64,
    cycles: u64,
    stall_cycles: u64,
}

/// The totals of each dispatch's thread trace. It counts cycles and not nanoseconds, so it makes
/// no spans.
#[derive(Default)]
pub struct ThreadTraces(BTreeMap<Option<u64>, Totals>);

impl ThreadTraces {
    pub fn add(&mut self, trace: &ThreadTrace) {
        let totals = self.0.entry(trace.dispatch_id).or_default();
        match &trace.event {
            WaveEvent::Wave(_) => totals.waves += 1,
            WaveEvent::Instruction(instruction) => {
                totals.instructions += 1;
                totals.cycles = totals.cycles.saturating_add(trace.cycles);
                totals.stall_cycles = totals.stall_cycles.saturating_add(instruction.stall_cycles);
            }
            WaveEvent::State(_)
            | WaveEvent::Enter(_)
            | WaveEvent::Leave(_)
            | WaveEvent::Counter(_) => {}
        }
    }

    pub fn pop(&mut self, start: Nanos) -> Option<Moment> {
        let (dispatch, totals) = self.0.pop_first()?;
        let mut attributes = Attributes::default();
        attributes.known("rocm.dispatch_id", dispatch);
        attributes.number("rocm.thread_trace.waves", totals.waves);
        attributes.number("rocm.thread_trace.instructions", totals.instructions);
        attributes.number("rocm.thread_trace.instruction_cycles", totals.cycles);
        attributes.number("rocm.thread_trace.stall_cycles", totals.stall_cycles);
        Some(Moment::new("Thread trace", start, attributes))
    }
}
