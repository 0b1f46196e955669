//! How many times as long one run is as another.

use std::collections::BTreeMap;

use serde::Serialize;

use super::saved::{Baseline, Entry};
use super::steps::Pair;
use crate::summary::Steps;

/// Counts scale together if their growth is the same within this share of it.
const TOLERANCE: f64 = 0.15;
/// The kernels that scale together must have more than this share of the calls, and of the time.
const QUORUM: f64 = 0.8;
/// A kernel that runs no more often than this on each GPU says nothing about a run's length.
const FEW: u64 = 2;

/// What a length was found from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LengthBasis {
    /// The counts of the steps.
    Steps,
    /// The counts of steps whose kinds grew differently, so that only steps can be judged.
    MixedSteps,
    /// The counts of the kernels, which scale together.
    Kernels,
    /// Nothing: the runs are taken to do the same job.
    #[default]
    Assumed,
}

/// The new run's length, in iterations of its work, over the baseline's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Length {
    /// 2 for a run of twice the iterations.
    pub ratio: f64,
    /// What tells so.
    pub basis: LengthBasis,
}

impl Default for Length {
    fn default() -> Self {
        Self { ratio: 1.0, basis: LengthBasis::Assumed }
    }
}

impl Length {
    pub(super) fn of(runs: [&Baseline; 2], steps: &[Pair<'_>]) -> Self {
        Self::of_steps(runs, steps).or_else(|| Self::of_kernels(runs)).unwrap_or_default()
    }

    /// As much of the way from `old` to `new` as the length explains. What belongs to start-up
    /// does not grow with a run, so that is anything from none to all of the ratio.
    pub(super) fn explained(self, old: f64, new: f64) -> f64 {
        let scaled = old * self.ratio;
        new.max(old.min(scaled)).min(old.max(scaled))
    }

    fn of_steps(runs: [&Baseline; 2], pairs: &[Pair<'_>]) -> Option<Self> {
        // Over all processes, since one run may have more of them.
        let kinds = runs.map(|run| {
            let mut counts = BTreeMap::<&str, f64>::new();
            for Steps { name, count, .. } in run.steps.iter().flatten() {
                *counts.entry(name).or_default() += *count as f64;
            }
            counts
        });
        let ratio_of = |[old, _]: &Pair<'_>| kinds[1][&*old.name] / kinds[0][&*old.name];
        let ratio = ratio_of(pairs.iter().max_by_key(|[old, _]| old.total.duration_ns)?);
        let is_even = pairs.iter().all(|pair| agree(ratio_of(pair), ratio));
        let basis = if is_even { LengthBasis::Steps } else { LengthBasis::MixedSteps };
        Some(Self { ratio, basis })
    }

    fn of_kernels([old, new]: [&Baseline; 2]) -> Option<Self> {
        let few = FEW * old.gpus.len().max(1) as u64;
        let now: BTreeMap<_, _> = new.kernels.iter().map(|it| (&it.name, it.calls)).collect();
        let vote = |it: &Entry| {
            let new_calls = *now.get(&it.name)?;
            // The shorter run gives the weight, or a kernel would gain votes by its own rise.
            let calls = it.calls.min(new_calls) as f64;
            (calls > 0.0 && it.calls.max(new_calls) > few).then(|| Vote {
                ratio: new_calls as f64 / it.calls as f64,
                calls,
                ns: calls * it.mean_ns.unwrap_or(0.0),
                old_calls: it.calls as f64,
            })
        };
        let mut votes: Vec<_> = old.kernels.iter().filter_map(vote).collect();
        votes.sort_by(|a, b| a.ratio.total_cmp(&b.ratio));
        let mut to_middle = votes.iter().map(|it| it.calls).sum::<f64>() / 2.0;
        let middle = votes.iter().find(|it| {
            to_middle -= it.calls;
            to_middle <= 0.0
        });
        let ratio = middle?.ratio;
        let agreeing = |weight: fn(&Vote) -> f64| {
            votes.iter().filter(|it| agree(it.ratio, ratio)).map(weight).sum::<f64>()
        };
        let has_quorum = |weight: fn(&Vote) -> f64| {
            let all = votes.iter().map(weight).sum::<f64>();
            all == 0.0 || agreeing(weight) > QUORUM * all
        };
        // A few kernels that survived a rewrite may have taken over the work of the others.
        let all_calls = old.kernels.iter().map(|it| it.calls as f64).sum::<f64>();
        let is_most = agreeing(|it| it.old_calls) > all_calls / 2.0;
        (is_most && has_quorum(|it| it.calls) && has_quorum(|it| it.ns))
            .then_some(Self { ratio, basis: LengthBasis::Kernels })
    }
}

/// What a kernel that both runs have says of their lengths, and with what weight.
struct Vote {
    ratio: f64,
    calls: f64,
    ns: f64,
    old_calls: f64,
}

/// The answer is the same whichever run is the baseline.
fn agree(ratio: f64, usual: f64) -> bool {
    let [ratio, usual] = [ratio, usual].map(|it| if usual < 1.0 { it.recip() } else { it });
    (ratio - usual).abs() <= TOLERANCE * (usual - 1.0)
}
