//! Counts the records that an output has no place for.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use rocspan_collector::record::Event;

/// How many of each kind.
#[derive(Default)]
pub struct LeftOut(BTreeMap<&'static str, u64>);

impl LeftOut {
    /// Of a call, only the polls that were folded into it are left out.
    pub fn count(&mut self, event: &Event) {
        let kind = match event {
            Event::Sample(_) => "PC samples",
            Event::Counter(_) => "counter readings",
            Event::ThreadTrace(_) => "thread-trace records",
            Event::SideFile(_) => "side files",
            Event::Pause(_) => "pauses",
            Event::Wait(_) => "long waits",
            Event::HostCallback(_) => "host callbacks",
            Event::Barrier(_) => "HIP events",
            Event::Call(call) if call.count() > 1 => {
                return *self.0.entry("repeated polls").or_default() += call.count() - 1;
            }
            Event::Process(_)
            | Event::Thread(_)
            | Event::Agent(_)
            | Event::Clock(_)
            | Event::Pending(_)
            | Event::ThreadEnd(_)
            | Event::Call(_)
            | Event::Range(_)
            | Event::RangeEnd(_)
            | Event::RangeSummary(_)
            | Event::Mark(_)
            | Event::Work(_)
            | Event::UntimedKernel(_)
            | Event::Memory(_)
            | Event::CodeObject(_)
            | Event::Loss(_)
            | Event::Gap(_)
            | Event::Unreported(_)
            | Event::ProcessEnd(_) => return,
        };
        *self.0.entry(kind).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        other.counts().for_each(|(kind, count)| *self.0.entry(kind).or_default() += count);
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(kind, count)| (*kind, *count))
    }

    /// `output_has` starts the sentence.
    pub fn note(&self, output_has: &str) -> Option<String> {
        let counts = self.counts().map(|(kind, count)| format!("{kind} ({})", HumanCount(count)));
        let counts = Some(counts.collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty())?;
        Some(format!("{output_has} no place for {counts}: a Perfetto file holds them"))
    }
}
