//! How long steps usually take.

use std::collections::VecDeque;

use rocspan_collector::cache::Cache;
use rocspan_collector::record::Text;

const MAX_RECENT: usize = 64;
const MAX_KINDS: usize = 4096;
/// A step that is longer by less than this is not slow: a busy host causes such noise.
const NOTICEABLE_NS: u64 = 1_000_000;

/// The recent durations of each kind of step, in one process.
#[derive(Default)]
pub struct StepDurations(Cache<Text, VecDeque<u64>, MAX_KINDS>);

impl StepDurations {
    pub fn knows(&self, kind: &Text) -> bool {
        self.0.get(kind).is_some()
    }

    /// Notes a step, which lasts until its work is done. It is slow if it took twice as long as
    /// three quarters of the recent ones of its kind.
    pub fn is_slow(&mut self, kind: Text, duration: u64) -> bool {
        let recent = self.0.entry(kind).or_default();
        let quick = |other: &&u64| **other < duration / 2 && duration - **other >= NOTICEABLE_NS;
        let slow =
            !recent.is_empty() && recent.iter().filter(quick).count() * 4 >= recent.len() * 3;
        recent.truncate(MAX_RECENT - 1);
        recent.push_front(duration);
        slow
    }
}
