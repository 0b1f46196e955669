//! The totals of two runs, summed over their GPUs.

use serde::Serialize;

use super::idle::Idle;
use super::kernel_time::KernelTime;
use super::length::{Length, LengthBasis};
use super::saved::Baseline;
use super::{Threshold, percent_more, scaled, sum};
use crate::summary::IdleCause;

/// A sum over a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Total {
    /// From each GPU's first operation to its last.
    Span,
    /// The idle part of that which a run spends only once.
    StartUp,
    /// The rest of the span.
    Running,
    /// The part of that in which any operation ran.
    Busy,
    /// The part in which none did.
    Idle,
    /// The part of the idle time that has one cause.
    IdleCause,
    /// The sum of the kernels' durations.
    Kernels,
}

impl Total {
    /// What people call it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Span => "first operation to last",
            Self::StartUp => "idle at start-up",
            Self::Running => "running time",
            Self::Busy => "busy time",
            Self::Idle | Self::IdleCause => "idle time",
            Self::Kernels => "kernel time",
        }
    }
}

/// One total in two runs.
#[derive(Clone, Debug, Serialize)]
pub struct TotalChange {
    /// Which.
    pub total: Total,
    /// Which cause, if it is one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<IdleCause>,
    /// In the baseline.
    pub old_ns: u64,
    /// In the baseline, had it been as long a run as the new one.
    pub expected_ns: u64,
    /// In the new trace.
    pub new_ns: u64,
    /// By how many percent that is more than expected.
    pub change_percent: Option<f64>,
    /// It counts as a regression.
    pub worse: bool,
}

impl TotalChange {
    fn new(total: Total, [old_ns, expected_ns, new_ns]: [u64; 3]) -> Self {
        let change_percent = percent_more(expected_ns, new_ns);
        Self { total, cause: None, old_ns, expected_ns, new_ns, change_percent, worse: false }
    }

    fn judged(self, threshold: Threshold, can_tell: bool) -> Self {
        let worse = can_tell
            && self.grew(threshold)
            && threshold.is_exceeded(self.expected_ns, self.new_ns);
        Self { worse, ..self }
    }

    pub(super) fn grew(&self, threshold: Threshold) -> bool {
        threshold.matters(self.more_ns(), self.expected_ns as f64)
    }

    fn more_ns(&self) -> f64 {
        self.new_ns as f64 - self.expected_ns as f64
    }
}

pub fn compare(
    runs: [&Baseline; 2],
    length: Length,
    kernels: Option<&KernelTime>,
    threshold: Threshold,
) -> Vec<TotalChange> {
    let [old, new] = runs;
    let is_even = length.basis != LengthBasis::MixedSteps;
    // Work that is missing from the baseline would look like more work now.
    let can_tell_work = is_even && !old.is_incomplete();
    // The same job on more GPUs has more time to be idle in.
    let can_tell_span = is_even && old.gpus.len() == new.gpus.len();
    let kernels = kernels.map(|it| [it.all.old_ns, it.all.expected_ns(), it.all.new_ns]);
    let span = runs.map(|run| sum(run.gpus.iter().map(|gpu| gpu.span_ns)));

    let mut totals = Vec::new();
    if let [Some(old_busy), Some(new_busy)] = runs.map(Baseline::busy_ns) {
        let busy = [old_busy, scaled(old_busy, growth_of_work(runs, length, kernels)), new_busy];
        let all_idle = [span[0].saturating_sub(old_busy), span[1].saturating_sub(new_busy)];
        let parts = Idle::of(runs, all_idle, length);
        let causes = [&parts.by_cause[0], &parts.expected, &parts.by_cause[1]];
        let idle = causes.map(|it| sum(it.values().copied()));
        let start_up = [0, 0, 1].map(|side| parts.start_up_ns[side]);
        let plus = |a: [u64; 3], b: [u64; 3]| [0, 1, 2].map(|it| a[it].saturating_add(b[it]));

        let whole = TotalChange::new(Total::Span, plus(start_up, plus(busy, idle)));
        let running =
            TotalChange::new(Total::Running, plus(busy, idle)).judged(threshold, can_tell_span);
        let idle = TotalChange::new(Total::Idle, idle);
        // A GPU whose kernels got faster waits longer for the same host, which is no regression.
        let delays = running.grew(threshold)
            && threshold.matters(idle.more_ns(), running.expected_ns as f64);
        totals.extend([
            whole,
            TotalChange::new(Total::StartUp, start_up),
            running,
            TotalChange::new(Total::Busy, busy).judged(threshold, can_tell_work),
            idle.judged(threshold, can_tell_span && delays && !new.is_incomplete()),
        ]);
        for cause in IdleCause::ALL.into_iter().filter(|_| parts.has_causes) {
            let ns = causes.map(|it| it.get(&cause).copied().unwrap_or(0));
            let change =
                TotalChange { cause: Some(cause), ..TotalChange::new(Total::IdleCause, ns) };
            totals.extend((ns != [0; 3]).then_some(change));
        }
    } else if !old.gpus.is_empty() && !new.gpus.is_empty() {
        let span = [span[0], scaled(span[0], length.ratio), span[1]];
        totals.push(TotalChange::new(Total::Span, span));
    }
    let kernels = kernels.map(|ns| TotalChange::new(Total::Kernels, ns));
    totals.extend(kernels.map(|it| it.judged(threshold, can_tell_work)));
    totals
}

/// By what factor the length makes kernels and copies grow, where some belong to start-up.
fn growth_of_work([old, new]: [&Baseline; 2], length: Length, kernels: Option<[u64; 3]>) -> f64 {
    let [mut was, mut expected, _] = kernels.unwrap_or_default().map(|ns| ns as f64);
    for copies in &old.copies {
        let now = new.copies.iter().find(|it| it.name == copies.name).map_or(0, |it| it.total_ns);
        was += copies.total_ns as f64;
        expected += length.explained(copies.total_ns as f64, now as f64);
    }
    if was > 0.0 { expected / was } else { length.ratio }
}
