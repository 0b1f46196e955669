//! The change in the kernels' time, split into its reasons.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::length::Length;
use super::saved::{Baseline, Entry};
use super::scaled;

/// A time in two runs. The three parts add up to the difference exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TimeChange {
    /// The calls in the baseline.
    pub old_calls: u64,
    /// The calls in the new trace.
    pub new_calls: u64,
    /// Their time in the baseline.
    pub old_ns: u64,
    /// Their time in the new trace.
    pub new_ns: u64,
    /// The part that is due to the length of the run.
    pub from_length_ns: i64,
    /// The part that is due to more or fewer calls than that explains, at the baseline's mean.
    pub from_calls_ns: i64,
    /// The part that is due to longer or shorter calls.
    pub from_duration_ns: i64,
}

/// One kernel's part in the change.
#[derive(Clone, Debug, Serialize)]
pub struct KernelChange {
    /// Its demangled name.
    pub name: String,
    /// Its time. All that of an added or removed kernel is due to calls.
    #[serde(flatten)]
    pub time: TimeChange,
}

/// The time of all kernels in two runs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct KernelTime {
    /// The sums over `kernels`.
    #[serde(flatten)]
    pub all: TimeChange,
    /// Each kernel, with the one that weighs most first.
    pub kernels: Vec<KernelChange>,
}

impl TimeChange {
    /// The change that the length of the run does not explain.
    pub fn unexplained_ns(&self) -> i64 {
        self.from_calls_ns.saturating_add(self.from_duration_ns)
    }

    /// The baseline's time at the new run's length.
    pub fn expected_ns(&self) -> u64 {
        self.old_ns.saturating_add_signed(self.from_length_ns)
    }

    fn new(rows: [Option<&Entry>; 2], length: Length) -> Self {
        let [(old_calls, old_ns), (new_calls, new_ns)] =
            rows.map(|row| row.map_or((0, 0), |it| (it.calls, it.total_ns)));
        let at_old_mean = |calls: f64| scaled(old_ns, calls / old_calls as f64);
        let (expected, at_new_calls) = match (old_calls, new_calls) {
            (0, _) => (old_ns, new_ns),
            (_, 0) => (scaled(old_ns, length.ratio), 0),
            _ => (
                at_old_mean(length.explained(old_calls as f64, new_calls as f64)),
                at_old_mean(new_calls as f64),
            ),
        };
        let more = |from: u64, to: u64| to.wrapping_sub(from).cast_signed();
        Self {
            old_calls,
            new_calls,
            old_ns,
            new_ns,
            from_length_ns: more(old_ns, expected),
            from_calls_ns: more(expected, at_new_calls),
            from_duration_ns: more(at_new_calls, new_ns),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            old_calls: self.old_calls.saturating_add(other.old_calls),
            new_calls: self.new_calls.saturating_add(other.new_calls),
            old_ns: self.old_ns.saturating_add(other.old_ns),
            new_ns: self.new_ns.saturating_add(other.new_ns),
            from_length_ns: self.from_length_ns.saturating_add(other.from_length_ns),
            from_calls_ns: self.from_calls_ns.saturating_add(other.from_calls_ns),
            from_duration_ns: self.from_duration_ns.saturating_add(other.from_duration_ns),
        }
    }
}

impl KernelTime {
    pub(super) fn of(runs: [&Baseline; 2], length: Length) -> Option<Self> {
        let mut by_name = BTreeMap::<&str, [Option<&Entry>; 2]>::new();
        for (side, run) in runs.iter().enumerate() {
            run.kernels.iter().for_each(|it| by_name.entry(&it.name).or_default()[side] = Some(it));
        }
        // A kernel without times did not take none.
        by_name.retain(|_, rows| rows.iter().flatten().all(|it| it.mean_ns.is_some()));
        let mut kernels: Vec<_> = by_name
            .into_iter()
            .map(|(name, rows)| KernelChange {
                name: name.into(),
                time: TimeChange::new(rows, length),
            })
            .collect();
        kernels.sort_by_key(|it| Reverse(it.time.unexplained_ns().unsigned_abs()));
        let all = kernels.iter().fold(TimeChange::default(), |all, it| all.plus(it.time));
        (all.old_calls > 0 && all.new_calls > 0).then_some(Self { all, kernels })
    }
}
