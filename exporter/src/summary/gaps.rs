//! The longest gaps between intervals that come in any order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocspan_collector::record::{Interval, Nanos, Tid};

const MAX_GAPS: usize = 2048;

/// The launch of the operation that ends a gap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Next {
    pub thread: Tid,
    /// When the call returned.
    pub launched: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gap {
    pub time: Interval,
    pub next: Option<Next>,
}

/// Forgets the shorter half of its gaps when it has too many, and from then on all that are as
/// short. Gaps only shrink, so one that was forgotten is never longer than one that remains.
#[derive(Clone)]
pub struct Gaps {
    /// By their starts.
    open: BTreeMap<Nanos, Gap>,
    hull: Option<Interval>,
    floor: u64,
    max: usize,
}

impl Default for Gaps {
    fn default() -> Self {
        Self::within(MAX_GAPS)
    }
}

impl Gaps {
    pub fn within(max: usize) -> Self {
        Self { open: BTreeMap::new(), hull: None, floor: 0, max }
    }

    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// Takes an interval out of the gaps. `next` is for the gap that it ends.
    pub fn cover(&mut self, time: Interval, next: Option<Next>) {
        let hull = self.hull.unwrap_or(time);
        self.hull = Some(hull.hull(time));
        if time.start >= hull.end {
            return self.keep(hull.end, time.start, next);
        }
        self.keep(time.end, hull.start, None);
        while let Some((_, &gap)) = self.open.range(..time.end).next_back()
            && gap.time.end > time.start
        {
            self.open.remove(&gap.time.start);
            self.keep(time.end, gap.time.end, gap.next);
            self.keep(gap.time.start, time.start, next);
        }
    }

    /// The gaps that `time` has a part in, the last one first.
    pub fn during(&self, time: Interval) -> impl Iterator<Item = &Gap> {
        let earlier = self.open.range(..time.end).rev().map(|(_, gap)| gap);
        earlier.take_while(move |gap| gap.time.end > time.start)
    }

    pub fn longest(&self, count: usize) -> Vec<Gap> {
        let mut gaps: Vec<_> = self.open.values().copied().collect();
        gaps.sort_by_key(|gap| Reverse(gap.time.duration()));
        gaps.truncate(count);
        gaps
    }

    fn keep(&mut self, start: Nanos, end: Nanos, next: Option<Next>) {
        let time = Interval::new(start, end);
        if time.duration() <= self.floor {
            return;
        }
        self.open.insert(start, Gap { time, next });
        if self.open.len() > self.max {
            let kept = self.longest(self.max / 2);
            // Gaps as long as the shortest of these stay, for all of them may be equally long.
            self.floor = kept.last().map_or(0, |gap| gap.time.duration() - 1);
            self.open = kept.into_iter().map(|gap| (gap.time.start, gap)).collect();
        }
    }
}
