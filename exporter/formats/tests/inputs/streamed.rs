//! A file that is read while it is played gives the records that sorting it gives.

use rocspan_collector::correlate::Correlator;
use rocspan_collector::record::{
    Call, Domain, Event, Interval, Process, ProcessKey, Range, RangeEnd, Record, Text,
};
use rocspan_formats::recording::Inputs;

/// Two threads' calls as a live source has them, with a range around all. The second thread's one
/// call began first, and is reported last.
fn assert_same_with_a_late_call_over(calls: u64) {
    let (name, end) = (Text::from("hipGetDevice"), 100 + 10 * calls);
    let call =
        |thread, time, id| Event::Call(Call::new(thread, time, Domain::Hip, name.clone(), id));
    let main = Range { end: None, ..Range::new(1, Interval::at(50), "main".into(), 1) };
    let first = [Event::Process(Box::<Process>::default()), Event::Range(main)];
    let many = (0..calls).map(|n| call(1, Interval::new(100 + 10 * n, 105 + 10 * n), 3 + n));
    let last = [
        call(2, Interval::new(90, end), 2),
        Event::RangeEnd(RangeEnd { correlation: 1, time: end + 1, unfinished: false }),
    ];
    let (mut correlator, mut records) = (Correlator::live(), Vec::new());
    for event in first.into_iter().chain(many).chain(last) {
        correlator.push(Record::new(ProcessKey(0), event));
    }
    correlator.finish(&mut records).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("late.pftrace");
    super::write(&records, &path);

    let mut streamed: Vec<Record> = Vec::new();
    let recording = Inputs::find(&[&path]).unwrap().streamed().read(&|_| {}).unwrap();
    assert_eq!(recording.play(&mut streamed).unwrap().account.calls, calls + 1);
    let events = |records: Vec<Record>| {
        records.into_iter().map(|it| it.event).filter(|it| it.interval().is_some())
    };
    assert!(events(streamed).eq(events(super::read(&path).unwrap())));
}

#[test]
fn a_late_call_is_waited_for_across_sections() {
    assert_same_with_a_late_call_over(100_000);
}

#[test]
fn the_rest_is_sorted_where_too_much_would_wait() {
    assert_same_with_a_late_call_over(400_000);
}
