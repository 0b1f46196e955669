//! Which ranges were kept, and the work that was kept of each.

use foldhash::HashMap;

use crate::correlate::sums::RangeSums;
use crate::record::{Correlation, Event, RangeSummary, Record, RecordId};

/// A range that the sink has had.
pub struct Sent {
    pub correlation: Correlation,
    pub sums: RangeSums,
}

enum State {
    Sent(Sent),
    Deferred(Box<Record>),
    Skipped,
}

/// The ranges that are not yet summed up, each with the range around it.
#[derive(Default)]
pub struct Ranges(HashMap<RecordId, (State, Option<RecordId>)>);

impl Ranges {
    pub fn defer(&mut self, range: &Record) {
        let around = self.unskipped(range.links.range);
        self.0.insert(range.links.id, (State::Deferred(Box::new(range.clone())), around));
    }

    pub fn skip(&mut self, range: &Record) {
        self.0.insert(range.links.id, (State::Skipped, self.unskipped(range.links.range)));
    }

    /// Skips a range if it was deferred, and says whether it was.
    pub fn abandon(&mut self, id: Option<RecordId>) -> bool {
        let Some((state @ State::Deferred(_), _)) = id.and_then(|id| self.0.get_mut(&id)) else {
            return false;
        };
        *state = State::Skipped;
        true
    }

    /// The innermost range from `id` outwards that was not skipped.
    pub fn unskipped(&self, mut id: Option<RecordId>) -> Option<RecordId> {
        while let (State::Skipped, around) = self.0.get(&id?)? {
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
            && matches!(self.0[&id].0, State::Deferred(_))
            && let Some((State::Deferred(record), outer)) = self.0.remove(&id)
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
        let Event::Range(range) = event else { return };
        // It is sent before it is known how much of its work is kept.
        range.launched = 0;
        let sums = RangeSums::new(range, self.sent(links.range).map(|outer| &outer.sums));
        let sent = Sent { correlation: range.correlation, sums };
        self.0.insert(links.id, (State::Sent(sent), links.range));
    }

    pub fn sent(&mut self, id: Option<RecordId>) -> Option<&mut Sent> {
        if let (State::Sent(sent), _) = self.0.get_mut(&id?)? { Some(sent) } else { None }
    }

    /// Forgets a range, and returns its summary if it was sent.
    pub fn sum_up(&mut self, id: RecordId) -> Option<RangeSummary> {
        let (State::Sent(sent), around) = self.0.remove(&id)? else { return None };
        Some(sent.sums.finish(self.sent(around).map(|outer| &mut outer.sums)))
    }

    pub fn innermost_first(&self) -> Vec<RecordId> {
        let mut all: Vec<_> = self.0.keys().copied().collect();
        all.sort_unstable_by(|one, other| other.cmp(one));
        all
    }
}
