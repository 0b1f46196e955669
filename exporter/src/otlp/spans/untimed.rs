//! Events for what has no time. OTLP needs one, so they stand at the start of their process.

use std::collections::BTreeMap;

use rocspan_collector::record::{Nanos, SideContent, SideFile, ThreadTrace};
use rocspan_collector::stalls::WaveTotals;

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

/// The totals of each dispatch's thread trace. It counts cycles and not nanoseconds, so it makes
/// no spans.
#[derive(Default)]
pub struct ThreadTraces(BTreeMap<Option<u64>, WaveTotals>);

impl ThreadTraces {
    pub fn add(&mut self, trace: &ThreadTrace) {
        self.0.entry(trace.dispatch_id).or_default().add(trace);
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
