//! Joins the pieces of a rotated trace into the one run that they are of.
//!
//! Pieces share only their names, and the ranges that were open when one was full. They may be
//! read in any order, and some may be missing.

use std::collections::{BTreeMap, BTreeSet};

use rocspan_collector::record::{
    Correlation, Event, Nanos, Process, ProcessKey, Range, RangeEnd, RangeScope, Tid,
};

/// A process's host, ID and start.
type Identity = (Option<String>, u32, Nanos);

/// A range that several pieces may have.
struct Shared {
    /// The copy that knows most of its end.
    range: Range,
    unfinished: bool,
    /// The piece in which it began, unless it was found there unfinished.
    whole_in: Option<u32>,
}

/// What the end of a piece says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PieceEnd {
    /// The same for all pieces of one trace.
    pub trace: u64,
    /// From 1.
    pub number: u32,
    /// No piece follows it.
    pub is_last: bool,
}

#[derive(Default)]
pub struct Pieces {
    /// For each trace: one of its processes, and the pieces that were read to their ends.
    ends: BTreeMap<u64, (ProcessKey, BTreeMap<u32, bool>)>,
    runs: BTreeMap<Identity, Vec<ProcessKey>>,
    /// The pieces that were read of each process.
    numbers: BTreeMap<ProcessKey, BTreeSet<u32>>,
    ranges: BTreeMap<(ProcessKey, Tid, Nanos, Correlation, String), Shared>,
}

impl Pieces {
    /// Takes a process that was just found, and removes its marks if it is a piece. Returns the
    /// process that it is a further piece of, if that was found before.
    pub fn join(&mut self, key: ProcessKey, process: &mut Process) -> Option<ProcessKey> {
        let number: u32 = process.properties.get(Process::PIECE)?.parse().ok()?;
        let start = process.properties.get(Process::PIECE_OF)?.parse().ok()?;
        process.properties = process.properties.without(Process::PIECE).without(Process::PIECE_OF);
        let identity = (process.host.as_deref().map(Into::into), process.pid, start);
        let alike = self.runs.entry(identity).or_default();
        // A piece that is read twice is another process, and then found to be a duplicate.
        let earlier = alike.iter().copied().find(|it| !self.numbers[it].contains(&number));
        alike.extend(earlier.is_none().then_some(key));
        self.numbers.entry(earlier.unwrap_or(key)).or_default().insert(number);
        earlier
    }

    /// Notes a piece that is whole, and has this process in it.
    pub fn end(&mut self, key: ProcessKey, PieceEnd { trace, number, is_last }: PieceEnd) {
        self.ends.entry(trace).or_insert((key, BTreeMap::new())).1.insert(number, is_last);
    }

    /// A process of each trace that lacks a piece. Where pieces have no marks at their ends, only
    /// a hole among those of one process shows.
    pub fn incomplete(&self) -> Vec<ProcessKey> {
        let lacking = self
            .ends
            .values()
            .filter(|(_, read)| read.last_key_value() != Some((&(read.len() as u32), &true)));
        let with_holes = self.numbers.iter().filter(|(_, numbers)| {
            numbers.iter().zip(numbers.iter().skip(1)).any(|(one, next)| next - one > 1)
        });
        lacking.map(|(key, _)| *key).chain(with_holes.map(|(key, _)| *key)).collect()
    }

    /// Keeps a range that other pieces may have too, and says whether it has.
    pub fn share(&mut self, key: ProcessKey, range: &Range, unfinished: bool) -> bool {
        let whole_in = range.args.get(Range::FIRST_PIECE).and_then(|number| number.parse().ok());
        if !self.numbers.contains_key(&key) || whole_in.is_none() && !unfinished {
            return false;
        }
        let range = Range { args: range.args.without(Range::FIRST_PIECE), ..range.clone() };
        let name = (key, range.thread, range.start, range.correlation, range.name.to_string());
        let first = || Shared { range: range.clone(), unfinished, whole_in };
        let shared = self.ranges.entry(name).or_insert_with(first);
        shared.whole_in = shared.whole_in.and(whole_in);
        let sureness =
            |range: &Range, unfinished: bool| (!unfinished, range.end.unwrap_or(Nanos::MAX));
        if sureness(&range, unfinished) > sureness(&shared.range, shared.unfinished) {
            (shared.range, shared.unfinished) = (range, unfinished);
        }
        true
    }

    /// The ranges that were shared, each once.
    pub fn into_events(self) -> impl Iterator<Item = (ProcessKey, Event)> {
        let numbers = self.numbers;
        let events = move |((key, ..), shared): ((ProcessKey, _, _, _, _), Shared)| {
            let Shared { mut range, unfinished, whole_in } = shared;
            if whole_in.is_some_and(|piece| numbers[&key].contains(&piece)) {
                return [None, None];
            }
            let correlation = range.correlation;
            let end = range.end.take_if(|_| unfinished || range.scope == RangeScope::Process);
            let end = end.map(|time| Event::RangeEnd(RangeEnd { correlation, time, unfinished }));
            [Some(Event::Range(range)), end].map(|event| Some((key, event?)))
        };
        self.ranges.into_iter().flat_map(events).flatten()
    }
}
