//! The labels that tell whose a series is.

use rocspan_collector::identity;
use rocspan_collector::record::{Fields, JobIdentity, Process, Text};

use super::names::shortened;
use super::owners::USER;

/// This machine's `hostname`.
pub fn of_this_node() -> Fields {
    let name = identity::own().node.map(|it| it.to_string()).or_else(identity::host_name);
    name.map(|name| ("hostname", name)).into_iter().collect()
}

/// What a process says of itself. Where the `node` is known, the process cannot name another.
///
/// But for `uid` and `rank`, device-metrics-exporter has the same labels, so that queries can join.
pub fn of_process(process: &Process, node: Option<&Fields>) -> Fields {
    let JobIdentity { job_id, namespace, pod, rank, .. } = &process.job;
    let rank = rank.map(|rank| rank.to_string());
    let labels = [
        ("hostname", node.map_or(process.node(), |node| node.get("hostname"))),
        (USER, process.properties.get(Process::USER)),
        ("job_id", job_id.as_deref()),
        ("namespace", namespace.as_deref()),
        ("pod", pod.as_deref()),
        ("rank", rank.as_deref()),
    ];
    // To a store, an empty label is none.
    let fit = |value: &str| (!value.is_empty()).then(|| shortened(&Text::from(value)));
    labels.into_iter().filter_map(|(label, value)| Some((label, fit(value?)?))).collect()
}

/// Whether they say which job it is.
pub fn name_a_job(labels: &Fields) -> bool {
    labels.get("job_id").or(labels.get("pod")).is_some()
}

/// The same labels with `pid`, which gets a number if another process has had that ID.
pub fn with_pid(labels: &Fields, pid: u32, is_taken: impl Fn(&Fields) -> bool) -> Fields {
    let numbered = |n| if n == 1 { pid.to_string() } else { format!("{pid}-{n}") };
    (1..u32::MAX)
        .map(|n| labels.with("pid", numbered(n)))
        .find(|it| !is_taken(it))
        .unwrap_or_default()
}
