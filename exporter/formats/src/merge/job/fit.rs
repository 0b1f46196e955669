//! Finds how two clocks differ from the collectives that ran on both.
//!
//! Ranks enter a collective when they please, and leave it together. So the ends differ by the
//! clocks' offset, give or take some microseconds. Broadcasts, whose root leaves early, are
//! outliers, which is why everything here is a median.

use rocspan_collector::record::{Interval, Nanos};

use crate::import::importer::LATEST;

/// Ranks on one host leave an all-reduce up to about this far apart, and always in the same order,
/// so no amount of agreement shows that the clocks are closer.
const LEAST_ERROR: u64 = 10_000;
/// Ends that mostly lie further apart are not of the same collectives.
const MAX_SCATTER: u64 = 2_000_000;
/// Two clocks that NTP slews in opposite directions differ by this at most.
const MAX_DRIFT: f64 = 1e-3;
/// By how many collectives a guess of which match which may be wrong.
const LAG_SEARCH: isize = 32;

/// Takes times from one clock to another. It keeps their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    /// What is added at the time `at`.
    pub offset: i64,
    pub at: Nanos,
    /// What is added for each nanosecond since.
    pub drift: f64,
}

impl Shift {
    pub fn by(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }

    pub fn offset_at(self, time: Nanos) -> i64 {
        self.offset.saturating_add((difference(time, self.at) as f64 * self.drift).round() as i64)
    }

    /// A time of 0 was never read, and stays so.
    pub fn apply(self, time: Nanos) -> Nanos {
        let moved = time.saturating_add_signed(self.offset_at(time));
        if time == 0 { 0 } else { moved.clamp(1, LATEST) }
    }
}

pub fn difference(one: Nanos, other: Nanos) -> i64 {
    one.wrapping_sub(other).cast_signed()
}

#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub shift: Shift,
    /// How far apart the ends still are, outliers aside.
    pub error: u64,
    /// The median of the longer of each two durations.
    pub duration: u64,
}

/// The shift that takes `ours` to the clock of `theirs`, unless they are not the same collectives.
/// `guess` is what the wall clocks say.
pub fn fit(theirs: &[Interval], ours: &[Interval], guess: Option<Shift>) -> Option<Fit> {
    fit_with_lag(theirs, ours, lag(theirs, ours, guess)?)
}

/// The same, where it is known how many more collectives `theirs` has before the same one.
pub fn fit_with_lag(theirs: &[Interval], ours: &[Interval], lag: isize) -> Option<Fit> {
    let matched: Vec<_> = pairs(theirs, ours, lag, 2048).collect();
    let points: Vec<_> = matched.iter().map(|(t, o)| (o.end, difference(t.end, o.end))).collect();
    let durations = || matched.iter().map(|(theirs, ours)| theirs.duration().max(ours.duration()));

    let flat = line(&points, 0.0)?;
    let sloped = drift(&points).and_then(|drift| line(&points, drift));
    let (shift, scatter, mut error) = sloped.filter(|it| 2 * it.2 < flat.2).unwrap_or(flat);
    if points.len() < 5 {
        // So few say little of how well they agree. But the ranks were in each at the same time.
        error = error.max(durations().max()?);
    }
    let spacing = quantile(ours.windows(2).take(2048).map(|w| w[1].end.abs_diff(w[0].end)), 0.5);
    let duration = quantile(durations(), 0.5)?;
    let max_scatter = spacing.map_or(MAX_SCATTER, |spacing| MAX_SCATTER.min(spacing / 8));
    (scatter <= max_scatter).then_some(Fit { shift, error, duration })
}

/// How many more collectives `theirs` has before the same one. Recordings need not begin together,
/// but the uneven spacing of the ends shows where they match.
fn lag(theirs: &[Interval], ours: &[Interval], guess: Option<Shift>) -> Option<isize> {
    let surplus = theirs.len().cast_signed() - ours.len().cast_signed();
    let middle = ours.len() / 2;
    let by_clock = guess.map(|guess| {
        nearest(theirs, guess.apply(ours[middle].end)).cast_signed() - middle.cast_signed()
    });
    let enough = theirs.len().min(ours.len()).div_ceil(2).clamp(5, 64);
    let mismatch = |lag: isize| {
        let offsets: Vec<_> =
            pairs(theirs, ours, lag, 64).map(|(t, o)| difference(t.end, o.end)).collect();
        let steps = offsets.windows(2).map(|two| two[1].abs_diff(two[0]));
        let mismatch = quantile(steps, 1.0 / 3.0).filter(|_| offsets.len() >= enough)?;
        Some(mismatch.saturating_add(LEAST_ERROR / 2))
    };
    let likely = by_clock.filter(|_| surplus != 0).unwrap_or(0);
    let Some(expected) = mismatch(likely).or_else(|| mismatch(0).map(|_| u64::MAX)) else {
        return (surplus == 0).then_some(0);
    };
    if expected <= LEAST_ERROR {
        return Some(likely);
    }
    let mut lags: Vec<_> = [0, surplus, by_clock.unwrap_or(0)]
        .iter()
        .flat_map(|centre| centre - LAG_SEARCH..=centre + LAG_SEARCH)
        .collect();
    lags.sort_unstable();
    lags.dedup();
    // In a very regular program all lags fit, and one of them is the best by chance.
    let best = lags.into_iter().filter_map(|lag| Some((mismatch(lag)?, lag))).min();
    Some(best.filter(|(mismatch, _)| *mismatch < expected / 3).map_or(likely, |(_, lag)| lag))
}

