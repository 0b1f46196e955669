use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::*;
use crate::record::*;

fn call(domain: Domain, correlation: u64, start: u64, end: u64, launched: u32) -> Event {
    let (name, time) = (domain.library().into(), Interval::new(start, end));
    Event::Call(Call { thread: 1, time, domain, name, correlation, launched, ..Call::default() })
}

fn kernel(correlation: u64, start: u64, end: u64) -> Event {
    let (time, operation) = (Interval::new(start, end), Operation::Kernel(Kernel::default()));
    let placement = Placement::default();
    Event::Work(Box::new(Work::new(time, correlation, 0, placement, operation)))
}

fn range(name: &str, correlation: u64, start: u64, end: Option<u64>) -> Event {
    Event::Range(Range {
        thread: 1,
        name: name.into(),
        start,
        end,
        correlation,
        ..Range::default()
    })
}

fn run(
    mut correlator: Correlator,
    events: impl IntoIterator<Item = (u32, Event)>,
) -> (Vec<Record>, RecordCounts) {
    let mut out = Vec::new();
    for (process, event) in events {
        correlator.push(Record::new(ProcessKey(process), event));
        correlator.drain(&mut out).unwrap();
    }
    let account = correlator.finish(&mut out).unwrap();
    (out, account)
}

fn run_one(correlator: Correlator, events: Vec<Event>) -> (Vec<Record>, RecordCounts) {
    run(correlator, events.into_iter().map(|event| (0, event)))
}

fn launches(out: &[Record]) -> Vec<Option<(&str, Option<u32>)>> {
    let work = out.iter().filter(|record| matches!(record.event, Event::Work(_)));
    work.map(|work| work.links.launch.as_ref().map(|launch| (&*launch.name, launch.flow))).collect()
}

fn summaries(out: &[Record]) -> Vec<(&str, u64)> {
    let summaries = out.iter().filter_map(|record| match &record.event {
        Event::RangeSummary(summary) => Some((&*summary.name, summary.totals.kernel_ns)),
        _ => None,
    });
    summaries.collect()
}

#[test]
fn the_hip_call_launches_what_the_hsa_calls_inside_it_own() {
    let events = vec![
        call(Domain::Rccl, 1, 5, 100, 0),
        call(Domain::Hip, 2, 10, 50, 0),
        call(Domain::Hsa, 3, 20, 21, 1),
        kernel(3, 60, 70),
        call(Domain::Hsa, 4, 30, 31, 1),
        kernel(4, 70, 80),
        call(Domain::Hsa, 5, 50, 51, 1),
        kernel(5, 80, 90),
    ];
    let (out, _) = run_one(Correlator::recording(), events);
    let expected = [("hip", Some(0)), ("hip", Some(1)), ("hsa", Some(0))];
    assert_eq!(launches(&out), expected.map(Some));
    assert_eq!((out[1].links.expected_work, out[1].links.caller), (2, Some(out[0].links.id)));
}

#[test]
fn a_flow_is_late_once_its_call_has_gone() {
    let mut events = vec![call(Domain::Hip, 1, 10, 1_000_000, 0)];
    events.extend((0..2 * MAX_HELD as u64).map(|n| call(Domain::Hsa, 0, 20 + n, 21 + n, 0)));
    events.extend([call(Domain::Hsa, 2, 900_000, 900_001, 1), kernel(2, 950_000, 960_000)]);
    assert_eq!(launches(&run_one(Correlator::recording(), events).0), [Some(("hip", None))]);
}

#[test]
fn a_recordings_records_linger_only_while_a_call_before_them_runs() {
    let (mut correlator, mut out) = (Correlator::recording(), Vec::new());
    let short = |from: u64| (from..from + 5000).map(|n| call(Domain::Hsa, 0, n, n + 1, 0));
    let mut play = |events: Vec<Event>| {
        events.into_iter().for_each(|event| correlator.push(Record::new(ProcessKey(0), event)));
        correlator.drain(&mut out).unwrap();
        out.len()
    };
    assert_eq!(play([call(Domain::Hip, 1, 10, 9000, 0)].into_iter().chain(short(20)).collect()), 0);
    let launch = [call(Domain::Hsa, 2, 8000, 8001, 1), kernel(2, 8500, 8600)];
    assert!(play(launch.into_iter().chain(short(10_000)).collect()) > 9000);
    assert_eq!(launches(&out), [Some(("hip", Some(0)))]);
}

#[test]
fn work_belongs_to_the_range_that_launched_it() {
    let events = vec![
        range("epoch", 1, 1, None),
        range("first", 2, 10, Some(20)),
        call(Domain::Hip, 3, 11, 12, 1),
        range("second", 4, 20, Some(900)),
        kernel(3, 100, 107),
    ];
    let (out, _) = run_one(Correlator::live(), events);
    assert_eq!(summaries(&out), [("first", 7), ("second", 0), ("epoch", 7)]);
    let cut = RangeEnd { correlation: 1, time: 900, unfinished: true };
    assert!(out.iter().any(|record| record.event == Event::RangeEnd(cut.clone())));
}

#[test]
fn a_step_is_not_behind_unseen_work_if_earlier_work_is_only_reported_later() {
    const MS: u64 = 1_000_000;
    let start_of_step = |earlier: Option<Event>| {
        let mut events = vec![
            call(Domain::Hip, 1, MS, MS + 1, earlier.is_some().into()),
            range("step", 2, 10 * MS, Some(20 * MS)),
            call(Domain::Hip, 3, 11 * MS, 11 * MS + 1, 2),
            kernel(3, 15 * MS, 16 * MS),
        ];
        events.extend(earlier.into_iter().chain([kernel(3, 16 * MS, 17 * MS)]));
        let (out, _) = run_one(Correlator::live(), events);
        out.iter().find_map(|record| match &record.event {
            Event::RangeSummary(summary) => summary.step.as_ref().map(|it| it.time.start),
            _ => None,
        })
    };
    assert_eq!(start_of_step(None), Some(15 * MS));
    assert_eq!(start_of_step(Some(kernel(1, 2 * MS, 3 * MS))), Some(10 * MS));
}

