//! Which range a thread is in, and what each range has launched.
//!
//! A range is summed up when nothing holds it: not its thread, not a launch that waits for work,
//! and not a range inside it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::HashMap;

use super::sums::RangeSums;
use crate::record::{
    Correlation, Damage, Interval, Nanos, Range, RangeScope, RangeSummary, RecordId, Tid, Wait,
    WaitKind, Work,
};

/// How many of a thread's newest open ranges are tried as the one around a record.
const MAX_SEARCHED: usize = 64;

struct Node {
    thread: Tid,
    scope: RangeScope,
    parent: Option<RecordId>,
    holds: u32,
    sums: RangeSums,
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
        let newest_first = self.threads.get(&thread)?.ranges.iter().rev().take(MAX_SEARCHED);
        newest_first.copied().find(|id| self.nodes[id].sums.contains(time))
    }

    /// Returns the range around the new one.
    pub fn open(&mut self, id: RecordId, range: &Range) -> Option<RecordId> {
        let known = Interval::new(range.start, range.end.unwrap_or(range.start)).forward();
        // Ranges that each start within the one before would otherwise form an endless chain.
        let may_outlast = range.end.is_none() && range.scope == RangeScope::Process;
        let parent = self.around(range.thread, known).filter(|_| !may_outlast);
        self.hold(parent);
        let sums = RangeSums::new(range, parent.map(|parent| &self.nodes[&parent].sums));
        let node = Node { thread: range.thread, scope: range.scope, parent, holds: 1, sums };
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
        node.sums.end = Some(time);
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

    /// The newest ranges that wait for their end, the outer ones first.
    pub fn waits(&self, most: usize, now: Nanos) -> Vec<Wait> {
        let wait = |correlation| {
            let Node { thread, sums, .. } = &self.nodes[&self.endless[&correlation]];
            let (name, time) = (sums.name.clone(), Interval::new(sums.start, now));
            Wait { kind: WaitKind::Range, thread: *thread, name, time, correlation, operations: 0 }
        };
        self.oldest_endless(0).into_iter().take(most).rev().map(wait).collect()
    }

    /// Moves every thread on to `time`.
    pub fn pass_all(&mut self, time: Nanos) {
        let threads: BTreeSet<_> = self.threads.keys().copied().collect();
        threads.into_iter().for_each(|thread| self.pass(thread, time));
    }

    /// Keeps the range from being summed up, until [`release`](Self::release).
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
        let Node { parent, sums, .. } = self.nodes.remove(&id)?;
        let outer = parent.and_then(|parent| self.nodes.get_mut(&parent));
        let summary = sums.finish(outer.map(|outer| &mut outer.sums));
        self.finished.push((id, summary));
        parent
    }
}
