//! One process's steps by kind, and how the slowest differ from the others.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use rocspan_collector::record::{
    Candidate, GpuTotals, Links, Operation, Process, RangeSummary, RecordId, Text, Undecided, Work,
};

use super::durations::{Durations, FULL_PRECISION};
use super::model::{KernelExcess, OTHER_NAMES, SlowStep, StepFigures, Steps};
use crate::kernel_name::KernelName;

/// How many of a kind's slowest steps are listed, and how many kernels for each.
const SLOWEST: usize = 5;
const KERNELS: usize = 3;
/// Further kinds share a row.
const MAX_KINDS: usize = 1024;
const MAX_UNSURE: usize = 1 << 16;
/// Further kernels of a step, or of a kind, are not compared.
const MAX_KERNELS: usize = 4096;

/// Calls and nanoseconds by name.
#[derive(Default)]
struct Kernels(HashMap<Text, (u64, u64)>);

impl Kernels {
    fn add(&mut self, name: &Text, more: (u64, u64)) {
        if self.0.len() < MAX_KERNELS || self.0.contains_key(name) {
            let (calls, ns) = self.0.entry(name.clone()).or_default();
            (*calls, *ns) = (*calls + more.0, ns.saturating_add(more.1));
        }
    }
}

struct Step {
    name: Text,
    start: u64,
    figures: StepFigures,
    kernels: Kernels,
}

#[derive(Default)]
struct Kind {
    count: u64,
    figures: [Durations; 7],
    kernels: Kernels,
    slowest: Vec<Step>,
}

#[derive(Default)]
pub struct StepTable {
    /// The kernels of the candidates that are not yet summed up.
    open: HashMap<RecordId, Kernels>,
    undecided: Undecided<Step>,
    /// The steps that launched nothing before any kernel had shown that work is traced.
    unsure: Vec<(Arc<Candidate>, Step)>,
    kinds: HashMap<Text, Kind>,
}

impl StepTable {
    pub fn work(&mut self, work: &Work, links: &Links) {
        let (Some(innermost), Operation::Kernel(kernel)) =
            (links.owners.candidate(), &work.operation)
        else {
            return;
        };
        for candidate in innermost.outwards().filter(|it| it.is_step() != Some(false)) {
            let ns = work.time.usable_duration().unwrap_or(0);
            self.open.entry(candidate.id).or_default().add(&kernel.name, (1, ns));
        }
    }

    pub fn range(&mut self, range: &RangeSummary) {
        let Some(candidate) = &range.owner.candidate else { return };
        let kernels = self.open.remove(&candidate.id).unwrap_or_default();
        let Some(time) = &range.step else { return };
        let (split, known) = (time.split, |ns| range.is_known.then_some(ns));
        let figures = StepFigures {
            duration_ns: Some(time.time.duration()),
            gpu_ns: known(range.totals.ns()),
            compute_ns: known(split.compute_ns),
            exposed_collective_ns: known(split.exposed_collective_ns),
            exposed_copy_ns: known(split.exposed_copy_ns),
            idle_ns: known(split.idle_ns).filter(|_| split.unknown_ns == 0),
            unknown_ns: Some(split.unknown_ns),
        };
        let step = Step { name: candidate.name.clone(), start: range.time.start, figures, kernels };
        let is_empty = range.totals == GpuTotals::default() && !time.is_partial;
        if !range.is_known && is_empty && self.unsure.len() < MAX_UNSURE {
            return self.unsure.push((candidate.clone(), step));
        }
        self.undecided.push(candidate, step, count(&mut self.kinds));
    }

    /// The kind that took longest comes first. `is_known` says that work was tied to ranges.
    pub fn rows(mut self, process: &Process, is_known: bool) -> Vec<Steps> {
        for (candidate, mut step) in self.unsure {
            if is_known {
                let (duration_ns, idle_ns) = (step.figures.duration_ns, step.figures.duration_ns);
                step.figures = StepFigures { duration_ns, idle_ns, ..[Some(0); 7].into() };
            }
            self.undecided.push(&candidate, step, count(&mut self.kinds));
        }
        self.undecided.release(count(&mut self.kinds));
        let rows = self.kinds.into_iter().map(|(name, kind)| {
            let timings = kind.figures.each_ref().map(|it| it.timings(""));
            let usual = StepFigures::from(timings.each_ref().map(|it| it.p50_ns));
            Steps {
                name: name.to_string(),
                host: process.node().map(Into::into),
                pid: process.pid,
                rank: process.job.rank,
                count: kind.count,
                total: timings.map(|it| it.mean_ns.map(|_| it.total_ns)).into(),
                usual,
                slowest: kind
                    .slowest
                    .iter()
                    .map(|step| kind.explain(step, usual, process))
                    .collect(),
            }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_cached_key(|row| (Reverse(row.total.duration_ns), row.name.clone()));
        rows
    }
}

fn count(kinds: &mut HashMap<Text, Kind>) -> impl FnMut(Step, &Candidate, Option<&Candidate>) {
    |step, own, found| {
        if own.is(found) {
            let has_row = kinds.len() < MAX_KINDS || kinds.contains_key(&own.family);
            let name = if has_row { own.family.clone() } else { OTHER_NAMES.into() };
            kinds.entry(name).or_default().add(step);
        }
    }
}

impl Kind {
    fn add(&mut self, step: Step) {
        self.count += 1;
        for (all, ns) in self.figures.iter_mut().zip(step.figures.each()) {
            all.add(ns, FULL_PRECISION);
        }
        step.kernels.0.iter().for_each(|(name, sums)| self.kernels.add(name, *sums));
        let order = |step: &Step| (Reverse(step.figures.duration_ns), step.start);
        self.slowest.insert(self.slowest.partition_point(|it| order(it) <= order(&step)), step);
        self.slowest.truncate(SLOWEST);
    }

    fn explain(&self, step: &Step, usual: StepFigures, process: &Process) -> SlowStep {
        let others = self.count - 1;
        let kernels = step.kernels.0.iter().filter_map(|(name, &(calls, total_ns))| {
            let (all_calls, all_ns) = self.kernels.0.get(name)?;
            let usual_ns = all_ns.saturating_sub(total_ns).checked_div(others)?;
            let usual_calls = (all_calls - calls) as f64 / others as f64;
            (total_ns > usual_ns).then_some((name, calls, total_ns, usual_calls, usual_ns))
        });
        let mut kernels: Vec<_> = kernels.collect();
        kernels.sort_by_key(|(name, _, total_ns, _, usual_ns)| {
            (Reverse(total_ns - usual_ns), name.as_str())
        });
        let kernels = kernels.into_iter().take(KERNELS).map(
            |(name, calls, total_ns, usual_calls, usual_ns)| KernelExcess {
                name: KernelName::new(name).full.to_string(),
                calls,
                total_ns,
                usual_calls,
                usual_ns,
            },
        );
        let (own, usual) = (step.figures.each(), usual.each());
        let over = std::array::from_fn(|index| own[index]?.checked_signed_diff(usual[index]?));
        SlowStep {
            name: step.name.to_string(),
            start_ns: step.start,
            offset_ns: step.start.saturating_sub(process.start),
            figures: step.figures,
            over_usual: over.into(),
            kernels: kernels.collect(),
        }
    }
}
