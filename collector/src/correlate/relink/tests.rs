use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::correlate::Correlator;
use crate::record::*;

/// What a thread does next: push, pop, or a launch of kernels that each come so many steps later,
/// if ever. With `true`, an HSA call inside the launch has the kernels' ID.
#[derive(Clone, Debug)]
enum Step {
    Push,
    Pop,
    Launch(bool, Vec<Option<usize>>),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let delays = vec(prop::option::weighted(0.9, 0..8usize), 0..3);
    let launch = (any::<bool>(), delays).prop_map(|(inner, delays)| Step::Launch(inner, delays));
    vec(prop_oneof![1 => Just(Step::Push), 1 => Just(Step::Pop), 2 => launch], 0..40)
}

fn correlated(steps: &[Step]) -> Vec<Record> {
    let mut slots = BTreeMap::from([(0, vec![Event::Process(Box::default())])]);
    let mut open = Vec::new();
    for (n, step) in steps.iter().enumerate() {
        let at = 10 * (n as u64 + 1);
        let mut add = |delay, event| slots.entry(n + delay).or_default().push(event);
        match step {
            Step::Push => {
                open.push(at);
                add(0, Event::Range(Range { start: at, correlation: at, ..Range::default() }));
            }
            Step::Pop => open.pop().into_iter().for_each(|correlation| {
                add(0, Event::RangeEnd(RangeEnd { correlation, time: at, unfinished: false }));
            }),
            Step::Launch(inner, delays) => {
                let owner = at + u64::from(*inner);
                for (id, domain) in [(at, Domain::Hip), (at + 1, Domain::Hsa)] {
                    let call = Call::new(0, Interval::new(id, at + 5), domain, "call".into(), id);
                    let launched = if id == owner { delays.len() as u32 } else { 0 };
                    add(0, Event::Call(Call { launched, ..call }));
                }
                for delay in delays.iter().flatten() {
                    let work = Work::new(
                        Interval::new(1000, 1000 + at),
                        owner,
                        0,
                        Placement::default(),
                        Operation::Kernel(Kernel::default()),
                    );
                    add(*delay, Event::Work(Box::new(work)));
                }
            }
        }
    }
    let (mut correlator, mut out) = (Correlator::live(), Vec::new());
    slots.into_values().flatten().for_each(|it| correlator.push(Record::new(ProcessKey(0), it)));
    correlator.finish(&mut out).unwrap();
    out
}

/// Holds a stream to what the correlator promises, and returns its account.
fn assert_sound(records: &[Record]) -> RecordCounts {
    let (mut seen, mut counted) = (BTreeSet::new(), RecordCounts::default());
    let (mut flows, mut ranges, mut unended) = (BTreeMap::new(), BTreeMap::new(), 0);
    for record @ Record { event, links, .. } in records {
        let named = [links.range, links.caller, links.launch.as_ref().map(|launch| launch.call)];
        assert!(named.iter().flatten().all(|id| seen.contains(id)), "{record:?}");
        assert!(seen.insert(links.id));
        counted.count(record);
        flows.insert(links.id, 0..links.expected_work);
        if let Some(Launch { call, flow: Some(flow), .. }) = links.launch.as_deref() {
            let left = flows.get_mut(call).unwrap();
            assert_eq!(left.start, *flow);
            left.start += if let Event::Unreported(missing) = event { missing.count } else { 1 };
        }
        match event {
            Event::Range(_) => {
                unended += 1;
                ranges.insert(links.id, (links.range, 0));
            }
            Event::RangeEnd(_) => unended -= 1,
            Event::Work(work) => {
                let mut around = links.range;
                while let Some((outer, kernel_ns)) = around.map(|id| ranges.get_mut(&id).unwrap()) {
                    *kernel_ns += work.time.duration();
                    around = *outer;
                }
            }
            Event::RangeSummary(summary) => {
                let (_, kernel_ns) = ranges.remove(&links.range.unwrap()).unwrap();
                assert_eq!(summary.totals.kernel_ns, kernel_ns);
            }
            _ => {}
        }
    }
    assert!(flows.values().all(|left| left.start == left.end));
    assert!(ranges.is_empty() && unended == 0);
    let Event::ProcessEnd(end) = &records.last().unwrap().event else { panic!("no end") };
    assert_eq!(RecordCounts { filtered: end.account.filtered, ..counted }, end.account);
    end.account.clone()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(256))]

    #[test]
    fn keeping_everything_changes_nothing(steps in steps()) {
        let (all, mut relinker, mut out) = (correlated(&steps), Relinker::of_whole_launches(), vec![]);
        all.iter().for_each(|record| relinker.keep(record));
        relinker.drain(&mut out).unwrap();
        // What has turned out to be no step is not split any further.
        let settled = |mut record: Record| {
            if let Event::RangeSummary(it) = &mut record.event {
                it.step.take_if(|_| it.owner.candidate.as_ref().and_then(|it| it.is_step()) != Some(true));
            }
            record
        };
        prop_assert!(out.into_iter().map(settled).eq(all.into_iter().map(settled)));
    }

    #[test]
    fn any_choice_of_records_is_sound(steps in steps(), choices in vec((0..4, 0..12), 512)) {
        let (all, mut relinker, mut out) = (correlated(&steps), Relinker::of_any_records(), vec![]);
        for (record, (choice, flush)) in all.iter().zip(choices) {
            match (&record.event, choice) {
                (Event::Range(_), 1) => relinker.defer(record),
                (Event::Range(_) | Event::Call(_) | Event::Work(_), 0) => relinker.skip(record),
                _ => relinker.keep(record),
            }
            if flush == 0 { relinker.flush(&mut out) } else { relinker.drain(&mut out) }.unwrap();
        }
        let (before, after) = (assert_sound(&all), assert_sound(&out));
        prop_assert_eq!(after.records_out() + after.filtered, before.records_out());
        prop_assert_eq!(after.unreported, before.unreported);
    }

    #[test]
    fn any_stretch_of_a_stream_is_sound(steps in steps(), from in 1..60usize, length in 0..60usize) {
        let (all, mut relinker, mut out) = (correlated(&steps), Relinker::of_whole_launches(), vec![]);
        all[..1].iter().chain(all.iter().skip(from).take(length)).for_each(|it| relinker.keep(it));
        relinker.end_all(|_| 0);
        relinker.drain(&mut out).unwrap();
        assert_sound(&out);
    }
}
