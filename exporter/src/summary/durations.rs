//! The distribution of many durations, in little room.

use super::model::Timings;

/// Durations that agree in their leading bits share a bucket. The first bit is always set, so with
/// 8 they differ by less than one part in 128.
pub const FULL_PRECISION: u32 = 8;

#[derive(Clone, Copy, Debug)]
struct Bucket {
    floor: u64,
    count: u64,
    sum: u64,
}

/// The count, sum and extremes are exact. A percentile is the mean of its bucket.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    /// Includes those that have no duration.
    calls: u64,
    extremes: Option<(u64, u64)>,
    /// By their floors.
    buckets: Vec<Bucket>,
}

impl Durations {
    pub fn buckets(&self) -> usize {
        self.buckets.len()
    }

    pub fn add(&mut self, ns: Option<u64>, precision: u32) {
        self.add_alike(1, ns, precision);
    }

    /// Adds `count` durations that are all their mean, and `sum` in all.
    #[inline]
    pub fn add_alike(&mut self, count: u64, sum: Option<u64>, precision: u32) {
        self.calls += count;
        if let Some(sum) = sum {
            let each = if count > 1 { sum / count } else { sum };
            self.widen((each, each));
            self.insert(Bucket { floor: each, count, sum }, precision);
        }
    }

    pub fn merge(&mut self, other: Self, precision: u32) {
        self.calls += other.calls;
        if let Some(extremes) = other.extremes {
            self.widen(extremes);
        }
        other.buckets.into_iter().for_each(|bucket| self.insert(bucket, precision));
    }

    pub fn coarsen(&mut self, precision: u32) {
        let fine = std::mem::take(self);
        self.merge(fine, precision);
    }

    pub fn timings(&self, name: &str) -> Timings {
        let timed: u64 = self.buckets.iter().map(|bucket| bucket.count).sum();
        let total_ns = self.buckets.iter().fold(0u64, |sum, bucket| sum.saturating_add(bucket.sum));
        // By nearest rank: the least duration that at least `percent` in a hundred do not exceed.
        let percentile = |percent: u64| {
            let (rank, mut below) = ((timed * percent).div_ceil(100), 0);
            let bucket = self.buckets.iter().find(|bucket| {
                below += bucket.count;
                below >= rank
            })?;
            Some(bucket.sum / bucket.count)
        };
        Timings {
            name: name.into(),
            calls: self.calls,
            total_ns,
            mean_ns: (timed > 0).then(|| total_ns as f64 / timed as f64),
            min_ns: self.extremes.map(|(least, _)| least),
            p50_ns: percentile(50),
            p90_ns: percentile(90),
            p99_ns: percentile(99),
            max_ns: self.extremes.map(|(_, most)| most),
        }
    }

    fn widen(&mut self, (least, most): (u64, u64)) {
        let (old_least, old_most) = self.extremes.unwrap_or((least, most));
        self.extremes = Some((old_least.min(least), old_most.max(most)));
    }

    fn insert(&mut self, new: Bucket, precision: u32) {
        let dropped = (u64::BITS - new.floor.leading_zeros()).saturating_sub(precision);
        let floor = new.floor >> dropped << dropped;
        match self.buckets.binary_search_by_key(&floor, |bucket| bucket.floor) {
            Ok(at) => {
                let bucket = &mut self.buckets[at];
                bucket.count += new.count;
                bucket.sum = bucket.sum.saturating_add(new.sum);
            }
            Err(at) => self.buckets.insert(at, Bucket { floor, ..new }),
        }
    }
}
