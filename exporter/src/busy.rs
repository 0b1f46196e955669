//! The time during which at least one of many operations ran.

use std::collections::BTreeMap;

use rocspan_collector::record::{Interval, Nanos};

/// The length of the union of intervals that come in any order, in bounded memory.
///
/// It remembers 65,536 separate stretches. Beyond that it joins old ones and keeps only how much
/// idle time lay between them. The total stays exact unless a later interval starts or ends among
/// those, and then it is wrong by no more than the idle time of the joined stretch that was hit.
///
/// ```
/// use rocspan::busy::Busy;
/// use rocspan::record::Interval;
///
/// let mut busy = Busy::default();
/// for (start, end) in [(50, 60), (10, 30), (20, 40)] {
///     busy.add(Interval::new(start, end));
/// }
/// assert_eq!(busy.total(), 40);
/// ```
#[derive(Clone, Debug)]
pub struct Busy {
    /// By their starts. No two touch.
    stretches: BTreeMap<Nanos, Stretch>,
    /// Those after them, for as long as they come in order.
    newest: Vec<(Nanos, Stretch)>,
    most: usize,
    total: u64,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
    end: Nanos,
    /// Zero, unless it was joined from several.
    idle: u64,
}

impl Default for Busy {
    fn default() -> Self {
        Self { stretches: BTreeMap::new(), newest: Vec::new(), most: 1 << 16, total: 0 }
    }
}

impl Busy {
    /// One that remembers 4,096 stretches. A live run reports work as it ends, so nearly in order.
    pub fn live() -> Self {
        Self { most: 1 << 12, ..Self::default() }
    }

    /// The nanoseconds that any interval covers.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Takes an interval, and returns by how much the total grew. One that was never started, or
    /// that ends before it starts, adds nothing.
    pub fn add(&mut self, time: Interval) -> u64 {
        if time.start == 0 || time.duration() == 0 {
            return 0;
        }
        let last =
            self.newest.last().map(|(_, it)| it).or_else(|| self.stretches.values().next_back());
        let growth = if last.is_none_or(|it| it.end < time.start) {
            self.newest.push((time.start, Stretch { end: time.end, idle: 0 }));
            time.duration()
        } else {
            self.stretches.extend(self.newest.drain(..));
            self.merge(time)
        };
        if self.stretches.len() + self.newest.len() > self.most {
            self.coarsen();
        }
        self.total += growth;
        growth
    }

    /// Joins an interval with the stretches that it touches, and returns what it adds to them.
    fn merge(&mut self, time: Interval) -> u64 {
        let (mut whole, mut idle, mut counted) = (time, 0, 0);
        while let Some((&start, &old)) = self.stretches.range(..=time.end).next_back()
            && old.end >= time.start
        {
            self.stretches.remove(&start);
            let length = old.end - start;
            let uncovered = length - (old.end.min(time.end) - start.max(time.start));
            idle += (u128::from(old.idle) * u128::from(uncovered) / u128::from(length)) as u64;
            counted += length - old.idle;
            whole = whole.hull(Interval::new(start, old.end));
        }
        self.stretches.insert(whole.start, Stretch { end: whole.end, idle });
        whole.duration() - idle - counted
    }

    /// Joins the older half of the stretches in pairs.
    fn coarsen(&mut self) {
        let mut old = std::mem::take(&mut self.stretches).into_iter().chain(self.newest.drain(..));
        let mut joined = Vec::with_capacity(self.most);
        while joined.len() < self.most / 4
            && let (Some((start, first)), Some((next, second))) = (old.next(), old.next())
        {
            let idle = first.idle + (next - first.end) + second.idle;
            joined.push((start, Stretch { end: second.end, idle }));
        }
        self.stretches = joined.into_iter().chain(old).collect();
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(128))]

        #[test]
        fn it_counts_each_covered_nanosecond_once(times in vec((1..500u64, 0..40u64), 0..60)) {
            let mut busy = Busy::default();
            let grown: u64 = times.iter().map(|(at, n)| busy.add(Interval::new(*at, at + n))).sum();
            let covered = |ns: &u64| times.iter().any(|(at, n)| (*at..at + n).contains(ns));
            let expected = (0..600).filter(covered).count() as u64;
            prop_assert_eq!((busy.total(), grown), (expected, expected));
        }
    }

    #[test]
    fn a_long_kernel_that_is_reported_after_many_short_ones_is_still_exact() {
        let mut busy = Busy { most: 16, ..Busy::default() };
        (1..=1000).for_each(|n| _ = busy.add(Interval::new(10 * n, 10 * n + 3)));
        assert!(busy.stretches.len() + busy.newest.len() <= 16);
        assert_eq!(busy.total(), 3000);
        busy.add(Interval::new(5, 10_005));
        assert_eq!(busy.total(), 10_000);
    }
}
