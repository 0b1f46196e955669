//! Sums up program-counter samples and thread traces: why waves stalled, and where they were most often.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::record::{Interval, Sample, Text, ThreadTrace, WaveEvent};

/// The samples of a dispatch or a kernel.
#[derive(Default)]
pub struct Breakdown {
    /// From the earliest to the latest.
    pub time: Interval,
    /// How many there are.
    pub samples: u64,
    /// How many of them found a wave that issued its instruction. Host-trap samples do not say.
    pub issued: u64,
    stalls: HashMap<Text, u64>,
    /// By instruction and source line.
    places: HashMap<(Text, Option<Text>), u64>,
}

impl Breakdown {
    /// Counts a sample.
    pub fn add(&mut self, sample: &Sample) {
        let time = Interval::at(sample.time);
        self.time = if self.samples == 0 { time } else { self.time.hull(time) };
        self.samples += 1;
        match &sample.wave {
            Some(wave) if wave.issued => self.issued += 1,
            Some(wave) => *self.stalls.entry(wave.stall_reason.clone()).or_default() += 1,
            None => {}
        }
        if let Some(instruction) = &sample.instruction {
            *self.places.entry((instruction.clone(), sample.source_line.clone())).or_default() += 1;
        }
    }

    /// How many found a stalled wave, by the reason.
    pub fn stalls(&self) -> BTreeMap<&str, u64> {
        self.stalls.iter().map(|(reason, count)| (reason.as_str(), *count)).collect()
    }

    /// The count, the instruction and the source line of the place with the most samples.
    pub fn hottest(&self) -> Option<(u64, &str, Option<&str>)> {
        self.places.iter().map(|((text, line), n)| (*n, text.as_str(), line.as_deref())).max()
    }
}

/// The sums over a thread trace, or a part of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WaveTotals {
    /// The waves that were traced.
    pub waves: u64,
    /// The instructions that they ran.
    pub instructions: u64,
    /// The cycles that those took.
    pub cycles: u64,
    /// The part of those in which they were stalled.
    pub stall_cycles: u64,
}

impl WaveTotals {
    /// Counts an event.
    pub fn add(&mut self, trace: &ThreadTrace) {
        match &trace.event {
            WaveEvent::Wave(_) => self.waves += 1,
            WaveEvent::Instruction(instruction) => {
                self.instructions += 1;
                self.cycles = self.cycles.saturating_add(trace.cycles);
                self.stall_cycles = self.stall_cycles.saturating_add(instruction.stall_cycles);
            }
            WaveEvent::State(_)
            | WaveEvent::Enter(_)
            | WaveEvent::Leave(_)
            | WaveEvent::Counter(_) => {}
        }
    }
}
