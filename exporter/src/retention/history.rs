//! The newest records of one process, and what they need of older ones.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use rocspan_collector::correlate::Outstanding;
use rocspan_collector::correlate::relink::Relinker;
use rocspan_collector::record::{
    Event, Links, Nanos, Process, ProcessEnd, ProcessKey, Record, RecordId, Tid, WaitKind, Work,
};

use super::context::{Metadata, OpenRanges};

#[derive(Default)]
pub struct History {
    /// In the order of their arrival, with a hole for each that was dropped before an earlier one.
    records: VecDeque<Option<Record>>,
    /// How many arrived before the first of those.
    gone: usize,
    /// When each record was over, and how many arrived before it. The oldest is on top.
    by_time: BinaryHeap<Reverse<(Nanos, usize)>>,
    /// About how much memory those take.
    pub bytes: usize,
    /// The latest time that a record has named.
    pub now: Nanos,
    pub end: Option<ProcessEnd>,
    metadata: Metadata,
    /// Of the records that were dropped: the ranges and launches that later ones may belong to.
    ranges: OpenRanges,
    launches: Outstanding<RecordId, Record>,
    /// The calls that have been reported as blocked and have not returned, by thread and start.
    blocked: BTreeMap<(Tid, Nanos), Record>,
    dropped: u64,
    /// When the newest of them was over.
    dropped_until: Nanos,
}

impl History {
    pub fn push(&mut self, record: &Record) {
        let over = match &record.event {
            Event::Clock(anchor) => anchor.time,
            Event::RangeEnd(end) => end.time,
            Event::ProcessEnd(end) => self.end.insert((**end).clone()).time,
            event => event.interval().map_or(self.now, |time| time.forward().end),
        };
        // Work must not be dropped before its launch, which may have returned after it.
        let over = over.max(record.links.launch.as_ref().map_or(0, |it| it.time.forward().end));
        self.now = self.now.max(over);
        // A thread keeps its name until its records are dropped.
        let ends_thread = matches!(record.event, Event::ThreadEnd(_));
        if !ends_thread && self.metadata.take(record) || self.end.is_some() {
            return;
        }
        match &record.event {
            // A dump shows open ranges and pending work by itself.
            Event::Wait(wait) if wait.kind != WaitKind::Call => return,
            Event::Pending(_) => return,
            Event::Wait(wait) => {
                return drop(self.blocked.insert((wait.thread, wait.time.start), record.clone()));
            }
            Event::Call(call) => _ = self.blocked.remove(&(call.thread, call.time.start)),
            _ => {}
        }
        self.bytes += weight(&record.event);
        self.by_time.push(Reverse((over, self.gone + self.records.len())));
        self.records.push_back(Some(record.clone()));
        // Threads report out of step, so a record may come after newer ones have been dropped.
        self.drop_before(self.dropped_until);
    }

    /// Whether a dump must have it however old it is: it runs, or says that the trace is not whole.
    pub fn is_lasting(&self) -> bool {
        self.end.is_none() || !self.metadata.gaps.is_empty()
    }

    /// When the oldest record was over.
    pub fn oldest(&self) -> Option<Nanos> {
        self.by_time.peek().map(|Reverse((time, _))| *time)
    }

    pub fn drop_before(&mut self, time: Nanos) {
        while self.oldest().is_some_and(|oldest| oldest < time) {
            self.drop_oldest();
        }
    }

    pub fn drop_oldest(&mut self) {
        let Some(Reverse((time, arrival))) = self.by_time.pop() else { return };
        let Some(record) = self.records[arrival - self.gone].take() else { return };
        while self.records.pop_front_if(|record| record.is_none()).is_some() {
            self.gone += 1;
        }
        self.bytes -= weight(&record.event);
        self.dropped_until = self.dropped_until.max(time);
        self.ranges.take(&record);
        if let Event::ThreadEnd(_) = record.event {
            self.metadata.take(&record);
        }
        self.dropped += match &record.event {
            Event::Loss(loss) => loss.count,
            event => u64::from(event.interval().is_some()) * event.count(),
        };
        if let (Some(launch), Some((_, count))) = (&record.links.launch, record.event.operations())
        {
            self.launches.arrive(launch.call, launch.expected(count));
        } else {
            self.launches.expect(record.links.id, record.links.expected_work, record);
        }
    }

    /// Begins the process in a relinker, and returns the records that it is then to keep.
    /// `filter` says why these are all.
    pub fn play(
        &self,
        key: ProcessKey,
        filter: &str,
        relinker: &mut Relinker,
    ) -> impl Iterator<Item = Cow<'_, Record>> + use<'_> {
        let process = Process::filtered(&self.metadata.process, filter, self.dropped_until);
        self.metadata.introduce(key, process, relinker);
        let ranges = self.ranges.0.values().flat_map(|(range, end)| [range].into_iter().chain(end));
        let launches = self.launches.iter().map(|(call, work)| {
            let links = Links { expected_work: work.remaining(), ..call.links.clone() };
            Cow::Owned(Record { links, ..call.clone() })
        });
        let mut older: Vec<_> = ranges.map(Cow::Borrowed).chain(launches).collect();
        older.sort_unstable_by_key(|record| record.links.id);
        older
            .into_iter()
            .chain(self.records.iter().flatten().chain(self.blocked.values()).map(Cow::Borrowed))
    }

    /// The end of what [`play`](Self::play) gives.
    pub fn end_so_far(&self) -> ProcessEnd {
        let mut end = self.end.clone().unwrap_or_default();
        end.time = self.now;
        let ranges = self.ranges.0.values().filter(|(range, _)| !range.event.is_replay()).count();
        end.account.filtered += self.dropped - (ranges + self.launches.len()) as u64;
        end
    }
}

/// Texts are counted for each record that has them, although most are shared.
fn weight(event: &Event) -> usize {
    let own = match event {
        Event::Call(call) => call.args.bytes(),
        Event::Range(range) => range.name.len(),
        Event::Mark(mark) => mark.name.len(),
        Event::RangeEnd(_) => 0,
        // The largest of those that are boxed, with its launch.
        _ => size_of::<Work>() + 96,
    };
    size_of::<(Nanos, usize, Record)>() + own
}
