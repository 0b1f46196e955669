//! Who waits for whom: launches for their work, and work for its launch.

use foldhash::HashMap;

use crate::record::{Correlation, Launch, Nanos, Record, RecordId};

/// A call or range whose work has not all come.
pub struct Pending {
    /// The record that has the ID.
    pub id: RecordId,
    /// With the flow that comes next. `None` where a range has the ID.
    pub launch: Option<Launch>,
    pub range: Option<RecordId>,
    pub remaining: u32,
}

/// What one piece of work gets from its launch.
pub struct Claim {
    pub launch: Option<Launch>,
    pub range: Option<RecordId>,
    /// No more is to come from that launch.
    pub last: bool,
}

#[derive(Default)]
pub struct Launches(HashMap<Correlation, Pending>);

impl Launches {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the launch that had this ID before, if that still waited.
    pub fn insert(&mut self, correlation: Correlation, pending: Pending) -> Option<Pending> {
        self.0.insert(correlation, pending)
    }

    pub fn claim(&mut self, correlation: Correlation) -> Option<Claim> {
        let pending = self.0.get_mut(&correlation)?;
        if pending.remaining == 1 {
            let Pending { launch, range, .. } = self.0.remove(&correlation)?;
            return Some(Claim { launch, range, last: true });
        }
        let claim = Claim { launch: pending.launch.clone(), range: pending.range, last: false };
        pending.remaining -= 1;
        if let Some(Launch { flow: Some(flow), .. }) = &mut pending.launch {
            *flow += 1;
        }
        Some(claim)
    }

    /// Removes all but the `keep` newest, and returns them oldest first.
    pub fn take_oldest(&mut self, keep: usize) -> Vec<(Correlation, Pending)> {
        let mut all: Vec<_> = self.0.drain().collect();
        all.sort_unstable_by_key(|(_, pending)| pending.id);
        self.0.extend(all.drain(all.len().saturating_sub(keep)..));
        all
    }
}

/// Work that came before its call.
#[derive(Default)]
pub struct EarlyWork {
    by_correlation: HashMap<Correlation, Vec<Record>>,
    len: usize,
}

impl EarlyWork {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, correlation: Correlation, work: Record) {
        self.by_correlation.entry(correlation).or_insert_with(|| Vec::with_capacity(1)).push(work);
        self.len += 1;
    }

    pub fn take(&mut self, correlation: Correlation) -> Vec<Record> {
        let work = self.by_correlation.remove(&correlation).unwrap_or_default();
        self.len -= work.len();
        work
    }

    /// Removes at least all but the `keep` newest, and returns them oldest first.
    pub fn take_oldest(&mut self, keep: usize) -> Vec<Record> {
        let mut ids: Vec<_> = self.by_correlation.values().flatten().map(|w| w.links.id).collect();
        ids.sort_unstable();
        let newest_to_go = ids.iter().rev().nth(keep).copied();
        self.take_if(|first| Some(first.links.id) <= newest_to_go)
    }

    /// Removes the work that has waited since before `time`, and returns it oldest first.
    pub fn take_before(&mut self, time: Nanos) -> Vec<Record> {
        self.take_if(|first| first.event.interval().is_some_and(|ran| ran.end < time))
    }

    fn take_if(&mut self, goes: impl Fn(&Record) -> bool) -> Vec<Record> {
        let groups = self.by_correlation.extract_if(|_, work| goes(&work[0]));
        let mut taken: Vec<_> = groups.flat_map(|(_, work)| work).collect();
        taken.sort_unstable_by_key(|work| work.links.id);
        self.len -= taken.len();
        taken
    }
}
