//! The count, the extremes and the spread of some durations.

use serde_json::{Value, json};

#[derive(Default)]
pub struct Tally {
    pub count: u64,
    pub sum: u64,
    pub min: u64,
    pub max: u64,
    /// The sum of the squared distances from the mean. A sum of squares, as
    /// rocprofv3 keeps it, overflows with one duration of five seconds.
    spread: f64,
}

impl Tally {
    /// So many durations that are all their mean.
    pub fn of(count: u64, sum: u64) -> Self {
        let each = sum / count.max(1);
        Self { count, sum, min: each, max: each, spread: 0.0 }
    }

    pub fn join(&mut self, other: &Self) {
        let (apart, count) = (other.mean() - self.mean(), self.count + other.count);
        let weight = self.count as f64 * other.count as f64 / count.max(1) as f64;
        self.spread += other.spread + apart * apart * weight;
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.max = self.max.max(other.max);
        (self.count, self.sum) = (count, self.sum.saturating_add(other.sum));
    }

    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.count.max(1) as f64
    }

    /// That of a sample.
    pub fn deviation(&self) -> f64 {
        self.variance().sqrt()
    }

    fn variance(&self) -> f64 {
        self.spread / (self.count.max(2) - 1) as f64
    }

    pub fn to_json(&self) -> Value {
        json!({
            "count": self.count, "sum": self.sum, "min": self.min, "max": self.max,
            "sqr": (self.spread + self.mean() * self.sum as f64).round(),
            "mean": self.mean(), "stddev": self.deviation(), "variance": self.variance(),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn long_durations_keep_their_spread() {
        let mut tally = super::Tally::default();
        [2, 4, 6]
            .into_iter()
            .for_each(|more| tally.join(&super::Tally::of(1, 60_000_000_000 + more)));
        assert_eq!((tally.min, tally.mean()), (60_000_000_002, 60_000_000_004.0));
        assert_eq!(tally.deviation(), 2.0);
    }
}
