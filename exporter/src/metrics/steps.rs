//! The series of a step.

use rocspan_collector::record::{Split, StepTime};

use super::catalogue::Metric;
use super::series::{Key, Series};

/// Counts a step. `key` has its labels.
pub fn count(key: &Key, step: &StepTime, series: &mut Series) {
    let Split { compute_ns, exposed_collective_ns, exposed_copy_ns, unknown_ns, idle_ns } =
        step.split;
    let known = [
        (Metric::StepCompute, compute_ns),
        (Metric::StepCollective, exposed_collective_ns),
        (Metric::StepCopy, exposed_copy_ns),
        (Metric::StepIdle, idle_ns),
    ];
    // Where some of the time is unknown, a zero would claim too much.
    let parts = known.into_iter().filter(|(_, ns)| unknown_ns == 0 || *ns > 0);
    let unknown = (unknown_ns > 0).then_some((Metric::StepUnknown, unknown_ns));
    for (metric, ns) in parts.chain(unknown).chain([(Metric::StepDuration, step.time.duration())]) {
        series.at(Key { metric, ..key.clone() }).add(ns);
    }
}
