//! Live work that came before the call that launched it.

use foldhash::HashMap;

use crate::record::{Correlation, Nanos, Record};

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
