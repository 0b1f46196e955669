//! How long a process's tracing was paused. Pauses of different causes may overlap.

use std::collections::BTreeMap;

use rocspan_collector::record::{Interval, Nanos};

/// Earlier pauses are taken to overlap with none that is yet to come.
const MAX_PAUSES: usize = 1 << 16;

/// The ends of the paused stretches, by their starts. No two touch.
#[derive(Default)]
pub struct Pauses(BTreeMap<Nanos, Nanos>);

impl Pauses {
    /// Returns how much of `time` was not yet known to be paused.
    pub fn add(&mut self, time: Interval) -> u64 {
        let (mut whole, mut known) = (time.forward(), 0);
        while let Some((&start, &end)) = self.0.range(..=whole.end).next_back()
            && end >= whole.start
        {
            self.0.remove(&start);
            known += end - start;
            whole = whole.hull(Interval::new(start, end));
        }
        self.0.insert(whole.start, whole.end);
        if self.0.len() > MAX_PAUSES {
            self.0.pop_first();
        }
        whole.duration() - known
    }
}
