//! Which range a thread is in, and what each range has launched.
//!
//! A range is summed up when nothing holds it: not its thread, not a launch that waits for work,
//! and not a range inside it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::HashMap;

use super::Sums;
use crate::record::{
    Correlation, Damage, Interval, Nanos, Range, RangeScope, RangeSummary, RecordId, Text, Tid,
    Work,
};

/// How many of a thread's newest open ranges are tried as the one around a record.
const SEARCH: usize = 64;

struct Node {
    name: Text,
    thread: Tid,
    scope: RangeScope,
    /// It ends at `Nanos::MAX` until its end is known.
    time: Interval,
    parent: Option<RecordId>,
    depth: u32,
    holds: u32,
    sums: Sums,
}

#[derive(Default)]
struct OpenOnThread {
    ranges: BTreeSet<RecordId>,
    known_ends: BinaryHeap<Reverse<(Nanos, RecordId)>>,
}

#[derive(Default)]
pub struct Ranges {
    nodes: HashMap<RecordId, Node>,
    threads: HashMap<Tid, OpenOnThread>,
    /// The ranges that wait for a `RangeEnd`.
    endless: HashMap<Correlation, RecordId>,
    /// Summaries that are ready to go out.
    pub finished: Vec<(RecordId, RangeSummary)>,
}

impl Ranges {
    /// Moves the thread on to `time.start`, and finds the innermost range that holds `time`.
    pub fn around(&mut self, thread: Tid, time: Interval) -> Option<RecordId> {
        self.pass(thread, time.start);
        let newest_first = self.threads.get(&thread)?.ranges.iter().rev().take(SEARCH);
        newest_first.copied().find(|id| self.nodes[id].time.contains(time))
    }

    /// Returns the range around the new one.
    pub fn open(&mut self, id: RecordId, range: &Range) -> Option<RecordId> {
        let known = Interval::new(range.start, range.end.unwrap_or(range.start)).forward();
        // Ranges that each start within the one before would otherwise form an endless chain.
        let may_outlast = range.end.is_none() && range.scope == RangeScope::Process;
        let parent = self.around(range.thread, known).filter(|_| !may_outlast);
        self.hold(parent);
        let node = Node {
            name: range.name.clone(),
            thread: range.thread,
            scope: range.scope,
            time: Interval::new(range.start, range.end.unwrap_or(Nanos::MAX)),
            parent,
            depth: parent.map_or(0, |parent| self.nodes[&parent].depth + 1),
            holds: 1,
            sums: Sums::default(),
        };
        self.nodes.insert(id, node);
        let thread = self.threads.entry(range.thread).or_default();
        thread.ranges.insert(id);
        match range.end {
            Some(end) => thread.known_ends.push(Reverse((end, id))),
            None => _ = self.endless.insert(range.correlation, id),
        }
        parent
    }

    /// Ends a range that came without an end, if there is one with this ID.
    pub fn end(&mut self, correlation: Correlation, time: Nanos) -> Option<RecordId> {
        let id = self.endless.remove(&correlation)?;
        let node = self.nodes.get_mut(&id)?;
        node.time.end = time;
        let thread = node.thread;
        match self.threads.get_mut(&thread) {
            // Another thread may have ended it, ahead of what this one is yet to report.
            Some(open) if node.scope == RangeScope::Process => {
                open.known_ends.push(Reverse((time, id)));
            }
            _ => self.leave(thread, id),
        }
        Some(id)
    }

    pub fn endless_len(&self) -> usize {
        self.endless.len()
    }

    /// The IDs of all but the `keep` newest ranges that wait for their end, innermost first.
    pub fn oldest_endless(&self, keep: usize) -> Vec<Correlation> {
        let mut all: Vec<_> = self.endless.iter().map(|(key, id)| (*id, *key)).collect();
        all.sort_unstable();
        all.into_iter().rev().skip(keep).map(|(_, correlation)| correlation).collect()
    }

    /// Moves every thread on to `time`.
    pub fn pass_all(&mut self, time: Nanos) {
        let threads: BTreeSet<_> = self.threads.keys().copied().collect();
        threads.into_iter().for_each(|thread| self.pass(thread, time));
    }

    pub fn hold(&mut self, range: Option<RecordId>) {
        if let Some(node) = range.and_then(|id| self.nodes.get_mut(&id)) {
            node.holds += 1;
        }
    }

    pub fn release(&mut self, mut range: Option<RecordId>) {
        while let Some(id) = range
            && let Some(node) = self.nodes.get_mut(&id)
        {
            node.holds -= 1;
            range = if node.holds == 0 { self.sum_up(id) } else { None };
        }
    }

    pub fn credit(&mut self, range: Option<RecordId>, work: &Work, damage: Option<Damage>) {
        let Some(node) = range.and_then(|id| self.nodes.get_mut(&id)) else { return };
        node.sums.add_work(work, damage);
    }

    fn pass(&mut self, thread: Tid, time: Nanos) {
        while let Some(open) = self.threads.get_mut(&thread)
            && let Some(&Reverse((end, id))) = open.known_ends.peek()
            && end <= time
        {
            open.known_ends.pop();
            self.leave(thread, id);
        }
    }

    fn leave(&mut self, thread: Tid, id: RecordId) {
        if let Some(open) = self.threads.get_mut(&thread) {
            open.ranges.remove(&id);
            if open.ranges.is_empty() {
                self.threads.remove(&thread);
            }
        }
        self.release(Some(id));
    }

    /// Returns the parent, which this range held.
    fn sum_up(&mut self, id: RecordId) -> Option<RecordId> {
        let Node { name, time, parent, depth, sums, .. } = self.nodes.remove(&id)?;
        let summary = sums.into_summary(name, time, depth);
        if let Some(parent) = parent.and_then(|parent| self.nodes.get_mut(&parent)) {
            parent.sums.add_inner(&summary);
        }
        self.finished.push((id, summary));
        parent
    }
}
