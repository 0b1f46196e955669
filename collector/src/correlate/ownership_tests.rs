//! Whose work it is, and which ranges are steps.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::relink::Relinker;
use super::*;
use crate::record::*;

const TASK: &str = "autograd::engine::evaluate_function: MmBackward0";
const SECOND: Nanos = 1_000_000_000;

/// A recording in the making.
#[derive(Default)]
struct Trace {
    ranges: Vec<Range>,
    /// Each with its thread, its time, and its kernel's duration.
    launches: Vec<(Tid, Nanos, u64)>,
}

impl Trace {
    fn add(mut self, kind: RangeKind, thread: Tid, name: &str, start: Nanos, end: Nanos) -> Self {
        let id = (1 << 40) + self.ranges.len() as u64;
        self.ranges
            .push(Range { kind, ..Range::new(thread, Interval::new(start, end), name.into(), id) });
        self
    }

    fn annotation(self, thread: Tid, name: &str, start: Nanos, end: Nanos) -> Self {
        self.add(RangeKind::Annotation, thread, name, start, end)
    }

    fn launch(mut self, thread: Tid, time: Nanos, ns: u64) -> Self {
        self.launches.push((thread, time, ns));
        self
    }

    /// Live, each range is begun by start and ended by stop, and all work comes last.
    fn play(&self, live: bool) -> Vec<Record> {
        let mut events = Vec::new();
        for range in &self.ranges {
            let (end, correlation) = (range.end.unwrap(), range.correlation);
            let open = Range { end: None, scope: RangeScope::Process, ..range.clone() };
            events
                .push(((range.start, !end), Event::Range(if live { open } else { range.clone() })));
            let stop = RangeEnd { correlation, time: end, unfinished: false };
            events.extend(live.then_some(((end, 0), Event::RangeEnd(stop))));
        }
        for (correlation, &(thread, start, ns)) in (1..).zip(&self.launches) {
            let call =
                Call::new(thread, Interval::at(start), Domain::Hip, "launch".into(), correlation);
            events.push(((start, u64::MAX), Event::Call(Call { launched: 1, ..call })));
            let (time, operation) =
                (Interval::new(start, start + ns), Operation::Kernel(Kernel::default()));
            let work = Work::new(time, correlation, thread, Placement::default(), operation);
            events.push((
                (if live { Nanos::MAX } else { start }, u64::MAX),
                Event::Work(Box::new(work)),
            ));
        }
        events.sort_by_key(|(order, _)| *order);
        let mut correlator = if live { Correlator::live() } else { Correlator::recording() };
        events
            .into_iter()
            .for_each(|(_, event)| correlator.push(Record::new(ProcessKey(0), event)));
        let mut out = Vec::new();
        correlator.finish(&mut out).unwrap();
        out
    }

    /// The ranges that a launch belongs to, straight from the rules.
    fn owners(&self, thread: Tid, time: Nanos) -> Vec<&Range> {
        let open = self.ranges.iter().filter(|it| (it.start..it.end.unwrap()).contains(&time));
        let annotations = open.clone().filter(|it| it.kind == RangeKind::Annotation);
        let mut annotating: Vec<_> = annotations.map(|it| it.thread).collect();
        annotating.sort_unstable();
        annotating.dedup();
        let served = if let [only] = annotating[..] { only } else { thread };
        open.filter(|it| it.thread == thread || it.thread == served).collect()
    }
}

fn summaries(records: &[Record]) -> impl Iterator<Item = &RangeSummary> {
    records
        .iter()
        .filter_map(|it| if let Event::RangeSummary(it) = &it.event { Some(&**it) } else { None })
}

fn work_of(records: &[Record], name: &str) -> u64 {
    summaries(records).filter(|it| &*it.name == name).map(|it| it.totals.ns()).sum()
}

fn steps(trace: &Trace) -> Vec<String> {
    let records = trace.play(false);
    let is_step =
        |it: &&RangeSummary| it.owner.candidate.as_ref().is_some_and(|it| it.is_step().unwrap());
    summaries(&records).filter(is_step).map(|it| it.name.to_string()).collect()
}

fn traces() -> impl Strategy<Value = Trace> {
    let ranges = vec((0..3usize, 1..4u32, 0..3u8, 1..60u64, 1..30u64), 0..14);
    (ranges, vec((1..4u32, 1..90u64, 1..1000u64), 1..25)).prop_map(|(ranges, launches)| {
        let add = |trace: Trace, (kind, thread, name, start, length)| {
            let kind: RangeKind = RangeKind::ALL[kind];
            trace.add(kind, thread, &format!("{} {name}", kind.as_str()), start, start + length)
        };
        Trace { launches, ..ranges.into_iter().fold(Trace::default(), add) }
    })
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ranges = self.ranges.iter().map(|it| (it.thread, &it.name, it.start, it.end));
        f.debug_list().entries(ranges).entries(&self.launches).finish()
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(512))]

    #[test]
    fn work_counts_in_each_of_its_ranges_and_once_for_each_name(trace in traces(), live: bool) {
        let (mut ranges, mut names) = (BTreeMap::new(), BTreeMap::new());
        for &(thread, time, ns) in &trace.launches {
            let owners = trace.owners(thread, time);
            for range in &owners {
                let sums: &mut [u64; 2] = ranges.entry(range.correlation).or_default();
                *sums = [sums[0] + ns, sums[1] + if range.thread == thread { 0 } else { ns }];
            }
            let each: BTreeMap<_, _> = owners.iter().map(|it| (it.name.to_string(), ns)).collect();
            each.into_iter().for_each(|(name, ns)| *names.entry(name).or_insert(0) += ns);
        }
        let (whole, mut relinker, mut relinked) = (trace.play(live), Relinker::of_whole_launches(), vec![]);
        whole.iter().for_each(|record| relinker.keep(record));
        relinker.drain(&mut relinked).unwrap();
        for records in [whole, relinked] {
            let ids: BTreeMap<_, _> = records.iter().filter_map(|record| match &record.event {
                Event::Range(range) => Some((record.links.id, range.correlation)),
                _ => None,
            }).collect();
            let (mut found, mut found_names) = (BTreeMap::new(), BTreeMap::new());
            for it in summaries(&records).filter(|it| it.totals.ns() > 0) {
                found.insert(ids[&it.owner.id], [it.totals.ns(), it.from_other_threads.ns()]);
                *found_names.entry(it.name.to_string()).or_insert(0) += it.of_name.work.ns();
            }
            prop_assert_eq!(summaries(&records).count(), trace.ranges.len());
            prop_assert_eq!((&found, &found_names), (&ranges, &names));
        }
    }

    #[test]
    fn a_threads_time_counts_once_for_each_name(trace in traces(), live: bool) {
        let key = |thread: Tid, name: &Text| (thread, name.to_string());
        let mut covered = BTreeMap::<_, std::collections::BTreeSet<Nanos>>::new();
        for range in &trace.ranges {
            covered.entry(key(range.thread, &range.name)).or_default().extend(range.start..range.end.unwrap());
        }
        let mut found = BTreeMap::new();
        for it in summaries(&trace.play(live)) {
            *found.entry(key(it.owner.thread, &it.name)).or_insert(0) += it.of_name.host_ns as usize;
        }
        prop_assert_eq!(found, covered.into_iter().map(|(key, all)| (key, all.len())).collect());
    }
}

