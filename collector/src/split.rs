//! Splits a GPU's time into compute, exposed communication, exposed copies and gaps.

use crate::classify::Activity;
use crate::record::{Interval, Nanos, Split};

/// So many operations are held to be put in order.
const MAX_HELD: usize = 1 << 16;

/// Takes one GPU's operations in any order, and goes through them in the order of their starts.
///
/// When it holds too many it goes through the earlier half. The result is exact unless an operation
/// comes after that which started before them; its part up to their last start is then left out.
///
/// ```
/// use rocspan_collector::classify::Activity;
/// use rocspan_collector::record::Interval;
/// use rocspan_collector::split::Splitter;
///
/// let mut gpu = Splitter::default();
/// gpu.add(Interval::new(20, 50), Activity::Collective, (), |_, _| {});
/// gpu.add(Interval::new(10, 30), Activity::Compute, (), |_, _| {});
/// let split = gpu.finish(|_, _| {});
/// assert_eq!((split.compute_ns, split.exposed_collective_ns), (20, 20));
/// ```
pub struct Splitter<T> {
    held: Vec<(Interval, Activity, T)>,
    /// For compute, for that and collectives, and for all: how far it reaches, and what it covers.
    unions: [(Nanos, u64); 3],
}

impl<T> Default for Splitter<T> {
    fn default() -> Self {
        Self { held: Vec::new(), unions: Default::default() }
    }
}

impl<T> Splitter<T> {
    /// Takes an operation. `gap` gets each stretch between two operations, with the `note` of the
    /// one that ends it.
    #[inline]
    pub fn add(
        &mut self,
        time: Interval,
        activity: Activity,
        note: T,
        gap: impl FnMut(Interval, T),
    ) {
        self.held.push((time, activity, note));
        if self.held.len() >= MAX_HELD {
            self.sweep(MAX_HELD / 2, gap);
        }
    }

    /// How many operations it holds.
    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }

    /// The time in which something ran. It has no idle time, which depends on where one starts.
    pub fn finish(mut self, gap: impl FnMut(Interval, T)) -> Split {
        self.sweep(self.held.len(), gap);
        let [compute, kernels, all] = self.unions.map(|(_, covered)| covered);
        let (kernels, compute) = (kernels.min(all), compute.min(kernels).min(all));
        Split {
            compute_ns: compute,
            exposed_collective_ns: kernels - compute,
            exposed_copy_ns: all - kernels,
            ..Split::default()
        }
    }

    fn sweep(&mut self, count: usize, mut gap: impl FnMut(Interval, T)) {
        self.held.sort_by_key(|(time, ..)| time.start);
        for (time, activity, note) in self.held.drain(..count) {
            let reached = self.unions[2].0;
            if (1..time.start).contains(&reached) {
                gap(Interval::new(reached, time.start), note);
            }
            for (reached, covered) in &mut self.unions[activity as usize..] {
                *covered += time.end.saturating_sub(time.start.max(*reached));
                *reached = time.end.max(*reached);
            }
        }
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
        fn each_nanosecond_is_in_the_first_part_that_fits(
            work in vec((1..500u64, 1..40u64, 0..3usize), 1..60),
        ) {
            let activities = [Activity::Compute, Activity::Collective, Activity::Copy];
            let (mut gpu, mut idle) = (Splitter::default(), 0);
            for (at, length, activity) in &work {
                gpu.add(Interval::new(*at, at + length), activities[*activity], (), |_, _| {});
            }
            let split = gpu.finish(|gap, ()| idle += gap.duration());
            let first = |ns| work.iter().filter(|it| (it.0..it.0 + it.1).contains(&ns)).map(|it| it.2).min();
            let count = |part| (0..600).filter(|ns| first(*ns) == Some(part)).count() as u64;
            let found = [split.compute_ns, split.exposed_collective_ns, split.exposed_copy_ns];
            prop_assert_eq!(found, [0, 1, 2].map(count));
            let busy: Vec<_> = (0..600).filter(|ns| first(*ns).is_some()).collect();
            prop_assert_eq!(idle + split.busy_ns(), busy[busy.len() - 1] + 1 - busy[0]);
        }
    }
}
