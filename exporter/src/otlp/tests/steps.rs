//! The level `steps`.

use super::*;

const MS: Nanos = 1_000_000;

fn of_steps(budget: u32) -> Run {
    let budget = budget.try_into().ok();
    let mut run = Run::new(Options { detail: Detail::Steps, budget, ..Options::default() });
    run.lag = 5;
    run
}

/// Each has two layers of two launches.
fn step(run: &mut Run, name: &str, ms: u64) {
    let step = run.open(name);
    (0..2).for_each(|layer| run.range(&format!("layer {layer}"), 2));
    run.now += ms * MS;
    run.close(step);
}

fn counts(sent: &Sent) -> Vec<(&str, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    sent.spans.iter().for_each(|it| *counts.entry(it.name.as_str()).or_default() += 1);
    counts.remove("GPU run");
    counts.into_iter().collect()
}

#[test]
fn only_steps_are_spans_and_a_slow_one_has_all_that_is_in_it() {
    for (around, ms) in [(None, 10), (Some("main"), 10), (Some("main"), 1000)] {
        let mut run = of_steps(0);
        run.range("load", 3);
        let outer = around.map(|name| run.open(name));
        (0..20)
            .for_each(|n| step(&mut run, &format!("work {n}"), if n == 12 { 3 * ms } else { ms }));
        outer.into_iter().for_each(|id| run.close(id));
        run.launch("scale", 1);
        let sent = run.finish();
        let expected = [("hipLaunchKernel", 4), ("layer N", 2), ("scale", 4), ("work N", 20)];
        assert_eq!(counts(&sent), expected);
        assert!(sent.named("work N").iter().all(|it| said(it, "rocm.gpu.kernels") == "4"));
        let slow = sent.parent(sent.parent(sent.parent(sent.named("scale")[0])));
        let marks = ["rocspan.full_name", "rocspan.budget"].map(|key| said(slow, key));
        assert_eq!(marks, ["work 12", "slow"]);
        assert!(sent.report.notes.is_empty());
    }
}

#[test]
fn a_request_gets_its_totals_in_a_step_and_outside() {
    let mut run = of_steps(0);
    run.range(&format!("prefill {}", requests::traceparent(1)), 3);
    let step = run.open("step");
    run.range(&format!("decode {}", requests::traceparent(2)), 2);
    run.close(step);
    let sent = run.finish();
    assert_eq!(counts(&sent), [("decode", 1), ("prefill", 1), ("step", 1)]);
    for (name, trace, kernels) in [("prefill", 1u128, "3"), ("decode", 2, "2")] {
        assert_eq!(sent.one(name).trace_id, trace.to_be_bytes());
        assert_eq!(said(sent.one(name), "rocm.gpu.kernels"), kernels);
    }
}

#[test]
fn steps_beyond_the_budget_are_counted() {
    let mut run = of_steps(10);
    (0..1000).for_each(|_| step(&mut run, "step", 10));
    let sent = run.finish();
    let kept = sent.named("step").len();
    assert!((195..=205).contains(&kept), "{kept}");
    assert!(sent.report.notes[0].ends_with(&format!("left out: {}", 1000 - kept)));
}

#[test]
fn slow_steps_and_the_others_do_not_crowd_each_other_out() {
    let mut run = of_steps(10);
    (1..=1000).for_each(|n| step(&mut run, "step", if n % 100 == 0 { 30 } else { 10 }));
    let sent = run.finish();
    assert_eq!(sent.named("scale").len(), 10 * 4);
    assert!((205..=217).contains(&sent.named("step").len()));
}

#[test]
fn slow_steps_beyond_the_budget_are_reduced() {
    let mut run = of_steps(10);
    for launches in [1, 1, 1, 1, 1, 1, 200, 200, 1] {
        let step = run.open("step");
        (0..launches).for_each(|_| run.launch("scale", 1));
        run.now += (1 + launches / 10) * MS;
        run.close(step);
    }
    let sent = run.finish();
    let marks = sent.named("step").into_iter().map(|it| said(it, "rocspan.budget"));
    assert_eq!(Vec::from_iter(marks.skip(5)), ["", "slow", "reduced", ""]);
    assert_eq!(sent.named("scale").len(), 200);
}

#[test]
fn a_slow_step_that_is_too_large_to_hold_is_reduced() {
    let mut run = of_steps(0);
    step(&mut run, "step", 1);
    let large = run.open("step");
    run.launch("scale", 1 << 17);
    run.now += 100 * MS;
    run.close(large);
    step(&mut run, "step", 900);
    let sent = run.finish();
    let steps = sent.named("step").into_iter();
    assert_eq!(Vec::from_iter(steps.map(|it| said(it, "rocspan.budget"))), ["", "reduced", "slow"]);
    assert_eq!(sent.named("scale").len(), 4);
}

#[test]
fn each_record_is_accounted_for() {
    let file = JsonLines::new(crate::output_file::OutputFile::unnamed().unwrap().0);
    let mut run = Run::to(file, Options { detail: Detail::Steps, ..Options::default() });
    [1, 1, 9, 1].into_iter().for_each(|ms| step(&mut run, "work", ms));
    run.correlator.finish(&mut run.sink).unwrap();
    assert_eq!(run.sink.stored(), Some(4 * 11));
}
