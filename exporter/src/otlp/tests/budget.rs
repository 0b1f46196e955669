use super::*;

const MS: Nanos = 1_000_000;

fn budgeted(per_second: u32) -> Run {
    let mut run = Run::new(Options { budget: per_second.try_into().ok(), ..Options::default() });
    run.lag = 15;
    run
}

/// 20 s of steps with 21 spans each. Every hundredth is slow.
fn steps(run: &mut Run) {
    for n in 1..=1000 {
        let step = run.open(&format!("step {n}"));
        (0..10).for_each(|_| run.launch("scale", 1));
        run.now += if n % 100 == 0 { 100 * MS } else { 19 * MS };
        run.close(step);
    }
}

/// How many steps are whole, slow and reduced. None is anything else.
fn tally(sent: &Sent) -> [usize; 3] {
    let mut children = HashMap::<_, usize>::new();
    sent.spans.iter().for_each(|it| *children.entry(&it.parent_span_id).or_default() += 1);
    let mut counts = [0; 3];
    for step in sent.spans.iter().filter(|it| it.name.starts_with("step")) {
        assert_eq!(said(step, "rocm.gpu.kernels"), "10");
        let found = (&said(step, "rocspan.budget")[..], children.get(&step.span_id));
        let kinds = [("", Some(&10)), ("slow", Some(&10)), ("reduced", None)];
        counts[kinds.iter().position(|kind| *kind == found).unwrap()] += 1;
        assert!(!said(step, "rocspan.full_name").ends_with("00") || found.0 != "reduced");
    }
    counts
}

#[test]
fn steps_are_whole_or_reduced_and_slow_ones_are_kept() {
    let mut run = budgeted(200);
    steps(&mut run);
    let sent = run.finish();
    let [whole, slow, reduced] = tally(&sent);
    assert!(slow > 0 && whole + slow + reduced == 1000);
    assert!(
        (5500..6400).contains(&sent.spans.len()),
        "{} in 21 s and a burst of 10",
        sent.spans.len()
    );
    let counts =
        format!("whole: {whole}, kept as slow: {slow}, reduced to their totals: {reduced};");
    assert!(sent.report.notes[0].contains(&counts));
    assert!(sent.named("GPU run").iter().any(|it| said(it, "rocm.gpu.kernels") == "10000"));
}

#[test]
fn a_range_around_the_steps_does_not_defeat_the_budget() {
    for spent_before in [0, 5000] {
        let mut run = budgeted(200);
        run.launch("warm", spent_before);
        let epoch = run.open("epoch");
        steps(&mut run);
        run.close(epoch);
        let sent = run.finish();
        let counts = tally(&sent);
        assert!(counts.iter().sum::<usize>() == 1000 && counts[2] > 500, "{counts:?}");
        assert_eq!(said(sent.one("epoch"), "rocm.gpu.kernels"), "10000");
    }
}

#[test]
fn launches_outside_steps_go_whole_or_are_counted() {
    let mut run = budgeted(100);
    for _ in 0..2000 {
        run.launch("scale", 3);
        run.now += MS;
    }
    let sent = run.finish();
    let launches = sent.named("hipLaunchKernel").len();
    assert!((250..310).contains(&launches) && sent.named("scale").len() == 3 * launches);
    let left_out = indicatif::HumanCount(4 * (2000 - launches as u64));
    assert!(sent.report.notes[0].ends_with(&format!("left out: {left_out}")));
}

#[test]
fn a_request_in_a_reduced_step_still_gets_its_totals() {
    let mut run = budgeted(1);
    run.launch("warm", 100);
    let step = run.open("step");
    run.range(&requests::traceparent(3), 4);
    run.close(step);
    let sent = run.finish();
    let request = sent.one("request");
    assert_eq!(
        [said(request, "rocm.gpu.kernels"), said(request, "rocspan.budget")],
        ["4", "reduced"]
    );
}

#[test]
fn a_run_within_its_budget_is_untouched() {
    let [mut within, mut without] = [2000, 0].map(budgeted);
    steps(&mut within);
    steps(&mut without);
    assert!(within.finish().spans == without.finish().spans);
}

#[test]
fn rccls_call_stays_above_its_launch() {
    let mut run = budgeted(1000);
    let step = run.open("step");
    let launch = run.call("hipLaunchKernel", 1);
    let kernel = work(&launch, Kernel::default());
    let time = Interval::new(launch.time.start - 1, launch.time.end + 1);
    let rccl = Call { time, domain: Domain::Rccl, ..run.call("ncclAllReduce", 0) };
    [rccl, launch].into_iter().for_each(|call| run.push(Event::Call(call)));
    run.push(Event::Work(Box::new(kernel)));
    run.close(step);
    let sent = run.finish();
    assert_eq!(sent.parent(sent.one("hipLaunchKernel")).name, "ncclAllReduce");
}
