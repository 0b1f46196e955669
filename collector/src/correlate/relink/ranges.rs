//! Which ranges were kept, and the work that was kept of each.

use foldhash::HashMap;

use crate::correlate::Sums;
use crate::record::{
    Correlation, Event, Interval, Nanos, Range, RangeSummary, Record, RecordId, Text,
};

pub struct Sent {
    name: Text,
    pub correlation: Correlation,
    start: Nanos,
    pub end: Option<Nanos>,
    depth: u32,
    pub sums: Sums,
}

enum Fate {
    Sent(Sent),
    Deferred(Box<Record>),
    Skipped,
}

/// The ranges that are not yet summed up, each with one that is around it.
#[derive(Default)]
pub struct Ranges(HashMap<RecordId, (Fate, Option<RecordId>)>);

impl Ranges {
    pub fn defer(&mut self, range: &Record) {
        let around = self.unskipped(range.links.range);
        self.0.insert(range.links.id, (Fate::Deferred(Box::new(range.clone())), around));
    }

    pub fn skip(&mut self, range: &Record) {
        self.0.insert(range.links.id, (Fate::Skipped, self.unskipped(range.links.range)));
    }

    /// Skips a range if it was deferred, and says whether it was.
    pub fn abandon(&mut self, id: Option<RecordId>) -> bool {
        let Some((fate @ Fate::Deferred(_), _)) = id.and_then(|id| self.0.get_mut(&id)) else {
            return false;
        };
        *fate = Fate::Skipped;
        true
    }

    /// The innermost range from `id` outwards that was not skipped.
    pub fn unskipped(&self, mut id: Option<RecordId>) -> Option<RecordId> {
        while let (Fate::Skipped, around) = self.0.get(&id?)? {
            id = *around;
        }
        id
    }

    /// The same, after giving `send` those that were deferred, the outermost first.
    pub fn admit(
        &mut self,
        id: Option<RecordId>,
        mut send: impl FnMut(Record),
    ) -> Option<RecordId> {
        let (mut around, mut deferred) = (self.unskipped(id), Vec::new());
        while let Some(id) = around
            && matches!(self.0[&id].0, Fate::Deferred(_))
            && let Some((Fate::Deferred(record), outer)) = self.0.remove(&id)
        {
            deferred.push(*record);
            around = self.unskipped(outer);
        }
        while let Some(mut record) = deferred.pop() {
            record.links.range = around;
            around = Some(record.links.id);
            self.open(&mut record);
            send(record);
        }
        around
    }

    /// Takes a range that is about to be sent, with its links mended.
    pub fn open(&mut self, Record { event, links, .. }: &mut Record) {
        let Event::Range(Range { name, correlation, start, end, launched, .. }) = event else {
            return;
        };
        // It goes before it is known how much of that work is kept.
        *launched = 0;
        let depth = self.sent(links.range).map_or(0, |around| around.depth + 1);
        let (name, sums) = (name.clone(), Sums::default());
        let sent = Sent { name, correlation: *correlation, start: *start, end: *end, depth, sums };
        self.0.insert(links.id, (Fate::Sent(sent), links.range));
    }

    pub fn sent(&mut self, id: Option<RecordId>) -> Option<&mut Sent> {
        if let (Fate::Sent(sent), _) = self.0.get_mut(&id?)? { Some(sent) } else { None }
    }

    /// Forgets a range, and returns its summary if it was sent.
    pub fn sum_up(&mut self, id: RecordId) -> Option<RangeSummary> {
        let (Fate::Sent(sent), around) = self.0.remove(&id)? else { return None };
        let time = Interval::new(sent.start, sent.end.unwrap_or(sent.start));
        let summary = sent.sums.into_summary(sent.name, time, sent.depth);
        self.sent(around).into_iter().for_each(|around| around.sums.add_inner(&summary));
        Some(summary)
    }

    pub fn innermost_first(&self) -> Vec<RecordId> {
        let mut all: Vec<_> = self.0.keys().copied().collect();
        all.sort_unstable_by(|one, other| other.cmp(one));
        all
    }
}
