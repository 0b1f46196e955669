//! Which step each range of a process is in.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use rocspan_collector::record::{Event, Nanos, Record, RecordId, Text};

use super::durations::StepDurations;

/// How many stretches of kept and left-out calls are remembered for work that comes late.
const MAX_STRETCHES: usize = 4096;

pub struct Step {
    pub kind: Text,
    pub start: Nanos,
    pub records: usize,
    /// Its records so far, or `None` if they are passed on as they come.
    pub held: Option<Vec<Record>>,
    /// The ranges inside it whose summary has not come.
    pub inner: BTreeMap<RecordId, Record>,
}

#[derive(Default)]
pub struct Steps {
    pub durations: StepDurations,
    pub open: HashMap<RecordId, Step>,
    step_of: HashMap<RecordId, RecordId>,
    /// For calls outside steps: the first call of each stretch, and whether that stretch is kept.
    /// The newest is first.
    stretches: VecDeque<(RecordId, bool)>,
}

impl Steps {
    /// The step that a record is in. A range that is in none begins one, which may be held.
    pub fn enter(&mut self, record: &Record, hold: bool) -> Option<(RecordId, &mut Step)> {
        let links = &record.links;
        let around = links.range.and_then(|range| self.step_of.get(&range)).copied();
        let Event::Range(range) = &record.event else {
            let step = self.open.get_mut(&around?)?;
            if let (Event::RangeSummary(_), Some(range)) = (&record.event, links.range) {
                self.step_of.remove(&range);
                step.inner.remove(&range);
            }
            return Some((around?, step));
        };
        let id = around.unwrap_or(links.id);
        self.step_of.insert(links.id, id);
        let step = self.open.entry(id).or_insert_with(|| Step {
            kind: links.owners.innermost().map_or(&range.name, |it| &it.family).clone(),
            start: range.start,
            records: 0,
            held: hold.then(Vec::new),
            inner: BTreeMap::new(),
        });
        if around.is_some() {
            step.inner.insert(links.id, record.clone());
        }
        Some((id, step))
    }

    pub fn remove(&mut self, id: RecordId) -> Option<Step> {
        let step = self.open.remove(&id)?;
        for range in step.inner.keys().chain([&id]) {
            self.step_of.remove(range);
        }
        Some(step)
    }

    pub fn keep_from(&mut self, call: RecordId, kept: bool) {
        if self.stretches.front().is_none_or(|(_, so_far)| *so_far != kept) {
            self.stretches.truncate(MAX_STRETCHES - 1);
            self.stretches.push_front((call, kept));
        }
    }

    pub fn was_kept(&self, call: RecordId) -> bool {
        self.stretches.iter().find(|(from, _)| *from <= call).is_none_or(|(_, kept)| *kept)
    }
}
