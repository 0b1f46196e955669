//! The mean for each call of every kernel and range, in two traces.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::saved::{Baseline, Entry};
use super::{Comparison, ranges};
use crate::summary::OTHER_NAMES;

/// The row for the kernels together, which shows what a renamed kernel would hide.
const ALL_KERNELS: &str = "(all kernels)";

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// A kernel's duration.
    Kernel,
    /// A range's duration on the host.
    Range,
    /// The duration of the GPU work that a range launched.
    RangeGpu,
}

/// One name in two traces.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// What is compared.
    pub measure: Measure,
    /// The kernel or range.
    pub name: String,
    /// The range's kind, if ranges of two kinds have this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// How often the baseline has it.
    pub old_calls: u64,
    /// How often the new trace has it.
    pub new_calls: u64,
    /// Its mean in the baseline, or 0.
    pub old_mean_ns: f64,
    /// Its mean in the new trace, or 0.
    pub new_mean_ns: f64,
    /// By how many percent the mean grew, if both traces have one.
    pub change_percent: Option<f64>,
}

/// A name, and the kind of range where the name does not tell the rows apart.
pub type Key = (String, Option<String>);
/// Calls and nanoseconds.
pub type Sums = BTreeMap<Key, (u64, f64)>;

impl Entry {
    /// The time of all its calls, even where they overlap.
    pub fn summed_ns(&self) -> f64 {
        self.mean_ns.unwrap_or(0.0) * self.calls as f64
    }
}

fn has_time(_: &Key, (calls, ns): &mut (u64, f64)) -> bool {
    *calls > 0 && *ns > 0.0
}

impl Comparison {
    pub(super) fn add_means(&mut self, runs: [&Baseline; 2]) {
        let row = |it: &Entry| ((it.name.clone(), None), (it.calls, it.summed_ns()));
        self.add(Measure::Kernel, runs.map(|run| run.kernels.iter().map(row).collect()));
        let (host, work) = ranges::sums(runs);
        self.add(Measure::Range, host);
        self.add(Measure::RangeGpu, work);
        let weight = |it: &Change| {
            (it.new_mean_ns - it.old_mean_ns).abs() * it.new_calls.max(it.old_calls) as f64
        };
        let Self { slower, faster, unchanged, added, removed, .. } = self;
        for list in [slower, faster, unchanged, added, removed] {
            list.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        }
    }

    fn add(&mut self, measure: Measure, [mut old, mut new]: [Sums; 2]) {
        old.retain(has_time);
        new.retain(has_time);
        let sum = |sums: &Sums| {
            sums.values().fold((0u64, 0.0), |all, it| (all.0.saturating_add(it.0), all.1 + it.1))
        };
        let (old_all, new_all) = (sum(&old), sum(&new));
        // Ranges nest, so their sum means nothing.
        let whole = match measure {
            Measure::Kernel => old_all.1.max(new_all.1),
            _ => old.values().chain(new.values()).map(|(_, ns)| *ns).fold(0.0, f64::max),
        };
        let is_same_job = old_all.0 == new_all.0 && old_all.0 > 0;
        if measure == Measure::Kernel && is_same_job && !old.keys().eq(new.keys()) {
            old.insert((ALL_KERNELS.into(), None), old_all);
            new.insert((ALL_KERNELS.into(), None), new_all);
        }
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for key in keys.into_iter().filter(|key| key.0 != OTHER_NAMES) {
            let [(old_calls, old_ns), (new_calls, new_ns)] =
                [&old, &new].map(|sums| sums.get(key).copied().unwrap_or_default());
            let old_mean_ns = old_ns / old_calls.max(1) as f64;
            let new_mean_ns = new_ns / new_calls.max(1) as f64;
            let change_percent = (old_calls > 0 && new_calls > 0)
                .then(|| (new_mean_ns - old_mean_ns) * 100.0 / old_mean_ns);
            let matters = old_ns.max(new_ns) * 100.0 >= whole * self.threshold.min_share_percent;
            let list = match change_percent {
                None if old_calls == 0 => &mut self.added,
                None => &mut self.removed,
                Some(by) if matters && by > self.threshold.percent => &mut self.slower,
                Some(by) if matters && by < -self.threshold.percent => &mut self.faster,
                Some(_) => &mut self.unchanged,
            };
            list.push(Change {
                measure,
                name: key.0.clone(),
                kind: key.1.clone(),
                old_calls,
                new_calls,
                old_mean_ns,
                new_mean_ns,
                change_percent,
            });
        }
    }
}
