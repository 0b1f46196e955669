use std::time::Duration;

use proptest::prelude::*;

use super::*;

#[test]
fn a_long_run_is_cut_between_its_steps_and_its_traces_are_chained() {
    let mut run = Run::new(Options::default());
    run.lag = 300;
    let epoch = run.open("epoch");
    for _ in 0..12 {
        let step = run.open("step");
        (0..3).for_each(|_| run.range("layer", 150));
        run.close(step);
    }
    run.close(epoch);
    let sent = run.finish();
    assert_eq!(sent.continuations(), HashSet::from(["epoch"]));
    assert_eq!(said(sent.one("epoch"), "rocm.gpu.kernels"), "5400");
    let mut roots = sent.named("GPU run");
    roots.sort_by_key(|root| said(root, "rocspan.part"));
    assert_eq!((roots.len(), sent.traces().len(), sent.report.pointers.len()), (4, 4, 4));
    let links = |from: &Span, to: &Span| from.links.iter().any(|it| it.span_id == to.span_id);
    assert!(roots.windows(2).all(|pair| links(pair[0], pair[1]) && links(pair[1], pair[0])));
}

#[test]
fn long_names_make_more_traces_and_stay_whole() {
    let (mut run, name) = (Run::new(Options::default()), "k".repeat(10_000));
    run.lag = 1000;
    let step = run.open("step");
    (0..1000).for_each(|_| run.launch(&name, 1));
    run.close(step);
    let sent = run.finish();
    assert_eq!(sent.spans.iter().filter(|it| said(it, "rocm.kernel.name") == name).count(), 1000);
    assert_eq!(sent.continuations(), HashSet::from(["step"]));
}

#[test]
fn a_launch_is_parted_from_its_work_only_if_no_trace_could_hold_it() {
    let mut run = Run::new(Options::default());
    run.range("before", 500);
    run.launch("graph", 12_000);
    let sent = run.finish();
    assert_eq!(sent.children(sent.parent(sent.named("graph")[0])), 12_000);

    let (mut run, name) = (Run::new(Options::default()), "k".repeat(900));
    run.launch(&name, 6000);
    let sent = run.finish();
    assert_eq!(sent.named(&name).len(), 6000);
    assert!(sent.named(&name).iter().all(|it| sent.parent(it).name == "hipLaunchKernel"));
    assert_eq!(sent.named("hipLaunchKernel").len(), 1);
}

#[test]
fn ranges_that_are_never_popped_cost_little() {
    let mut run = Run::new(Options::default());
    for _ in 0..5000 {
        run.open("step");
        run.launch("scale", 1);
    }
    let sent = run.finish();
    assert_eq!((sent.named("step").len(), sent.named("scale").len()), (5000, 5000));
    assert!(sent.spans.len() < 25_000);
}

#[test]
fn a_live_trace_is_completed_while_its_range_goes_on() {
    let mut run = Run::new(Options { live: true, ..Options::default() });
    run.open("serve");
    run.range("step", 2);
    run.flush();
    run.sink.age_by(Duration::from_secs(30));
    run.flush();
    let so_far = Sent::new(run.encoded_requests.try_iter().collect(), Report::default());
    assert_eq!(so_far.parent(so_far.one("step")).name, "serve");
    assert_eq!(said(run.finish().one("serve"), "rocm.gpu.kernels"), "2");
}

#[test]
fn the_work_of_one_call_is_not_all_held() {
    let mut run = Run::new(Options::default());
    run.launch(&"k".repeat(900), 12_000);
    assert!(run.sink.held_bytes() < 9 << 20, "{}", run.sink.held_bytes());
    assert_eq!(run.finish().named(&"k".repeat(900)).len(), 12_000);
}

#[test]
fn launches_that_wait_for_their_work_are_bounded_over_all_processes() {
    let mut run = Run::new(Options::default());
    let args: Fields = [("text", "a".repeat(50_000))].into_iter().collect();
    for n in 0..400 {
        let call = Call { args: args.clone(), ..run.call("hipLaunchKernel", 1) };
        run.correlator.push(Record::new(ProcessKey(n % 8), Event::Call(call)));
        run.flush();
        assert!(run.sink.held_bytes() <= sink::MAX_HELD_BYTES);
    }
    assert!(run.sink.held_bytes() > sink::MAX_HELD_BYTES / 2);
    assert_eq!(run.finish().named("hipLaunchKernel").len(), 400);
}

fn random_run(detail: Detail, budget: u32, moves: &[(u8, u16)]) -> (Sent, usize) {
    let mut run =
        Run::new(Options { detail, budget: budget.try_into().ok(), ..Options::default() });
    let (mut open, mut kernels) = (HashMap::<Tid, Vec<u64>>::new(), 0);
    for &(kind, n) in moves {
        let stack = open.entry(run.thread).or_default();
        match kind {
            0 | 1 => stack.push(run.open("range")),
            2 => stack.push(run.open(&requests::traceparent(n % 3 + 1))),
            3..=5 => stack.pop().into_iter().for_each(|id| run.close(id)),
            6 => run.thread = 1 + Tid::from(n % 3),
            7 => run.lag = n.into(),
            8 => run.flush(),
            9 => run.launch("scale", n.into()),
            _ => (0..n).for_each(|_| run.launch("scale", 1)),
        }
        kernels += if kind >= 9 { usize::from(n) } else { 0 };
    }
    (run.finish(), kernels)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    #[test]
    fn any_run_gives_each_span_once_and_under_its_launch(
        moves in prop::collection::vec((0..11u8, 1..900u16), 20..70),
        detail in prop::sample::select(&[Detail::Steps, Detail::Gpu, Detail::All][..]),
        budget in prop::sample::select(&[0, 0, 100][..]),
    ) {
        let (sent, kernels) = random_run(detail, budget, &moves);
        for kernel in sent.named("scale") {
            let id = |span| said(span, "rocm.correlation_id");
            prop_assert_eq!(id(sent.parent(kernel)), id(kernel));
        }
        prop_assert!(sent.traces().values().all(|trace| trace.len() <= 7000));
        if budget == 0 && detail != Detail::Steps {
            prop_assert_eq!(sent.named("scale").len(), kernels);
            let ranges = sent.named("range").len() + sent.named("request").len();
            prop_assert_eq!(ranges, moves.iter().filter(|(kind, _)| *kind <= 2).count());
        }
    }
}
