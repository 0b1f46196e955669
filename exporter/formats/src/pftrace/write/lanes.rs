//! Spreads slices over lanes, so that none is cut.
//!
//! Perfetto pairs each end with the latest open begin of its track, and keeps equal times in the
//! order of the file. Two slices that overlap in part, or an outer one that is written after its
//! inner one, therefore get wrong durations, and nothing says so.

use std::collections::BTreeSet;

use rocspan_collector::record::{Interval, Nanos};

/// Perfetto drops slices that are nested deeper than 255.
const MAX_DEPTH: usize = 250;
/// The end of a slice that is still open.
const OPEN: Nanos = Nanos::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub lane: usize,
    pub depth: usize,
}

/// Lane 0 takes what it can. Each further lane holds one slice at a time.
#[derive(Default)]
pub struct Lanes {
    nest: bool,
    /// The ends of the slices on lane 0 that later ones may be inside, the outermost first.
    stack: Vec<Nanos>,
    /// Lane 0 takes nothing that starts before this.
    floor: Nanos,
    /// The latest known end on lane 0.
    latest_end: Nanos,
    /// The further lanes that are not open, by when they are free.
    free_from: BTreeSet<(Nanos, usize)>,
    /// How many further lanes there are.
    further: usize,
}

impl Lanes {
    /// For a track on which a slice may be drawn inside another, as calls are.
    pub fn nesting() -> Self {
        Self { nest: true, ..Self::flat() }
    }

    /// For a track on which overlapping slices are unrelated, as kernels are, and must not nest.
    pub fn flat() -> Self {
        Self::default()
    }

    /// For a slice whose begin and end are written at once. It must not end before it starts.
    pub fn place(&mut self, time: Interval) -> Place {
        let time = Interval::new(time.start, time.end.min(OPEN - 1));
        if let Some(depth) = self.push(time) {
            self.latest_end = self.latest_end.max(time.end);
            return Place { lane: 0, depth };
        }
        let lane = self.take_free(time.start);
        self.free_from.insert((time.end, lane));
        Place { lane, depth: 0 }
    }

    /// For a slice whose end is not yet known. On lane 0 it must outlast what is placed inside it.
    pub fn open(&mut self, start: Nanos, nests: bool) -> Place {
        match nests.then(|| self.push(Interval::new(start, OPEN))).flatten() {
            Some(depth) => Place { lane: 0, depth },
            None => Place { lane: self.take_free(start), depth: 0 },
        }
    }

    /// Ends an open slice, which on lane 0 must be the innermost. Returns the end to write, which
    /// is later than `end` only if the slice would otherwise cut one inside it.
    pub fn close(&mut self, place: Place, end: Nanos) -> Nanos {
        if place.lane != 0 {
            self.free_from.insert((end, place.lane));
            return end;
        }
        self.stack.truncate(place.depth);
        self.floor = end.max(self.floor).max(self.latest_end);
        self.floor
    }

    /// Whether a slice is waiting for [`close`](Self::close).
    pub fn has_open(&self) -> bool {
        self.free_from.len() < self.further || self.stack.first() == Some(&OPEN)
    }

    fn push(&mut self, time: Interval) -> Option<usize> {
        if time.start < self.floor {
            return None;
        }
        let depth = self.stack.partition_point(|end| *end > time.start);
        let inside = |outer: &Nanos| self.nest && time.end <= *outer && depth < MAX_DEPTH;
        if !self.stack[..depth].last().is_none_or(inside) {
            return None;
        }
        self.stack.truncate(depth);
        self.stack.push(time.end);
        self.floor = time.start;
        Some(depth)
    }

    fn take_free(&mut self, start: Nanos) -> usize {
        let tightest = self.free_from.range(..=(start, usize::MAX)).next_back().copied();
        let Some(free) = tightest else {
            self.further += 1;
            return self.further;
        };
        self.free_from.remove(&free);
        free.1
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// A begin with its slice's number, or an end, on a lane.
    type Edge = (usize, Nanos, Option<usize>);

    /// What Perfetto makes of the edges: each slice's number with its times.
    fn load(mut edges: Vec<Edge>) -> Vec<(usize, Interval)> {
        edges.sort_by_key(|(lane, time, _)| (*lane, *time));
        let (mut open, mut slices) = (Vec::new(), Vec::new());
        for (_, time, begins) in edges {
            match begins {
                Some(number) => open.push((number, time)),
                None => slices.extend(open.pop().map(|(n, start)| (n, Interval::new(start, time)))),
            }
        }
        slices.sort_by_key(|(number, _)| *number);
        slices
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        /// Steps are a slice (0, 1), an open slice that nests (2) or not (3), and a close (4).
        #[test]
        fn perfetto_gets_every_slice_back(
            steps in vec((0..5, 0..6u64, 0..8u64), 0..40),
            nest: bool,
        ) {
            let mut lanes = if nest { Lanes::nesting() } else { Lanes::flat() };
            let (mut edges, mut expected, mut open) = (Vec::new(), Vec::new(), Vec::new());
            let last_closes = std::iter::repeat_n((4, 0, 0), steps.len());
            for (number, (step, jitter, length)) in steps.into_iter().chain(last_closes).enumerate() {
                let start = number as u64 / 2 + jitter;
                if step < 2 {
                    let lane = lanes.place(Interval::new(start, start + length)).lane;
                    edges.extend([(lane, start, Some(number)), (lane, start + length, None)]);
                    expected.push((number, Interval::new(start, start + length)));
                } else if step < 4 {
                    let place = lanes.open(start, step == 2);
                    edges.push((place.lane, start, Some(number)));
                    open.push((number, start, place));
                } else if let Some((number, began, place)) = open.pop() {
                    let end = lanes.close(place, start.max(began));
                    edges.push((place.lane, end, None));
                    expected.push((number, Interval::new(began, end)));
                }
            }
            expected.sort_by_key(|(number, _)| *number);
            prop_assert_eq!(load(edges), expected);
        }
    }

    #[test]
    fn a_chain_of_overlaps_needs_two_lanes() {
        let mut lanes = Lanes::flat();
        let used = (0..100).map(|n| lanes.place(Interval::new(10 * n, 10 * n + 12)).lane);
        assert_eq!(used.max(), Some(1));
    }

    #[test]
    fn calls_in_a_range_stay_on_its_lane() {
        let mut lanes = Lanes::nesting();
        let range = lanes.open(1, true);
        assert_eq!(lanes.place(Interval::new(2, 3)), Place { lane: 0, depth: 1 });
        assert_eq!(lanes.close(range, 4), 4);
        assert_eq!(lanes.place(Interval::new(4, 5)), Place { lane: 0, depth: 0 });
    }
}
