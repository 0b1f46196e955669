//! A file that is read while it is played, or only in part, gives the records that sorting it gives.

use std::path::{Path, PathBuf};

use rocspan_collector::correlate::Correlator;
use rocspan_collector::filter::{Filter, Selection};
use rocspan_collector::record::{
    Anchor, AnchorOrigin, Call, Domain, Event, Folded, Interval, Kernel, Nanos, Operation,
    Placement, Process, ProcessKey, Range, RangeEnd, Record, Text, Work,
};
use rocspan_formats::recording::Inputs;
use tempfile::TempDir;

/// Writes the events as a live source's, of each of so many processes in turn.
fn trace(processes: u32, events: impl Iterator<Item = Event>) -> (TempDir, PathBuf) {
    let (mut correlator, mut records) = (Correlator::live(), Vec::new());
    for key in 0..processes {
        let process = Box::new(Process { pid: key + 1, start: 10, ..Process::default() });
        correlator.push(Record::new(ProcessKey(key), Event::Process(process)));
    }
    for event in events {
        (0..processes).for_each(|key| correlator.push(Record::new(ProcessKey(key), event.clone())));
    }
    correlator.finish(&mut records).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("live.pftrace");
    super::write(&records, &path);
    (folder, path)
}

fn call(thread: u32, (start, end): (Nanos, Nanos), name: &Text, id: u64) -> Call {
    Call::new(thread, Interval::new(start, end), Domain::Hip, name.clone(), id)
}

fn kernel(start: Nanos, id: u64) -> Event {
    let (time, kernel) = (Interval::new(start, start + 2), Operation::Kernel(Kernel::default()));
    Event::Work(Box::new(Work::new(time, id, 0, Placement::default(), kernel)))
}

/// Each process's events, with how much work each has and when its launch was.
fn play(inputs: Inputs, window: Option<Interval>) -> Vec<(Event, u32, Option<Interval>)> {
    let mut sink = Filter::new(Selection { window, ..Selection::default() }, Vec::new());
    inputs.read(&|_| {}).unwrap().play(&mut sink).unwrap();
    let mut records = sink.into_inner();
    records.sort_by_key(|record| record.process);
    let told = |Record { event, links, .. }| {
        (event, links.expected_work, links.launch.map(|launch| launch.time))
    };
    records.into_iter().map(told).collect()
}

fn inputs(path: &Path) -> Inputs {
    Inputs::find(&[path]).unwrap()
}

fn assert_same(path: &Path) {
    let (streamed, sorted) = (play(inputs(path).streamed(), None), play(inputs(path), None));
    assert_eq!(streamed.iter().zip(&sorted).find(|(one, other)| one != other), None);
    assert_eq!(streamed.len(), sorted.len());
}

/// Two threads' calls, with a range around all. The second thread's one call began first, and is
/// reported last.
fn assert_same_with_a_late_call_over(calls: u64) {
    let (name, end) = (Text::from("hipGetDevice"), 100 + 10 * calls);
    let main = Range { end: None, ..Range::new(1, Interval::at(50), "main".into(), 1) };
    let many = (0..calls).map(|n| Event::Call(call(1, (100 + 10 * n, 105 + 10 * n), &name, 3 + n)));
    let last = [
        Event::Call(call(2, (90, end), &name, 2)),
        Event::RangeEnd(RangeEnd { correlation: 1, time: end + 1, unfinished: false }),
    ];
    assert_same(&trace(1, [Event::Range(main)].into_iter().chain(many).chain(last)).1);
}

#[test]
fn a_late_call_is_waited_for_across_sections() {
    assert_same_with_a_late_call_over(100_000);
}

#[test]
fn the_rest_is_sorted_where_too_much_would_wait() {
    assert_same_with_a_late_call_over(400_000);
}

#[test]
fn work_that_a_live_run_did_not_link_finds_its_call() {
    let name = Text::from("hipLaunchKernel");
    let calls = (1..150_000).map(|n| Event::Call(call(1, (10 * n, 10 * n + 5), &name, n)));
    assert_same(&trace(1, calls.chain([kernel(1_500_000, 7)])).1);
}

#[test]
fn no_other_process_comes_between_a_launch_and_the_call_inside_it() {
    let [outer, inner, other] =
        ["hipMemcpyAsync", "hsa_amd_memory_async_copy", "hipGetDevice"].map(Text::from);
    let launch = |n: u64| {
        let (at, id) = (100 * n, 3 * n);
        let inner = call(1, (at + 2, at + 4), &inner, id + 1);
        [
            Event::Call(call(1, (at, at + 8), &outer, id)),
            Event::Call(Call { domain: Domain::HsaAmd, launched: 1, ..inner }),
            kernel(at + 20, id + 1),
            // It began inside an earlier launch.
            Event::Call(call(2, (at - 299, at - 290), &other, id + 2)),
        ]
    };
    assert_same(&trace(2, (4..20_000).flat_map(launch)).1);
}

#[test]
fn a_window_of_a_live_trace_reads_only_its_part_and_counts_the_rest() {
    let name = Text::from("hipStreamQuery");
    let event = |n: u64| {
        let time = 100 * n;
        if n % 1000 == 1 {
            let origin = AnchorOrigin::Recorded;
            return Event::Clock(Anchor { time, unix_ns: time + (1 << 60), origin });
        }
        let polls = call(1, (time, time + 50), &name, n);
        Event::Call(Call { folded: Folded { calls: 3, ns: 30 }, ..polls })
    };
    let (_folder, path) = trace(1, (1..300_000).map(event));
    let window = Some(Interval::new(1000, 5000));
    let expected = play(inputs(&path), window);

    let mut bytes = std::fs::read(&path).unwrap();
    let far = bytes.len() * 2 / 3;
    bytes[far..far + 64].fill(0xff);
    std::fs::write(&path, bytes).unwrap();
    assert!(super::read(&path).is_err());
    assert_eq!(play(inputs(&path).within(window), window), expected);
}
