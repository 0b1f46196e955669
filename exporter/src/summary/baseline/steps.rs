//! The usual step of each kind, in two runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::saved::Baseline;
use super::{Threshold, percent_more};
use crate::summary::{OTHER_NAMES, StepFigures, Steps};

/// One process's steps of one kind, in the baseline and in the new trace.
pub type Pair<'a> = [&'a Steps; 2];

/// One process's steps of one kind, in two runs.
#[derive(Clone, Debug, Serialize)]
pub struct StepChange {
    /// The kind: `step N`.
    pub name: String,
    /// The host's name in the new trace.
    pub host: Option<String>,
    /// The process's ID in the new trace.
    pub pid: u32,
    /// The process's rank in its job.
    pub rank: Option<u32>,
    /// How many the baseline has.
    pub old_count: u64,
    /// How many the new trace has.
    pub new_count: u64,
    /// The median of each figure in the baseline.
    pub old_usual: StepFigures,
    /// The same in the new trace.
    pub new_usual: StepFigures,
    /// By how many percent the usual duration grew.
    pub change_percent: Option<f64>,
    /// Its duration or its work counts as a regression.
    pub worse: bool,
}

/// In the order of the ranks. Processes without one are matched in the order of their IDs.
pub fn pairs(runs: [&Baseline; 2]) -> Vec<Pair<'_>> {
    let [old, new] = runs.map(|run| {
        let mut kinds = BTreeMap::<_, Vec<&Steps>>::new();
        for steps in run.steps.iter().flatten().filter(|it| it.count > 0 && it.name != OTHER_NAMES)
        {
            kinds.entry((steps.rank, &steps.name)).or_default().push(steps);
        }
        kinds.values_mut().for_each(|all| all.sort_by_key(|it| (&it.host, it.pid)));
        kinds
    });
    let both = old.iter().filter_map(|(kind, old)| Some(old.iter().zip(new.get(kind)?)));
    both.flatten().map(|(old, new)| [*old, *new]).collect()
}

pub fn compare(pairs: &[Pair<'_>], threshold: Threshold) -> Vec<StepChange> {
    let longest = pairs.iter().filter_map(|[_, new]| new.total.duration_ns).max().unwrap_or(0);
    let changes = pairs.iter().map(|[old, new]| {
        let durations = old.usual.duration_ns.zip(new.usual.duration_ns);
        // Work that is missing from the baseline would look like more work now.
        let work = old.usual.gpu_ns.zip(new.usual.gpu_ns).filter(|_| old.usual.idle_ns.is_some());
        let is_worse = |(old_ns, new_ns): (u64, u64)| {
            let more_ns = (new_ns as f64 - old_ns as f64) * new.count as f64;
            threshold.is_exceeded(old_ns, new_ns) && threshold.matters(more_ns, longest as f64)
        };
        StepChange {
            name: new.name.clone(),
            host: new.host.clone(),
            pid: new.pid,
            rank: new.rank,
            old_count: old.count,
            new_count: new.count,
            old_usual: old.usual,
            new_usual: new.usual,
            change_percent: durations.and_then(|(old, new)| percent_more(old, new)),
            worse: durations.into_iter().chain(work).any(is_worse),
        }
    });
    changes.collect()
}
