//! What is written comes back.

use std::collections::HashMap;
use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use rocspan_collector::record::{
    Call, Direction, Domain, Event, Fields, Operation, Range, RangeScope, Record, Transfer,
};
use rocspan_formats::pftrace::Dialect;
use rocspan_formats::rocprofv3::{AgentIndex, NameForm, Style};

use crate::every_kind::{self, call, correlate, kernel, open_range, range_end, work};
use crate::{read, sample, write, write_in};

/// The records with their links, in no order, and with each finished range in one piece.
fn meaning(records: &[Record]) -> Vec<String> {
    let by_id: HashMap<_, _> = records.iter().map(|it| (it.links.id, &it.event)).collect();
    let start = |id| by_id[&id].interval().map(|time| time.start);
    let ends = records.iter().filter_map(|record| match &record.event {
        Event::RangeEnd(end) if !end.unfinished => Some((record.links.range?, end.time)),
        _ => None,
    });
    let ends: HashMap<_, _> = ends.collect();
    let describe = |Record { event, links, .. }: &Record| {
        let event = match event.clone() {
            Event::RangeEnd(end) if !end.unfinished => return None,
            Event::Range(range) => {
                Event::Range(Range { end: range.end.or(ends.get(&links.id).copied()), ..range })
            }
            // It names its range by an ID, which depends on the order of the file.
            Event::RangeSummary(it) => {
                let sums = (
                    it.totals,
                    it.of_name.work,
                    &it.extents,
                    it.step.as_ref().map(|it| it.split.busy_ns()),
                );
                return Some(format!(
                    "{} {:?} {} {:?} {sums:?}",
                    it.name,
                    it.time,
                    it.depth,
                    it.kind()
                ));
            }
            other => other,
        };
        let launch = links.launch.as_ref().map(|launch| launch.time);
        let (range, caller) = (links.range.map(start), links.caller.map(start));
        Some(format!("{event:?} in {range:?} {caller:?} from {launch:?}, {:?}", links.damage))
    };
    let mut lines: Vec<_> = records.iter().filter_map(describe).collect();
    lines.sort();
    lines
}

#[track_caller]
fn assert_same(found: &[Record], expected: &[Record]) {
    let (found, expected) = (meaning(found), meaning(expected));
    let only = |one: &[String], other: &[String]| -> Vec<String> {
        one.iter().filter(|line| !other.contains(line)).cloned().collect()
    };
    let (missing, new) = (only(&expected, &found), only(&found, &expected));
    assert!(found == expected, "missing: {missing:#?}\nnew: {new:#?}");
}

fn assert_comes_back(records: &[Record]) {
    let restyled = Style {
        kernel_names: NameForm::Truncated,
        kernel_rename: true,
        agent_index: AgentIndex::TypeRelative,
        group_by_queue: true,
    };
    for dialect in
        [Dialect::Rocspan, Dialect::Rocprofv3(Style::default()), Dialect::Rocprofv3(restyled)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_in(dialect, records, file.path());
        assert_same(&read(file.path()).unwrap(), records);
    }
}

#[test]
fn what_has_one_of_rocprofv3s_words_for_its_own_name_comes_back() {
    let args =
        Fields::from_iter([("tid", "1"), ("thread_id", "2"), ("kind", "3"), ("symbol", "4")]);
    let calls = ["roctx_api", "hip_api", "marker_api", "kernel_dispatch"].into_iter().zip(1..).map(
        |(library, id)| {
            let domain = Domain::Other(library.into());
            Event::Call(Call { domain, args: args.clone(), ..call(id, 100 * id, 100 * id + 50, 0) })
        },
    );
    let copies = [Direction::Fill, Direction::Unknown].into_iter().zip([600, 700]).map(
        |(direction, start)| {
            work(
                0,
                start,
                start + 10,
                Operation::Transfer(Transfer { direction, ..Transfer::default() }),
            )
        },
    );
    assert_comes_back(&correlate(vec![calls.chain(copies).collect()]));
}

