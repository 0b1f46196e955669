//! How long steps usually take.

use std::collections::VecDeque;

use rocspan_collector::cache::Cache;
use rocspan_collector::record::{Interval, RangeSummary};

use crate::range_text;

const MAX_RECENT: usize = 64;
const MAX_KINDS: usize = 4096;
/// A step that is longer by less than this is not slow: a busy host causes such noise.
const NOTICEABLE_NS: u64 = 1_000_000;

/// The recent durations of each kind of step.
#[derive(Default)]
pub struct StepDurations(Cache<String, VecDeque<u64>, MAX_KINDS>);

/// `step 17` and `step 18` are of one kind.
pub fn kind(name: &str) -> String {
    range_text::kind(name).chars().take(100).collect()
}

impl StepDurations {
    pub fn knows(&self, kind: &str) -> bool {
        self.0.get(kind).is_some()
    }

    /// Notes a step, which lasts until its work is done. It is slow if it took twice as long as
    /// three quarters of the recent ones of its kind.
    pub fn is_slow(&mut self, kind: String, step: &RangeSummary) -> bool {
        let whole = step.extents.iter().map(|it| it.time).fold(step.time.forward(), Interval::hull);
        let duration = whole.duration();
        let recent = self.0.entry(kind).or_default();
        let quick = |other: &&u64| **other < duration / 2 && duration - **other >= NOTICEABLE_NS;
        let slow =
            !recent.is_empty() && recent.iter().filter(quick).count() * 4 >= recent.len() * 3;
        recent.truncate(MAX_RECENT - 1);
        recent.push_front(duration);
        slow
    }
}

#[cfg(test)]
mod tests {
    use super::kind;

    #[test]
    fn only_numbers_that_stand_alone_are_set_aside() {
        assert_eq!(kind("step 9"), kind("step 10"));
        assert_ne!(kind("conv2d"), kind("conv3d"));
    }
}
