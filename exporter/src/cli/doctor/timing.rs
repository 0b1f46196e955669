//! Holds a self-test's trace against HIP's own events, and says what the tracing cost.

use std::time::Duration;

use rocspan::record::{Event, Interval, Record};

use super::Findings;
use super::workload::{KINDS, Measured, OPERATIONS};

/// The work between two events may seem longer than the events say by this share, and by this
/// many nanoseconds: HIP converts each time by itself, and the clocks are read anew meanwhile.
const TOLERANCE: (f64, f64) = (0.01, 5000.0);
const REMEDY: &str = "do not rely on rocspan's GPU times on this machine, and report this output";

/// What the trace has between one pair of events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traced {
    operations: usize,
    /// From the first one's start to the last one's end.
    time: Option<Interval>,
}

/// For each pair of events, the work that was launched between them.
pub fn between_events(records: &[Record]) -> Vec<Traced> {
    let mut events: Vec<_> = (records.iter())
        .filter(|it| matches!(&it.event, Event::Call(call) if &*call.name == "hipEventRecord"))
        .filter_map(|it| Some(it.event.interval()?.start))
        .collect();
    events.sort_unstable();
    let mut pairs = vec![Traced::default(); events.len() / 2];
    for Record { event, links, .. } in records {
        if let (Event::Work(work), Some(launch)) = (event, &links.launch) {
            let before = events.partition_point(|event| *event <= launch.time.start);
            if let Some(pair) = pairs.get_mut(before / 2).filter(|_| before % 2 == 1) {
                pair.operations += 1;
                pair.time = Some(pair.time.map_or(work.time, |time| time.hull(work.time)));
            }
        }
    }
    pairs
}

pub fn report_times(traced: &[Traced], measured: &Measured, findings: &mut Findings) {
    for (first, kind) in KINDS.into_iter().enumerate() {
        let rounds = measured.between_events.iter().enumerate().skip(first).step_by(KINDS.len());
        let rounds =
            rounds.map(|(at, by_hip)| (traced.get(at).copied().unwrap_or_default(), *by_hip));
        match judge(&rounds.collect::<Vec<_>>()) {
            Ok(finding) => findings.good(kind, finding),
            Err(finding) => findings.fault(kind, finding, REMEDY),
        }
    }
}

/// The events also hold the GPU's waits for the host, so the work may be shorter in any round.
fn judge(rounds: &[(Traced, f64)]) -> Result<String, String> {
    if let Some((traced, _)) = rounds.iter().find(|(it, _)| it.operations != OPERATIONS) {
        return Err(format!(
            "{} operations were traced, and {OPERATIONS} were launched",
            traced.operations
        ));
    }
    let times =
        rounds.iter().map(|(it, by_hip)| (it.time.unwrap_or_default().duration() as f64, *by_hip));
    let closest = times.max_by(|one, other| (one.0 / one.1).total_cmp(&(other.0 / other.1)));
    let (ours, by_hip) = closest.unwrap_or_default();
    let finding = format!(
        "{OPERATIONS} operations took {} in the trace, and {} by HIP's events",
        shown(ours),
        shown(by_hip)
    );
    let agrees = (by_hip / 2.0..=by_hip * (1.0 + TOLERANCE.0) + TOLERANCE.1).contains(&ours);
    if agrees { Ok(finding) } else { Err(finding) }
}

pub fn report_cost(untraced: &Measured, traced: &Measured, findings: &mut Findings) {
    let [call, whole] =
        [(untraced.launch, traced.launch), (untraced.launch_and_run, traced.launch_and_run)].map(
            |(untraced, traced)| {
                format!("{} untraced and {} traced", shown(untraced), shown(traced))
            },
        );
    findings.good("Cost", format_args!("a launch takes its thread {call}"));
    findings.good("Cost", format_args!("with its time on the GPU, it takes {whole}"));
}

fn shown(nanoseconds: f64) -> String {
    format!("{:.2?}", Duration::from_nanos(nanoseconds as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_work_and_times_that_the_events_contradict_are_faults() {
        let round = |operations, ns: u64| {
            (Traced { operations, time: Some(Interval::new(1, 1 + ns)) }, 1e6)
        };
        assert!(judge(&[round(OPERATIONS, 990_000), round(OPERATIONS, 100_000)]).is_ok());
        assert!(judge(&[round(OPERATIONS, 990_000), round(OPERATIONS - 1, 990_000)]).is_err());
        assert!(judge(&[round(OPERATIONS, 990_000), round(OPERATIONS, 1_100_000)]).is_err());
        assert!(judge(&[round(OPERATIONS, 400_000)]).is_err());
    }
}
