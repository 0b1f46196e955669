//! Durations in buckets.

use opentelemetry::{SpanId, TraceId};

use super::catalogue::Unit;

/// The upper bounds of the explicit buckets, in nanoseconds.
pub const BOUNDS: [u64; 13] = [
    10_000,
    30_000,
    100_000,
    300_000,
    1_000_000,
    3_000_000,
    10_000_000,
    30_000_000,
    100_000_000,
    300_000_000,
    1_000_000_000,
    3_000_000_000,
    10_000_000_000,
];

/// OpenTelemetry's scale and Prometheus's schema: each doubling has 2³ buckets.
pub const SCALE: i32 = 3;

/// Where the buckets of histograms end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Buckets {
    /// Each is 9% above the one before. In Prometheus, such a histogram is one series.
    #[default]
    Exponential,
    /// At 10 µs, 30 µs, 100 µs and so on up to 10 s, for stores that have no exponential histograms.
    Explicit,
}

#[derive(Clone, Copy)]
pub struct Exemplar {
    pub value: u64,
    pub unix_ns: u64,
    pub trace: TraceId,
    pub span: SpanId,
    pub is_pushed: bool,
}

/// How many values each bucket has, from the lowest to the highest that has any.
#[derive(Clone, Default)]
pub struct Counts {
    /// The zeros, for which there is no exponential bucket.
    pub zeros: u64,
    /// The index of the first bucket.
    pub first: i32,
    pub buckets: Vec<u64>,
}

impl Counts {
    #[inline]
    fn add(&mut self, index: i32) {
        match self.buckets.get_mut((index - self.first) as usize) {
            Some(count) => *count += 1,
            None => self.widen(index),
        }
    }

    #[cold]
    fn widen(&mut self, index: i32) {
        let others = if self.buckets.is_empty() { index..index } else { self.indexes() };
        let all = others.start.min(index)..others.end.max(index + 1);
        let buckets = all.clone().map(|it| self.get(it) + u64::from(it == index)).collect();
        (self.first, self.buckets) = (all.start, buckets);
    }

    fn indexes(&self) -> std::ops::Range<i32> {
        self.first..self.first + self.buckets.len() as i32
    }

    pub fn get(&self, index: i32) -> u64 {
        self.buckets.get((index - self.first) as usize).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.zeros + self.buckets.iter().sum::<u64>()
    }

    /// What was added to `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let buckets = self.indexes().map(|index| self.get(index) - earlier.get(index)).collect();
        Self { zeros: self.zeros - earlier.zeros, first: self.first, buckets }
    }

    /// Those of all explicit buckets, the last of which has no bound.
    pub fn explicit(&self) -> impl Iterator<Item = u64> {
        (0..=BOUNDS.len() as i32).map(|index| self.get(index))
    }
}

pub struct Histogram {
    pub buckets: Buckets,
    pub counts: Counts,
    /// The latest for each explicit bucket that has one, the oldest first.
    pub exemplars: Vec<Exemplar>,
}

impl Histogram {
    pub fn new(buckets: Buckets) -> Self {
        Self { buckets, counts: Counts::default(), exemplars: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, nanos: u64) {
        match self.buckets {
            Buckets::Explicit => self.counts.add(explicit_index(nanos) as i32),
            Buckets::Exponential if nanos == 0 => self.counts.zeros += 1,
            Buckets::Exponential => self.counts.add(exponential_index(Unit::Seconds.real(nanos))),
        }
    }

    pub fn add_exemplar(&mut self, new: Exemplar) {
        self.exemplars.retain(|old| explicit_index(old.value) != explicit_index(new.value));
        self.exemplars.insert(self.exemplars.partition_point(|it| it.unix_ns <= new.unix_ns), new);
    }

    pub fn exemplar_of(&self, bucket: usize) -> Option<&Exemplar> {
        self.exemplars.iter().find(|it| explicit_index(it.value) == bucket)
    }
}

fn explicit_index(nanos: u64) -> usize {
    BOUNDS.partition_point(|bound| *bound < nanos)
}

/// As Prometheus counts: the bucket `i` ends at `2^(i/8)` seconds, and holds that bound.
#[inline]
fn exponential_index(seconds: f64) -> i32 {
    (seconds.log2() * f64::from(1 << SCALE)).ceil() as i32
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(128))]

        #[test]
        fn each_value_is_within_a_tenth_of_its_buckets_bound(
            values in vec((any::<u64>(), 0..64u32).prop_map(|(it, by)| (it >> by).max(1)), 1..40),
        ) {
            let mut histogram = Histogram::new(Buckets::Exponential);
            values.iter().for_each(|value| histogram.add(*value));
            let counts = &histogram.counts;
            let each = counts.indexes().flat_map(|it| vec![it; counts.get(it) as usize]);
            let mut sorted = values.clone();
            sorted.sort_unstable();
            prop_assert_eq!(counts.total(), values.len() as u64);
            for (index, value) in each.zip(sorted) {
                let ratio = (f64::from(index) / 8.0).exp2() * 1e9 / value as f64;
                prop_assert!((0.999_999..1.091).contains(&ratio), "{value} is in {index}");
            }
        }
    }
}
