//! The newest records of one process, and what they need of older ones.

use std::collections::{BTreeMap, VecDeque};

use rocspan_collector::correlate::relink::Relinker;
use rocspan_collector::record::{
    Event, Nanos, Process, ProcessEnd, ProcessKey, Record, RecordId, Work,
};

use super::context::{Names, OpenRanges};

#[derive(Default)]
pub struct Tape {
    /// Each with the time at which it was over.
    records: VecDeque<(Nanos, Record)>,
    /// About how much memory those take.
    pub bytes: usize,
    /// The latest time that a record has named.
    pub now: Nanos,
    pub end: Option<ProcessEnd>,
    names: Names,
    /// Of the records that were dropped: the ranges and launches that later ones may belong to.
    ranges: OpenRanges,
    launches: BTreeMap<RecordId, Record>,
    dropped: u64,
    /// When the newest of them was over.
    dropped_until: Nanos,
}

impl Tape {
    pub fn push(&mut self, record: &Record) {
        let time = match &record.event {
            Event::Clock(anchor) => anchor.time,
            Event::RangeEnd(end) => end.time,
            Event::ProcessEnd(end) => self.end.insert((**end).clone()).time,
            event => event.interval().map_or(self.now, |time| time.forward().end),
        };
        self.now = self.now.max(time);
        if !self.names.take(record) && self.end.is_none() {
            self.bytes += weight(&record.event);
            self.records.push_back((time, record.clone()));
        }
    }

    /// When the oldest record was over.
    pub fn oldest(&self) -> Option<Nanos> {
        self.records.front().map(|(time, _)| *time)
    }

    pub fn drop_before(&mut self, time: Nanos) {
        while self.oldest().is_some_and(|oldest| oldest < time) {
            self.drop_oldest();
        }
    }

    pub fn drop_oldest(&mut self) {
        let Some((time, record)) = self.records.pop_front() else { return };
        self.bytes -= weight(&record.event);
        self.dropped_until = self.dropped_until.max(time);
        self.ranges.take(&record);
        self.dropped += match &record.event {
            Event::Loss(loss) => loss.count,
            event => u64::from(event.interval().is_some()),
        };
        if let Some(launch) = record.links.launch.as_ref().filter(|it| it.flow.is_some())
            && let Some(call) = self.launches.get_mut(&launch.call)
        {
            let count = if let Event::Unreported(it) = &record.event { it.count } else { 1 };
            call.links.expected_work = call.links.expected_work.saturating_sub(count);
            if call.links.expected_work == 0 {
                self.launches.remove(&launch.call);
            }
        } else if record.links.expected_work > 0 {
            self.launches.insert(record.links.id, record);
        }
    }

    /// Begins the process in an excerpt, and returns the records that it is then to keep.
    /// `filter` says why these are all.
    pub fn play(
        &self,
        key: ProcessKey,
        filter: &str,
        excerpt: &mut Relinker,
    ) -> impl Iterator<Item = &Record> + use<'_> {
        let process = Process::filtered(&self.names.process, filter, self.dropped_until);
        self.names.introduce(key, process, excerpt);
        let ranges = self.ranges.0.values().flat_map(|(range, end)| [range].into_iter().chain(end));
        let mut older: Vec<_> = ranges.chain(self.launches.values()).collect();
        older.sort_unstable_by_key(|record| record.links.id);
        older.into_iter().chain(self.records.iter().map(|(_, record)| record))
    }

    /// The end of what [`play`](Self::play) gives.
    pub fn end_so_far(&self) -> ProcessEnd {
        let mut end = self.end.clone().unwrap_or_default();
        end.time = self.now;
        end.account.filtered += self.dropped - (self.ranges.0.len() + self.launches.len()) as u64;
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
    size_of::<(Nanos, Record)>() + own
}