#[test]
fn damaged_times_are_marked_and_kept() {
    let events = vec![
        call(Domain::Hip, 1, 50, 60, 3),
        kernel(1, 90, 80),
        kernel(1, 40, 70),
        kernel(1, 0, 70),
    ];
    let (out, account) = run_one(Correlator::recording(), events.clone());
    let marks: Vec<_> = out[1..4].iter().filter_map(|record| record.links.damage).collect();
    assert_eq!(marks, [Damage::EndsBeforeStart, Damage::StartsBeforeLaunch, Damage::NoStart]);
    assert!(out.iter().zip(&events).all(|(record, event)| record.event == *event));
    assert_eq!((account.damaged, account.linked), (3, 3));
}

#[test]
fn a_release_is_joined_to_its_allocation() {
    let block = |action, address, bytes: Option<u64>| {
        let (agent, time) = (bytes.map(|_| AgentId(1)), Interval::at(5));
        let memory =
            Memory { time, action, address: Some(address), bytes, agent, ..Memory::default() };
        Event::Memory(Box::new(memory))
    };
    let events = vec![
        block(MemoryAction::Allocate, 0x10, Some(100)),
        block(MemoryAction::Allocate, 0x20, Some(30)),
        block(MemoryAction::Free, 0x99, None),
        block(MemoryAction::Free, 0x10, None),
    ];
    let (out, _) = run_one(Correlator::recording(), events);
    let in_use = out.iter().filter_map(|record| match &record.event {
        Event::Memory(memory) => Some(memory.usage.map(|usage| usage.bytes)),
        _ => None,
    });
    assert_eq!(in_use.collect::<Vec<_>>(), [Some(100), Some(130), None, Some(30)]);
}

/// For each launch: its process, and for each kernel the launch before which it arrives, if ever.
type Script = Vec<(u32, Vec<Option<usize>>)>;

fn scripts() -> impl Strategy<Value = Script> {
    let kernels = prop::collection::vec(prop::option::weighted(0.9, 0..41usize), 0..4);
    prop::collection::vec((0..2u32, kernels), 0..40)
}

/// Both processes count their IDs from 1. Each launch has its own range, and each kernel lasts as
/// many nanoseconds as its launch's start.
fn play(script: &Script) -> Vec<(u32, Event)> {
    let mut slots = BTreeMap::<usize, Vec<_>>::new();
    let mut last_id = [0, 0];
    for (n, (process, kernels)) in script.iter().enumerate() {
        last_id[*process as usize] += 1;
        let (id, start) = (last_id[*process as usize], 10 * (n as u64 + 1));
        let end = RangeEnd { correlation: id, time: start + 6, unfinished: false };
        let host = [
            range(&start.to_string(), id, start, None),
            call(Domain::Hip, id, start, start + 5, kernels.len() as u32),
            Event::RangeEnd(end),
        ];
        slots.entry(2 * n + 1).or_default().extend(host.map(|event| (*process, event)));
        for slot in kernels.iter().flatten() {
            slots.entry(2 * slot).or_default().push((*process, kernel(id, 1000, 1000 + start)));
        }
    }
    slots.into_values().flatten().collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(256))]

    #[test]
    fn work_finds_its_call_and_range_in_any_order(script in scripts()) {
        let (out, account) = run(Correlator::live(), play(&script));
        let all = || script.iter().flat_map(|(_, kernels)| kernels);
        prop_assert_eq!(account.linked, all().flatten().count() as u64);
        prop_assert_eq!(account.unreported, all().filter(|slot| slot.is_none()).count() as u64);
        for record in &out {
            if let Event::Work(work) = &record.event {
                let launch = record.links.launch.as_ref().unwrap();
                prop_assert_eq!(launch.time.start, work.time.duration());
            }
        }
        let totals: BTreeMap<_, _> = summaries(&out).into_iter().collect();
        for (n, (_, kernels)) in script.iter().enumerate() {
            let start = 10 * (n as u64 + 1);
            prop_assert_eq!(totals[&*start.to_string()], start * kernels.iter().flatten().count() as u64);
        }
    }

    #[test]
    fn eviction_loses_no_record_and_leaves_no_flow_open(script in scripts(), limit in 0..6usize) {
        let limits = Limits { launches: limit, early_work: limit, open_ranges: limit };
        let (out, account) = run(Correlator::live_within(limits), play(&script));
        let kernels = script.iter().flat_map(|(_, kernels)| kernels).flatten().count();
        prop_assert_eq!(account.records_out(), (2 * script.len() + kernels) as u64);
        prop_assert!(account.linked == account.kernels || account.evicted > 0);
        prop_assert_eq!(summaries(&out).len(), script.len());

        let (mut seen, mut open_flows) = (BTreeSet::new(), 0);
        for Record { process, event, links } in &out {
            let named = [links.range, links.caller, links.launch.as_ref().map(|launch| launch.call)];
            prop_assert!(named.iter().flatten().all(|id| seen.contains(&(process, *id))));
            prop_assert!(seen.insert((process, links.id)));
            open_flows += links.expected_work;
            open_flows -= match event {
                Event::Unreported(missing) => missing.count,
                _ => u32::from(links.launch.is_some()),
            };
        }
        prop_assert_eq!(open_flows, 0);
    }
}
