//! Which ranges were kept, and the work that was kept of each.

use std::sync::Arc;

use foldhash::HashMap;

use crate::correlate::sums::Ledger;
use crate::record::{Correlation, Event, Interval, Nanos, Owner, RangeSummary, Record, RecordId};

/// A range that the sink has had.
pub struct Sent {
    pub correlation: Correlation,
    /// `None` while it is open.
    pub end: Option<Nanos>,
    owner: Arc<Owner>,
    depth: u32,
}

enum State {
    Sent(Sent),
    Deferred(Box<Record>),
    Skipped,
}

#[derive(Default)]
pub struct Ranges {
    /// The ranges that are not yet summed up, each with the range around it.
    states: HashMap<RecordId, (State, Option<RecordId>)>,
    pub ledger: Ledger,
}

impl Ranges {
    pub fn defer(&mut self, range: &Record) {
        let around = self.unskipped(range.links.range);
        self.states.insert(range.links.id, (State::Deferred(Box::new(range.clone())), around));
    }

    pub fn skip(&mut self, range: &Record) {
        self.states.insert(range.links.id, (State::Skipped, self.unskipped(range.links.range)));
    }

    /// Skips a range if it was deferred, and says whether it was.
    pub fn abandon(&mut self, id: Option<RecordId>) -> bool {
        let Some((state @ State::Deferred(_), _)) = id.and_then(|id| self.states.get_mut(&id))
        else {
            return false;
        };
        *state = State::Skipped;
        true
    }

    /// The innermost range from `id` outwards that was not skipped.
    pub fn unskipped(&self, mut id: Option<RecordId>) -> Option<RecordId> {
        while let (State::Skipped, around) = self.states.get(&id?)? {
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
            && matches!(self.states[&id].0, State::Deferred(_))
            && let Some((State::Deferred(record), outer)) = self.states.remove(&id)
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
        let (Event::Range(range), Some(owner)) = (event, links.owners.innermost()) else { return };
        // It is sent before it is known how much of its work is kept.
        range.launched = 0;
        owner.candidate.iter().for_each(|candidate| self.ledger.steps.open(candidate));
        let depth = self.sent(links.range).map_or(0, |outer| outer.depth + 1);
        let sent =
            Sent { correlation: range.correlation, end: range.end, owner: owner.clone(), depth };
        self.states.insert(links.id, (State::Sent(sent), links.range));
    }

    pub fn sent(&mut self, id: Option<RecordId>) -> Option<&mut Sent> {
        if let (State::Sent(sent), _) = self.states.get_mut(&id?)? { Some(sent) } else { None }
    }

    /// Forgets a range, and returns its summary if it was sent. `whole` is the correlator's.
    pub fn sum_up(&mut self, id: RecordId, whole: Option<&RangeSummary>) -> Option<RangeSummary> {
        let Some((State::Sent(Sent { end, owner, depth, .. }), _)) = self.states.remove(&id) else {
            self.ledger.sum_up(whole?.owner.clone(), Interval::default(), 0);
            return None;
        };
        if whole.is_none_or(|it| it.step.as_ref().is_some_and(|step| step.is_partial)) {
            self.ledger.steps.make_partial(id);
        }
        let time = Interval::new(owner.start, end.unwrap_or(owner.start));
        let (mut summary, _) = self.ledger.sum_up(owner, time, depth);
        if let Some(whole) = whole {
            summary.is_known &= whole.is_known;
            summary.of_name.host_ns = whole.of_name.host_ns;
            summary.of_family.host_ns = whole.of_family.host_ns;
        }
        Some(summary)
    }

    pub fn innermost_first(&self) -> Vec<RecordId> {
        let mut all: Vec<_> = self.states.keys().copied().collect();
        all.sort_unstable_by(|one, other| other.cmp(one));
        all
    }
}
