//! The mending of one process's records.

use foldhash::HashMap;

use super::calls::{Calls, InFlight};
use super::queue::Queue;
use super::ranges::Ranges;
use crate::record::{
    Correlation, Event, Links, Nanos, ProcessEnd, ProcessKey, RangeEnd, Record, RecordCounts,
    RecordId, Unreported,
};

#[derive(Default)]
pub struct ProcessState {
    key: ProcessKey,
    highest_id: RecordId,
    /// The latest end of a record that was kept.
    now: Nanos,
    account: RecordCounts,
    calls: Calls,
    ranges: Ranges,
    /// The IDs that calls which were skipped gave to work, and how much of that is to come.
    orphans: HashMap<Correlation, u32>,
}

impl ProcessState {
    pub fn new(key: ProcessKey) -> Self {
        Self { key, ..Self::default() }
    }

    pub fn keep(&mut self, record: &Record, queue: &mut Queue) {
        let mut record = record.clone();
        let (event, links) = (&mut record.event, &mut record.links);
        self.highest_id = self.highest_id.max(links.id);
        match event {
            Event::RangeEnd(end) => {
                let id = links.range;
                if self.ranges.unskipped(id) != id || self.admit(id, queue).is_none() {
                    return;
                }
                self.ranges.sent(id).into_iter().for_each(|range| range.end = Some(end.time));
                self.now = self.now.max(end.time);
            }
            Event::RangeSummary(summary) => {
                let Some(anew) = links.range.and_then(|id| self.ranges.sum_up(id)) else { return };
                **summary = anew;
            }
            _ => links.range = self.admit(links.range, queue),
        }
        match event {
            Event::Range(_) => self.ranges.open(&mut record),
            Event::Call(call) => {
                links.caller = self.calls.enter(call, links, true);
                self.calls.expect(call, links, queue);
            }
            Event::Work(work) => {
                self.link(&mut work.correlation, 1, links, queue);
                if let Some(range) = self.ranges.sent(links.range) {
                    range.sums.add_work(work, links.damage);
                }
            }
            Event::Unreported(it) => self.link(&mut it.correlation, it.count, links, queue),
            _ => {}
        }
        self.send(record, queue);
    }

    pub fn skip(&mut self, record: &Record, queue: &mut Queue) {
        let (event, links) = (&record.event, &record.links);
        self.account.filtered += u64::from(event.interval().is_some() || event.is_untimed());
        let (correlation, count) = match event {
            Event::Range(_) => return self.ranges.skip(record),
            Event::RangeEnd(_) => {
                return self.account.filtered += u64::from(self.ranges.abandon(links.range));
            }
            Event::Call(call) => {
                self.calls.enter(call, links, false);
                let orphans = (call.launched > 0).then_some((call.correlation, call.launched));
                return self.orphans.extend(orphans);
            }
            Event::Work(work) => (work.correlation, 1),
            Event::Unreported(missing) => (missing.correlation, missing.count),
            _ => return,
        };
        self.is_orphan(correlation, count);
        links.launch.iter().for_each(|launch| _ = self.calls.arrive(launch, count, queue));
    }

    pub fn defer(&mut self, range: &Record) {
        self.highest_id = self.highest_id.max(range.links.id);
        self.ranges.defer(range);
    }

    pub fn awaits(&self, Record { event, links, .. }: &Record) -> bool {
        match (event, &links.launch) {
            (Event::Call(call), _) => self.calls.is_part_of_a_launch(call, links),
            (_, Some(launch)) => self.calls.in_flight.contains_key(&launch.call),
            _ => false,
        }
    }

    pub fn launches_in_flight(&self) -> usize {
        self.calls.in_flight.len()
    }

    pub fn end(mut self, end: &ProcessEnd, queue: &mut Queue) -> RecordCounts {
        let time = self.now.max(end.time);
        let missing = |InFlight { launch, left, correlation, range, .. }: &InFlight| {
            let missing = Unreported { correlation: *correlation, count: *left, until: time };
            (launch.clone(), *range, missing)
        };
        let mut missing: Vec<_> = self.calls.in_flight.values().map(missing).collect();
        missing.sort_unstable_by_key(|(launch, ..)| launch.call);
        for (launch, range, missing) in missing {
            let mut record = self.new_record(Event::Unreported(Box::new(missing)), range);
            record.links.launch = Some(Box::new(launch));
            self.keep(&record, queue);
        }
        for id in self.ranges.innermost_first() {
            if let Some(range) = self.ranges.sent(Some(id)).filter(|range| range.end.is_none()) {
                let end = RangeEnd { correlation: range.correlation, time, unfinished: true };
                let record = self.new_record(Event::RangeEnd(end), Some(id));
                self.keep(&record, queue);
            }
            if let Some(summary) = self.ranges.sum_up(id) {
                queue.push(self.new_record(Event::RangeSummary(Box::new(summary)), Some(id)));
            }
        }
        self.account.evicted += end.account.evicted;
        self.account.filtered += end.account.filtered;
        let end = ProcessEnd { time, account: self.account.clone() };
        queue.push(self.new_record(Event::ProcessEnd(Box::new(end)), None));
        self.account
    }

    /// Joins work to what is left of its launch. If the call that had its ID was skipped, it takes
    /// the ID of the call or range around that one, as it would had that call never been traced. So
    /// a file that is read back still tells where the work belongs.
    fn link(&mut self, id: &mut Correlation, count: u32, links: &mut Links, queue: &mut Queue) {
        let is_orphan = self.is_orphan(*id, count);
        let mut heir = self.ranges.sent(links.range).map(|range| range.correlation);
        links.launch = links.launch.take().and_then(|mut launch| {
            let flow = self.calls.flow(&launch, (*id, count), queue);
            let launcher = self.calls.arrive(&launch, count, queue);
            let is_kept = launcher.is_some() || self.calls.is_inside(launch.thread, launch.call);
            (launch.flow, heir) = (flow, if is_kept { launcher } else { heir });
            is_kept.then_some(launch)
        });
        *id = heir.filter(|heir| is_orphan && *heir != 0).unwrap_or(*id);
    }

    /// Counts off work with this ID, and says whether its call was skipped.
    fn is_orphan(&mut self, correlation: Correlation, count: u32) -> bool {
        let Some(left) = self.orphans.get_mut(&correlation) else { return false };
        *left = left.saturating_sub(count);
        if *left == 0 {
            self.orphans.remove(&correlation);
        }
        true
    }

    fn admit(&mut self, range: Option<RecordId>, queue: &mut Queue) -> Option<RecordId> {
        self.ranges.admit(range, |deferred| {
            self.account.count(&deferred);
            queue.push(deferred);
        })
    }

    fn send(&mut self, record: Record, queue: &mut Queue) {
        self.now = self.now.max(record.event.interval().unwrap_or_default().forward().end);
        self.account.count(&record);
        queue.push(record);
    }

    fn new_record(&mut self, event: Event, range: Option<RecordId>) -> Record {
        self.highest_id = RecordId(self.highest_id.0.saturating_add(1));
        let links = Links { id: self.highest_id, range, ..Links::default() };
        Record { process: self.key, event, links }
    }
}
