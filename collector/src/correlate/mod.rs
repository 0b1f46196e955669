//! Joins GPU work to the calls that launched it, and both to their ranges.
//!
//! A source owes the correlator this:
//!
//! - [`Event::Process`] comes before the process's other records.
//! - Each thread's calls, ranges and marks come in the order of their starts, the outer one
//!   first. Disorder costs nesting, and never a link between a call and its work.
//! - So do those of different threads, for a helper's work to find the ranges that it serves. A
//!   live source that is in the middle of a launch says so with [`Correlator::begin_launch`].
//! - [`Call::launched`](crate::record::Call::launched) is exact. The correlator remembers a call
//!   only until that much work has come, which is what keeps its state small.
//! - From a recording, work comes after its call. From a live source it may come at any time.

mod allocations;
mod dependencies;
mod early_work;
mod emitter;
mod hangs;
mod holds;
mod open;
mod outstanding;
#[cfg(test)]
mod ownership_tests;
mod process;
mod ranges;
pub mod relink;
mod replays;
mod step_times;
mod steps;
mod sums;
#[cfg(test)]
mod tests;
mod threads;
mod window;

use std::collections::BTreeMap;

pub use outstanding::{Arrival, Outstanding, WorkCount};
use process::ProcessState;
pub use steps::{MAX_STEP_NS, MAX_STEP_RECORDS};
use window::{BATCH, Window};

use crate::record::{
    Event, Interval, Nanos, ProcessEnd, ProcessKey, Record, RecordCounts, Text, Tid,
};
use crate::sink::{Sink, SinkError};

/// The most records that are held back from the sink. They wait because a HIP call learns of its
/// work only from the HSA calls inside it. A launch with more than this inside it gets late work.
const MAX_HELD: usize = 1 << 15;
/// So many records are worth a call of the sink, and are still in the processor's cache.
const SETTLED: usize = 1 << 7;

/// The most that a live correlator keeps for each process. Beyond it, the oldest is evicted and
/// counted. What it keeps of ranges and their sums is bounded in proportion to `launches`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Calls that wait for their work.
    pub launches: usize,
    /// Operations that wait for their call.
    pub early_work: usize,
    /// Ranges that wait for their end.
    pub open_ranges: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { launches: 1 << 18, early_work: 1 << 16, open_ranges: 1 << 16 }
    }
}

/// Fills in the [`Links`](crate::record::Links) of a stream of records.
///
/// [`push`](Self::push) records, call [`drain`](Self::drain) often, and [`finish`](Self::finish).
#[derive(Default)]
pub struct Correlator {
    /// `None` for a recording.
    limits: Option<Limits>,
    processes: BTreeMap<ProcessKey, ProcessState>,
    window: Window,
    /// No call that is still to come starts before this. Only a recording can tell.
    latest_call: Option<Nanos>,
    account: RecordCounts,
}

impl Correlator {
    /// For a recording, whose calls come in the order of their starts. It never evicts, and takes
    /// work that no call waits for to have none.
    pub fn recording() -> Self {
        Self::default()
    }

    /// For a live source, under the default limits.
    pub fn live() -> Self {
        Self::live_within(Limits::default())
    }

    /// For a live source.
    pub fn live_within(limits: Limits) -> Self {
        Self { limits: Some(limits), ..Self::default() }
    }

    /// Takes the next record.
    pub fn push(&mut self, record: Record) {
        let key = record.process;
        let new = || ProcessState::new(key, self.limits);
        if let Event::ProcessEnd(end) = &record.event {
            let state = self.processes.remove(&key).unwrap_or_else(new);
            self.account += &state.end(end, &mut self.window);
            return;
        }
        match (&record.event, self.limits) {
            (Event::Call(call), None) => self.latest_call = Some(call.time.start),
            (Event::Range(range), None) => self.latest_call = Some(range.start),
            _ => {}
        }
        self.processes.entry(key).or_insert_with(new).push(record, &mut self.window);
    }

    /// Says that a thread has entered a launch, whose record comes only after later ones of other
    /// threads. Its work then belongs to the ranges that are open now.
    pub fn begin_launch(&mut self, process: ProcessKey, thread: Tid, start: Nanos) {
        self.processes.entry(process).and_modify(|state| state.begin_launch(thread, start));
    }

    /// Says that a process may have launched work in this time that no call shows, before its
    /// [`Event::Pause`] or [`Event::Loss`] comes. The steps that it touches are partial.
    pub fn note_untraced(&mut self, process: ProcessKey, time: Interval) {
        self.processes.entry(process).and_modify(|state| state.note_untraced(time));
    }

    /// Forgets a thread that has ended.
    pub fn end_thread(&mut self, process: ProcessKey, thread: Tid) {
        self.processes.entry(process).and_modify(|state| state.end_thread(thread));
    }

    /// In place of [`drain`](Self::drain), for a live source that has pushed each call together with
    /// those inside it. Nothing then needs to be held back.
    pub fn settle(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        if self.window.len() >= SETTLED {
            self.processes.values_mut().for_each(ProcessState::settle);
            self.window.release(self.window.next_position(), sink)?;
        }
        Ok(())
    }

    /// For a part of a trace: says which of a process's families of annotations are steps in the
    /// whole, and which are not.
    pub fn know_steps(&mut self, process: ProcessKey, families: Vec<(Text, bool)>) {
        self.processes.entry(process).and_modify(|state| state.know_steps(families));
    }

    /// Gives the sink the batches that are ready.
    pub fn drain(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        while self.window.len() >= MAX_HELD + BATCH || self.is_batch_final() {
            self.window.release_batch(self.window.next_position(), sink)?;
        }
        Ok(())
    }

    /// Whether no call of the oldest batch can get more work. Such a batch goes at once, while it
    /// is still in the processor's cache.
    fn is_batch_final(&self) -> bool {
        let Some(latest) = self.latest_call else { return false };
        let is_running =
            |record: &Record| matches!(&record.event, Event::Call(call) if call.time.end >= latest);
        self.window.len() > BATCH && !self.window.iter().take(BATCH).any(is_running)
    }

    /// Gives the sink all but the work that still waits for its call, and flushes it.
    pub fn flush(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        for state in self.processes.values_mut() {
            state.forget_stale(&mut self.window);
            state.report_waits(&mut self.window);
        }
        self.window.release_all(sink)?;
        sink.flush()
    }

    /// Ends the processes that are left, gives the sink everything, and returns the account of all
    /// processes. The sink is still to be finished.
    pub fn finish(mut self, sink: &mut dyn Sink) -> Result<RecordCounts, SinkError> {
        while let Some(&key) = self.processes.keys().next() {
            self.push(Record::new(key, Event::ProcessEnd(Box::<ProcessEnd>::default())));
        }
        self.window.release_all(sink)?;
        Ok(self.account)
    }
}
