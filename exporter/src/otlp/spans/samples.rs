//! Sums up the program-counter samples of each dispatch.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::record::{Nanos, Sample, Text};

use super::draft::{Attributes, Draft, Moment};

/// How many dispatches may have samples and no kernel yet.
const MOST_WAITING: usize = 1024;

#[derive(Default)]
struct Tally {
    time: Nanos,
    count: u64,
    stalls: HashMap<Text, u64>,
    /// By instruction and source line.
    places: HashMap<(Text, Option<Text>), u64>,
}

#[derive(Default)]
pub struct Samples(BTreeMap<u64, Tally>);

impl Samples {
    /// Returns an event for samples that have waited too long for their kernel.
    pub fn add(&mut self, sample: &Sample) -> Option<Moment> {
        let tally = self.0.entry(sample.dispatch_id).or_default();
        tally.time = sample.time;
        tally.count += 1;
        if let Some(wave) = sample.wave.as_ref().filter(|wave| !wave.issued) {
            *tally.stalls.entry(wave.stall_reason.clone()).or_default() += 1;
        }
        if let Some(instruction) = &sample.instruction {
            *tally.places.entry((instruction.clone(), sample.source_line.clone())).or_default() +=
                1;
        }
        (self.0.len() > MOST_WAITING).then(|| self.pop())?
    }

    /// Gives a kernel its samples.
    pub fn attach(&mut self, span: &mut Draft) {
        if let Some(tally) = span.dispatch.and_then(|dispatch| self.0.remove(&dispatch)) {
            tally.add_to(&mut span.attributes);
        }
    }

    /// An event for the oldest samples that no kernel has taken.
    pub fn pop(&mut self) -> Option<Moment> {
        let (dispatch, tally) = self.0.pop_first()?;
        let mut attributes = Attributes::default();
        attributes.number("rocm.dispatch_id", dispatch);
        tally.add_to(&mut attributes);
        Some(Moment::new("PC samples", tally.time, attributes))
    }
}

impl Tally {
    fn add_to(&self, attributes: &mut Attributes) {
        attributes.number("rocm.samples", self.count);
        let stalls: BTreeMap<_, _> =
            self.stalls.iter().map(|(why, n)| (why.as_str(), *n)).collect();
        for (reason, count) in stalls {
            attributes.number(format!("rocm.samples.stall.{reason}"), count);
        }
        let places =
            self.places.iter().map(|((text, line), n)| (*n, text.as_str(), line.as_deref()));
        if let Some((count, instruction, line)) = places.max() {
            attributes.number("rocm.samples.hottest.count", count);
            attributes.text("rocm.samples.hottest.instruction", instruction);
            if let Some(line) = line {
                attributes.text("rocm.samples.hottest.source_line", line);
            }
        }
    }
}
