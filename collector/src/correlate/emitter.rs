//! Sends one process's records on: counts them, and makes those that no source does.

use super::window::Window;
use crate::record::{
    Correlation, Event, Launch, Links, Nanos, Owners, ProcessEnd, ProcessKey, RangeEnd,
    RangeSummary, Record, RecordCounts, RecordId, Unreported,
};

#[derive(Default)]
pub struct Emitter {
    pub process: ProcessKey,
    /// The latest time that any record has named.
    pub now: Nanos,
    pub counts: RecordCounts,
    next_id: RecordId,
}

impl Emitter {
    pub fn new(process: ProcessKey) -> Self {
        Self { process, ..Self::default() }
    }

    pub fn advance_to(&mut self, time: Nanos) {
        self.now = self.now.max(time);
    }

    pub fn new_id(&mut self) -> RecordId {
        let id = self.next_id;
        self.reserve(id);
        id
    }

    /// Keeps new IDs above one that a record has already.
    pub fn reserve(&mut self, id: RecordId) {
        self.next_id = self.next_id.max(RecordId(id.0.saturating_add(1)));
    }

    pub fn send(&mut self, record: Record, out: &mut Window) {
        self.counts.count(&record);
        out.push(record);
    }

    /// The record for `count` operations of a launch that are not waited for any longer.
    pub fn unreported(
        &mut self,
        correlation: Correlation,
        count: u32,
        launch: Option<Launch>,
        (range, owners): (Option<RecordId>, Owners),
    ) -> Record {
        let missing = Unreported { correlation, count, until: self.now };
        let mut record = self.new_record(Event::Unreported(Box::new(missing)), range);
        (record.links.launch, record.links.owners) = (launch.map(Box::new), owners);
        record
    }

    /// The end of a range that is still open, and is not waited for any longer.
    pub fn forced_end(&mut self, correlation: Correlation, range: Option<RecordId>) -> Record {
        let end = RangeEnd { correlation, time: self.now, unfinished: true };
        self.new_record(Event::RangeEnd(end), range)
    }

    pub fn send_summary(&mut self, range: RecordId, summary: RangeSummary, out: &mut Window) {
        let range = (!summary.owner.is_replayed).then_some(range);
        let record = self.new_record(Event::RangeSummary(Box::new(summary)), range);
        self.send(record, out);
    }

    /// Sends the process's last record, and returns its counts. Of the counts in `given`, it takes
    /// over those that no record shows: what an earlier stage evicted or filtered out.
    pub fn send_end(mut self, given: &ProcessEnd, out: &mut Window) -> RecordCounts {
        self.counts.evicted = self.counts.evicted.saturating_add(given.account.evicted);
        self.counts.filtered = self.counts.filtered.saturating_add(given.account.filtered);
        let end = ProcessEnd { time: self.now, account: self.counts.clone() };
        out.push(self.new_record(Event::ProcessEnd(Box::new(end)), None));
        self.counts
    }

    pub fn new_record(&mut self, event: Event, range: Option<RecordId>) -> Record {
        let links = Links { id: self.new_id(), range, ..Links::default() };
        Record { process: self.process, event, links }
    }
}