#[test]
fn autograd_serves_the_thread_inside_backward_even_within_its_own_annotations() {
    let trace = Trace::default()
        .annotation(1, "step", 10, 100)
        .annotation(3, "load batch", 5, 200)
        .add(RangeKind::Frame, 1, "torch/_tensor.py(570): backward", 20, 90)
        .add(RangeKind::Operator, 2, TASK, 30, 60)
        .annotation(2, "nccl:all_reduce", 40, 50)
        .launch(2, 35, 1)
        .launch(2, 45, 10)
        .launch(4, 46, 100);
    let records = trace.play(false);
    let found = ["step", "load batch", "nccl:all_reduce"].map(|name| work_of(&records, name));
    assert_eq!(found, [11, 0, 10]);
}

#[test]
fn a_thread_that_runs_autograd_itself_serves_nobody() {
    let trace = Trace::default()
        .annotation(1, "step", 10, 100)
        .annotation(3, "load batch", 5, 200)
        .add(RangeKind::Operator, 1, TASK, 30, 60)
        .launch(1, 35, 7);
    assert_eq!(["step", "load batch"].map(|name| work_of(&trace.play(false), name)), [7, 0]);
}

#[test]
fn a_step_is_the_annotation_that_repeats_at_the_top() {
    let decode = |trace: Trace, at: Nanos| {
        trace
            .annotation(1, "decode", at, at + 9)
            .annotation(1, "layer 1", at + 1, at + 2)
            .annotation(1, "layer 2", at + 3, at + 4)
    };
    let served = [10, 20, 30].into_iter().fold(Trace::default(), decode);
    let served = served.annotation(1, "load", 1, 5).annotation(1, "serve", 8, 100);
    assert_eq!(steps(&served), ["decode"; 3]);
    let with_requests = served.annotation(1, "request", 9, 25).annotation(1, "request", 19, 50);
    assert_eq!(steps(&with_requests), ["decode"; 3]);
    let begun_inside =
        [10, 20, 30].into_iter().fold(Trace::default(), decode).annotation(1, "request", 15, 50);
    assert_eq!(steps(&begun_inside), ["decode"; 3]);
}

#[test]
fn a_started_range_that_holds_steps_is_a_request() {
    let mut trace = Trace::default();
    for at in [100, 200, 300] {
        trace = trace.annotation(1, "request", at, at + 90);
        trace.ranges.last_mut().unwrap().scope = RangeScope::Process;
        trace = trace.annotation(1, "step", at + 1, at + 9).annotation(1, "step", at + 11, at + 19);
    }
    assert_eq!(steps(&trace), ["step"; 6]);
}

#[test]
fn a_long_annotation_is_a_loop_unless_it_is_called_a_step() {
    for (outer, expected) in [("epoch", &["batch"; 4][..]), ("train_step", &["train_step"; 2])] {
        let mut trace = Trace::default();
        for at in [SECOND, 20 * SECOND] {
            trace = trace.annotation(1, outer, at, at + 9 * SECOND);
            trace = trace.annotation(1, "batch", at + 1, at + 2).annotation(
                1,
                "batch",
                at + 8 * SECOND,
                at + 9 * SECOND,
            );
        }
        assert_eq!(steps(&trace), expected);
    }
}

#[test]
fn an_annotation_that_does_not_repeat_is_a_step_only_if_it_is_alone() {
    let one = Trace::default().annotation(1, "execute", 10, 20).annotation(1, "sample", 12, 14);
    assert_eq!(steps(&one), ["execute"]);
    assert!(steps(&one.annotation(1, "save", 30, 40)).is_empty());
}

#[test]
fn ranges_that_are_never_popped_cost_no_more_than_their_number() {
    const DEPTH: u64 = 50_000;
    let nest = |trace: Trace, at| trace.annotation(1, "open", at, 3 * DEPTH - at).launch(1, at, 1);
    let records = (1..=DEPTH).fold(Trace::default(), nest).play(false);
    assert_eq!(summaries(&records).map(|it| it.of_name.work.ns()).sum::<u64>(), DEPTH);
    assert_eq!(work_of(&records, "open"), DEPTH * (DEPTH + 1) / 2);
}