/// The index of the collective that ends closest to `time`. There must be one.
pub fn nearest(times: &[Interval], time: Nanos) -> usize {
    let after = times.partition_point(|it| it.end < time).min(times.len() - 1);
    let before = after.saturating_sub(1);
    if times[before].end.abs_diff(time) < times[after].end.abs_diff(time) { before } else { after }
}

/// At most `most` of the pairs that `lag` makes, evenly spread.
fn pairs<'a>(
    theirs: &'a [Interval],
    ours: &'a [Interval],
    lag: isize,
    most: usize,
) -> impl Iterator<Item = (Interval, Interval)> + 'a {
    let theirs = theirs.get(lag.max(0).cast_unsigned()..).unwrap_or_default();
    let ours = ours.get((-lag).max(0).cast_unsigned()..).unwrap_or_default();
    let count = theirs.len().min(ours.len());
    let taken = count.min(most);
    (0..taken).map(move |n| n * count / taken).map(|index| (theirs[index], ours[index]))
}

/// The median slope between each point and the one that is half of them later.
fn drift(points: &[(Nanos, i64)]) -> Option<f64> {
    let later = points.get(points.len() / 2..).filter(|later| later.len() >= 8)?;
    let slope = |(from, to): (&(Nanos, i64), &(Nanos, i64))| {
        to.1.saturating_sub(from.1) as f64 / difference(to.0, from.0).max(1) as f64
    };
    let mut slopes: Vec<_> = points.iter().zip(later).map(slope).collect();
    slopes.sort_by(f64::total_cmp);
    Some(slopes[slopes.len() / 2]).filter(|drift| drift.abs() <= MAX_DRIFT)
}

/// The best shift with this drift, the median distance of the points from it, and its error.
fn line(points: &[(Nanos, i64)], drift: f64) -> Option<(Shift, u64, u64)> {
    let at = if drift == 0.0 { 0 } else { points.first()?.0 };
    let rest = |shift: Shift| {
        points.iter().map(move |(time, offset)| offset.saturating_sub(shift.offset_at(*time)))
    };
    let shift = Shift { offset: quantile(rest(Shift { offset: 0, at, drift }), 0.5)?, at, drift };
    let distances = || rest(shift).map(i64::unsigned_abs);
    let scatter = quantile(distances(), 0.5)?;
    let near = distances().filter(|it| *it <= scatter.max(LEAST_ERROR).saturating_mul(6));
    Some((shift, scatter, quantile(near, 0.95)?.max(LEAST_ERROR)))
}

fn quantile<T: Ord + Copy>(values: impl Iterator<Item = T>, share: f64) -> Option<T> {
    let mut values: Vec<_> = values.collect();
    let index = ((values.len() as f64 * share) as usize).min(values.len().checked_sub(1)?);
    Some(*values.select_nth_unstable(index).1)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const DAY: u64 = 86_400_000_000_000;

    fn ending_at(ends: impl Iterator<Item = u64>) -> Vec<Interval> {
        ends.map(|end| Interval::new(end - 200_000, end)).collect()
    }

    fn spaced(gaps: impl Iterator<Item = u64>) -> Vec<Interval> {
        let mut time = 100 * DAY;
        ending_at(gaps.map(|gap| {
            time += gap;
            time
        }))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn offset_and_drift_are_found_within_the_stated_error(
            steps in vec((1_000_000..400_000_000u64, -8_000..8_000i64, 0..6u8), 60..200),
            offset in -50 * DAY as i64..50 * DAY as i64,
            ppm in prop_oneof![Just(0.0), -200.0..200.0],
            missed in 0..20usize,
        ) {
            let theirs = spaced(steps.iter().map(|step| step.0));
            let skew = Shift { offset, at: theirs[0].end, drift: ppm / 1e6 };
            let ends = theirs.iter().zip(&steps).skip(missed).map(|(time, (_, noise, kind))| {
                let broadcast = if *kind == 0 { 700_000 } else { 0 };
                skew.apply(time.end).saturating_add_signed(*noise) + broadcast
            });
            let found = fit(&theirs, &ending_at(ends), None).unwrap();
            prop_assert!(found.error < 100_000, "{found:?}");
            for time in &theirs[missed..] {
                let wrong = found.shift.apply(skew.apply(time.end)).abs_diff(time.end);
                prop_assert!(wrong <= found.error, "{wrong} with {found:?}");
            }
        }

        #[test]
        fn the_collectives_of_another_job_do_not_fit(
            gaps in vec((1_000_000..9_000_000u64, 1_000_000..9_000_000u64), 60..200),
        ) {
            let (theirs, ours) = (gaps.iter().map(|it| it.0), gaps.iter().map(|it| it.1));
            prop_assert!(fit(&spaced(theirs), &spaced(ours), None).is_none());
        }
    }
}