#[test]
fn a_fill_that_is_drawn_as_its_kernel_comes_back() {
    let Operation::Kernel(kernel) = kernel() else { panic!() };
    let (direction, kernel) = (Direction::Fill, Some(Box::new(kernel)));
    let fill = Transfer { direction, kernel, bytes: Some(64), ..Transfer::default() };
    assert_comes_back(&correlate(vec![vec![work(0, 100, 110, Operation::Transfer(fill))]]));
}

#[test]
fn every_kind_of_record_comes_back() {
    let records = every_kind::records();
    let is_late =
        |record: &Record| record.links.launch.as_ref().is_some_and(|it| it.flow.is_none());
    assert!(records.iter().any(is_late));
    assert!(records.iter().any(|record| matches!(record.event, Event::Unreported(_))));
    assert_comes_back(&records);
}

/// A new kind of event fails to compile here until it is listed, and then fails the test until
/// `every_kind` has one.
#[test]
fn the_trace_of_every_kind_has_every_kind() {
    macro_rules! assert_has {
        ($($kind:ident),*) => {
            // No file keeps what is pending, or the end of a thread.
            let _ = |event: &Event| match event { $(Event::$kind(_))|* | Event::Pending(_) | Event::ThreadEnd(_) => () };
            let records = every_kind::records();
            $(assert!(records.iter().any(|it| matches!(it.event, Event::$kind(_))), stringify!($kind));)*
        };
    }
    assert_has! {
        Process, Thread, Agent, Clock, Call, Range, RangeEnd, Mark, Work, Memory, CodeObject, Counter,
        Sample, UntimedKernel, ThreadTrace, SideFile, Pause, Loss, RangeSummary, Unreported, ProcessEnd,
        Gap, Wait, HostCallback, Barrier
    }
}

#[test]
fn the_stored_file_of_format_1_gives_what_it_was_written_from() {
    assert_same(&read(&sample("format-1.pftrace")).unwrap(), &every_kind::of_the_sample());
}

#[test]
#[ignore = "stores the sample of a new format"]
fn store_sample() {
    let name = format!("format-{}.pftrace", rocspan_formats::pftrace::FORMAT_VERSION);
    write(&every_kind::records(), &sample(&name));
}

#[test]
fn a_file_that_is_cut_off_anywhere_gives_more_the_longer_it_is() {
    let whole = fs::read(sample("format-1.pftrace")).unwrap();
    let (file, mut most) = (tempfile::NamedTempFile::new().unwrap(), 0);
    for len in (30..whole.len()).step_by(7) {
        fs::write(&file, &whole[..len]).unwrap();
        let records = read(file.path()).unwrap();
        let timed = records.iter().filter(|record| record.event.interval().is_some()).count();
        assert!(timed >= most, "{len} bytes");
        most = timed;
    }
    assert!(most > 10);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    /// Steps are a launch (0, 1), its work (2), push, pop, start, stop, and a flush.
    #[test]
    fn any_live_trace_comes_back(steps in vec((0..8usize, 0..300u64), 0..60)) {
        let mut batches = vec![Vec::new()];
        let (mut waiting, mut pushed, mut started) = (Vec::new(), Vec::new(), Vec::new());
        for ((step, length), id) in steps.into_iter().zip(1..) {
            let now = 100 * id;
            let event = match step {
                0 | 1 => {
                    waiting.extend([id].repeat(step + 1));
                    Some(Event::Call(call(id, now, now + length % 90, step as u32 + 1)))
                }
                2 => waiting.pop().map(|id| work(id, now, now + length, kernel())),
                3 => {
                    pushed.push(id);
                    Some(open_range(id, now, RangeScope::Thread))
                }
                4 => pushed.pop().map(|id| range_end(id, now)),
                5 => {
                    started.insert(0, id);
                    Some(open_range(id, now, RangeScope::Process))
                }
                6 => started.pop().map(|id| range_end(id, now)),
                _ => {
                    batches.push(Vec::new());
                    None
                }
            };
            batches.last_mut().unwrap().extend(event);
        }
        assert_comes_back(&correlate(batches));
    }
}
