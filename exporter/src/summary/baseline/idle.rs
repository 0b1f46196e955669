//! The idle time of two runs, apart from what each spends only once.

use std::collections::BTreeMap;

use super::length::Length;
use super::saved::{Baseline, Gap};
use super::{scaled, sum};
use crate::summary::IdleCause;

/// A gap is long if it is more than so many times the median of those that a summary lists.
const LONG: u64 = 4;
/// Lengths must differ by this factor for the counts of long gaps to tell which do not recur.
const TELLING_RATIO: f64 = 1.25;
/// Otherwise those are start-up that are among this fraction of the gaps: the earliest tenth.
const EARLY: usize = 10;

type ByCause = BTreeMap<IdleCause, u64>;

/// Each pair has the baseline's first. Causes are all `Unknown` unless both runs have them.
pub struct Idle {
    pub has_causes: bool,
    pub start_up_ns: [u64; 2],
    /// Without start-up.
    pub by_cause: [ByCause; 2],
    /// The baseline's, at the new run's length.
    pub expected: ByCause,
}

impl Idle {
    /// `idle_ns` is all the idle time of each run.
    pub fn of(runs: [&Baseline; 2], idle_ns: [u64; 2], length: Length) -> Self {
        let ratio = length.ratio;
        let (has_causes, mut by_cause) = match runs.map(causes) {
            [Some(old), Some(new)] => (true, [old, new]),
            _ => (false, idle_ns.map(|ns| [(IdleCause::Unknown, ns)].into())),
        };
        let gaps = runs.map(|run| gaps(run, has_causes));
        let once = start_up_gaps(&gaps, ratio);
        for (causes, gaps) in by_cause.iter_mut().zip(&once) {
            causes.remove(&IdleCause::CodeLoading);
            for gap in gaps {
                take(causes, gap);
            }
        }
        let mut expected: ByCause =
            by_cause[0].iter().map(|(cause, ns)| (*cause, scaled(*ns, ratio))).collect();
        let slack_ns = if ratio > 1.0 {
            // Ten iterations have nine gaps between them, and twenty have more than twice nine.
            let is_once = |gap: &Gap| once[0].iter().any(|it| std::ptr::eq(*it, gap));
            let recurring = gaps[0].iter().filter(|gap| !is_once(gap)).map(|gap| gap.duration_ns);
            scaled(recurring.max().unwrap_or(0), (ratio - 1.0) * runs[0].gpus.len() as f64)
        } else {
            // The operations of start-up have gaps between them too, which do not shrink.
            let [was, scaled_down] = [&by_cause[0], &expected].map(total);
            scaled(median(&gaps[0]), unscaled_operations(runs, length))
                .min(was.saturating_sub(scaled_down))
        };
        allow(&mut expected, &by_cause[1], slack_ns);
        let start_up_ns = [0, 1].map(|side| idle_ns[side].saturating_sub(total(&by_cause[side])));
        Self { has_causes, start_up_ns, by_cause, expected }
    }
}

fn total(causes: &ByCause) -> u64 {
    sum(causes.values().copied())
}

fn median(gaps: &[Gap]) -> u64 {
    let mut each: Vec<_> = gaps.iter().map(|gap| gap.duration_ns).collect();
    each.sort_unstable();
    each.get(each.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}

/// How many more kernels and copies a shorter run has than its length gives it, as start-up.
fn unscaled_operations([old, new]: [&Baseline; 2], length: Length) -> f64 {
    let now = new.kernels.iter().chain(&new.copies).map(|it| (&it.name, it.calls as f64));
    let now: BTreeMap<_, _> = now.collect();
    let each = old.kernels.iter().chain(&old.copies).filter_map(|it| {
        let calls = it.calls as f64;
        Some(length.explained(calls, *now.get(&it.name)?) - calls * length.ratio)
    });
    each.sum()
}

/// Raises what is expected towards what was found, by `slack_ns` at most.
fn allow(expected: &mut ByCause, found: &ByCause, slack_ns: u64) {
    let mut left = slack_ns.min(total(found).saturating_sub(total(expected)));
    for (cause, found_ns) in found {
        let ns = expected.entry(*cause).or_default();
        let more = found_ns.saturating_sub(*ns).min(left);
        (*ns, left) = (*ns + more, left - more);
    }
}

fn causes(run: &Baseline) -> Option<ByCause> {
    let mut all = ByCause::new();
    for gpu in &run.gpus {
        for (cause, ns) in gpu.idle_by_cause.as_ref()? {
            let sum = all.entry(*cause).or_default();
            *sum = sum.saturating_add(*ns);
        }
    }
    Some(all)
}

/// In the order of time, and without those that are known to be spent loading code.
fn gaps(run: &Baseline, has_causes: bool) -> Vec<Gap> {
    let cause = |gap: &Gap| if has_causes { gap.cause } else { IdleCause::Unknown };
    let gaps = run.idle_gaps.iter().map(|gap| Gap { cause: cause(gap), ..*gap });
    let mut gaps: Vec<_> = gaps.filter(|gap| gap.cause != IdleCause::CodeLoading).collect();
    gaps.sort_by_key(|gap| gap.offset_ns);
    gaps
}

/// The first long gaps, as many in one run as in the other: a gap that only one has is a change.
fn start_up_gaps(gaps: &[Vec<Gap>; 2], ratio: f64) -> [Vec<&Gap>; 2] {
    let bar = median(&gaps[0]).max(median(&gaps[1])).saturating_mul(LONG);
    let is_telling = ratio.max(ratio.recip()) >= TELLING_RATIO;
    let long = gaps.each_ref().map(|gaps| {
        let among = if is_telling { gaps.len() } else { gaps.len().div_ceil(EARLY) };
        Vec::from_iter(gaps[..among].iter().filter(|gap| gap.duration_ns > bar))
    });
    let [old, new] = long.each_ref().map(|gaps| gaps.len() as f64);
    // This solves `new - once = ratio * (old - once)`, where the last iteration has no gap after it.
    let unscaled = (ratio * old - new) / (ratio - 1.0) + 1.0;
    let once = if is_telling { unscaled.max(outstanding(gaps) as f64) } else { old };
    let once = once.min(old).min(new).round() as usize;
    long.map(|gaps| gaps[..once].to_vec())
}

/// The most gaps that are long, in both runs, beside the next longest.
fn outstanding(gaps: &[Vec<Gap>; 2]) -> usize {
    let [old, new] = gaps.each_ref().map(|gaps| {
        let mut each: Vec<_> = gaps.iter().map(|gap| gap.duration_ns).collect();
        each.sort_unstable_by(|a, b| b.cmp(a));
        Vec::from_iter(each.windows(2).map(|pair| pair[0] > pair[1].saturating_mul(LONG)))
    });
    old.iter().zip(&new).rposition(|(old, new)| *old && *new).map_or(0, |last| last + 1)
}

/// A gap's cause is that of most of it, so the rest comes from the others.
fn take(causes: &mut ByCause, gap: &Gap) {
    let mut left = gap.duration_ns;
    for cause in [gap.cause].into_iter().chain(IdleCause::ALL) {
        if let Some(ns) = causes.get_mut(&cause) {
            let taken = left.min(*ns);
            (*ns, left) = (*ns - taken, left - taken);
        }
    }
}
