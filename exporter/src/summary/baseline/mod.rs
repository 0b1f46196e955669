//! What got slower or faster since another trace, and why.

mod idle;
mod kernel_time;
mod launches;
mod length;
mod means;
mod ranges;
mod saved;
mod steps;
mod totals;

pub use kernel_time::{KernelChange, KernelTime, TimeChange};
pub use launches::LaunchCalls;
pub use length::{Length, LengthBasis};
pub use means::{Change, Measure};
pub use saved::{Baseline, FilterMismatch};
use serde::Serialize;
pub use steps::StepChange;
pub use totals::{Total, TotalChange};

use super::model::Summary;

/// When a change counts as one.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Threshold {
    /// By how many percent a time must differ.
    pub percent: f64,
    /// How many percent of all kernels' time, or of the longest range's, a name must take, and how
    /// many percent of the whole a total must grow by.
    pub min_share_percent: f64,
}

impl Threshold {
    /// Whether `more_ns` is too much of `whole_ns` to be noise.
    fn matters(self, more_ns: f64, whole_ns: f64) -> bool {
        more_ns > 0.0 && more_ns * 100.0 >= whole_ns * self.min_share_percent
    }

    fn is_exceeded(self, old: u64, new: u64) -> bool {
        (new as f64 - old as f64) * 100.0 > old as f64 * self.percent
    }
}

/// Two traces side by side. Each list of names has the change that weighs most first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    /// What counted as a change.
    pub threshold: Threshold,
    /// How much longer a run the new trace was taken to be.
    pub length: Length,
    /// The totals that are known of both traces.
    pub totals: Vec<TotalChange>,
    /// Why the kernels' time changed, if it is known of both.
    pub kernel_time: Option<KernelTime>,
    /// The calls that launched kernels and graphs, if both have any.
    pub launch_calls: Option<LaunchCalls>,
    /// The kinds of step that both have, once for each process.
    pub steps: Vec<StepChange>,
    /// What takes longer for each call by more than the threshold.
    pub slower: Vec<Change>,
    /// What takes less time for each call by more than the threshold.
    pub faster: Vec<Change>,
    /// What both traces have, and is neither.
    pub unchanged: Vec<Change>,
    /// What only the new trace has.
    pub added: Vec<Change>,
    /// What only the baseline has.
    pub removed: Vec<Change>,
}

impl Comparison {
    /// Compares two runs, which may differ in length.
    pub fn new(old: &Baseline, new: &Summary, threshold: Threshold) -> Self {
        let runs = [old, &Baseline::from(new)];
        let pairs = steps::pairs(runs);
        let length = Length::of(runs, &pairs);
        let kernel_time = KernelTime::of(runs, length);
        let totals = totals::compare(runs, length, kernel_time.as_ref(), threshold);
        let mut all = Self {
            threshold,
            length,
            launch_calls: LaunchCalls::of(runs, &totals, threshold),
            totals,
            kernel_time,
            steps: steps::compare(&pairs, threshold),
            ..Self::default()
        };
        all.add_means(runs);
        all
    }

    /// How many measures both traces have.
    pub fn compared(&self) -> usize {
        self.slower.len() + self.faster.len() + self.unchanged.len()
    }

    /// What got worse by more than the threshold, in words.
    pub fn regressions(&self) -> Vec<String> {
        let totals = self.totals.iter().filter(|it| it.worse).map(|it| it.total.label().into());
        let some_of = |some, all, what| (some > 0).then(|| format!("{some} of {all} {what}"));
        let steps = self.steps.iter().filter(|it| it.worse).count();
        totals
            .chain(self.launch_calls.filter(|it| it.worse).map(|_| "launch calls".into()))
            .chain(some_of(steps, self.steps.len(), "kinds of step"))
            .chain(some_of(self.slower.len(), self.compared(), "kernels and ranges"))
            .collect()
    }
}

fn percent_more(old_ns: u64, new_ns: u64) -> Option<f64> {
    (old_ns > 0).then(|| (new_ns as f64 - old_ns as f64) * 100.0 / old_ns as f64)
}

fn sum(each: impl Iterator<Item = u64>) -> u64 {
    each.fold(0, u64::saturating_add)
}

fn scaled(ns: u64, factor: f64) -> u64 {
    (ns as f64 * factor).round() as u64
}
