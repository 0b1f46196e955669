//! How many calls it took two runs to launch their kernels, which graphs make fewer.

use serde::Serialize;

use super::saved::Baseline;
use super::totals::{Total, TotalChange};
use super::{Threshold, scaled, sum};

/// The HIP calls that launched a kernel or a graph.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LaunchCalls {
    /// In the baseline.
    pub old: u64,
    /// In the new trace.
    pub new: u64,
    /// They grew by more than the kernels did, and the run took longer.
    pub worse: bool,
}

impl LaunchCalls {
    pub(super) fn of(
        runs: [&Baseline; 2],
        totals: &[TotalChange],
        threshold: Threshold,
    ) -> Option<Self> {
        let launches = |name: &str| name.contains("Launch") && !name.contains("HostFunc");
        let [old, new] = runs
            .map(|run| sum(run.calls.iter().filter(|it| launches(&it.name)).map(|it| it.calls)));
        let kernels = runs.map(|run| sum(run.kernels.iter().map(|it| it.calls)).max(1) as f64);
        // A graph takes as many calls to capture, however seldom it is launched.
        let expected = scaled(old, (kernels[1] / kernels[0]).max(1.0));
        let delays = totals.iter().any(|it| it.total == Total::Running && it.grew(threshold));
        let worse = delays && threshold.is_exceeded(expected, new);
        (old > 0 && new > 0).then_some(Self { old, new, worse })
    }
}
