//! Sums up the program-counter samples of each dispatch.

use std::collections::BTreeMap;

use rocspan_collector::record::Sample;

use super::draft::{Attributes, Draft, Moment};
use crate::stalls::Breakdown;

/// How many dispatches may have samples and no kernel yet.
const MAX_WAITING: usize = 1024;

#[derive(Default)]
pub struct Samples(BTreeMap<u64, Breakdown>);

impl Samples {
    /// Returns an event for samples that have waited too long for their kernel.
    pub fn add(&mut self, sample: &Sample) -> Option<Moment> {
        self.0.entry(sample.dispatch_id).or_default().add(sample);
        if self.0.len() > MAX_WAITING { self.pop() } else { None }
    }

    /// Gives a kernel its samples.
    pub fn attach(&mut self, span: &mut Draft) {
        if let Some(breakdown) = span.dispatch.and_then(|dispatch| self.0.remove(&dispatch)) {
            describe(&mut span.attributes, &breakdown);
            span.records += breakdown.samples;
        }
    }

    /// An event for the oldest samples that no kernel has taken.
    pub fn pop(&mut self) -> Option<Moment> {
        let (dispatch, breakdown) = self.0.pop_first()?;
        let mut attributes = Attributes::default();
        attributes.number("rocm.dispatch_id", dispatch);
        describe(&mut attributes, &breakdown);
        Some(
            Moment::new("PC samples", breakdown.time.end, attributes)
                .standing_for(breakdown.samples),
        )
    }
}

fn describe(attributes: &mut Attributes, breakdown: &Breakdown) {
    attributes.number("rocm.samples", breakdown.samples);
    for (reason, count) in breakdown.stalls() {
        attributes.number(format!("rocm.samples.stall.{reason}"), count);
    }
    if let Some((count, instruction, line)) = breakdown.hottest() {
        attributes.number("rocm.samples.hottest.count", count);
        attributes.text("rocm.samples.hottest.instruction", instruction);
        if let Some(line) = line {
            attributes.text("rocm.samples.hottest.source_line", line);
        }
    }
}
