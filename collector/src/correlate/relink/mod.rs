//! Mends the links of a correlated stream from which records are left out, as filters, rotation
//! and the flight recorder do.
//!
//! It finds no links of its own. Whatever is left out, a sink gets what the correlator promises:
//! links name only records that it has had, a call expects the work that follows, each range ends
//! and is summed up over the work that was kept, and each process's counts are of what was sent.

mod calls;
mod holds;
mod process;
mod ranges;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use holds::Holds;
use process::ProcessState;

use super::window::Window;
use crate::record::{Event, Nanos, ProcessEnd, ProcessKey, Record, RecordCounts};
use crate::sink::{Sink, SinkError};

/// Takes records in their order, each through [`keep`](Self::keep), [`skip`](Self::skip) or
/// [`defer`](Self::defer). What came before the first, or is never passed, is absent and not counted.
#[derive(Default)]
pub struct Relinker {
    processes: BTreeMap<ProcessKey, ProcessState>,
    out: Output,
    account: RecordCounts,
}

/// The records that were kept, on their way to the sink.
#[derive(Default)]
struct Output {
    window: Window,
    /// Whether calls are held there to have their work counted anew.
    recounts: bool,
    keeps_ids: bool,
    holds: Holds,
}

impl Relinker {
    /// For a caller that keeps or leaves out each call together with all its work.
    pub fn of_whole_launches() -> Self {
        Self::default()
    }

    /// For any choice of records. A call then waits until it is known how much of its work is kept,
    /// and its work is late if that takes more than a whole interval between flushes.
    pub fn of_any_records() -> Self {
        Self { out: Output { recounts: true, ..Output::default() }, ..Self::default() }
    }

    /// Whether work keeps the ID of a call that is skipped.
    pub fn keep_ids(&mut self, keeps: bool) {
        self.out.keeps_ids = keeps;
    }

    /// Passes a record on. The end and the summary of a range go only where the range went.
    pub fn keep(&mut self, record: &Record) {
        if let Event::ProcessEnd(end) = &record.event {
            return self.end(record.process, end);
        }
        let process = self.processes.entry(record.process);
        process
            .or_insert_with(|| ProcessState::new(record.process))
            .keep(record.clone(), &mut self.out);
    }

    /// Leaves a record out, and counts it as filtered. Skipping the end of a deferred range leaves
    /// out that range.
    pub fn skip(&mut self, record: &Record) {
        if let Some(process) = self.processes.get_mut(&record.process) {
            process.skip(record, &mut self.out);
        }
    }

    /// Passes a range on only once its end, or something inside it, is kept.
    pub fn defer(&mut self, range: &Record) {
        if let Some(process) = self.processes.get_mut(&range.process) {
            process.defer(range);
        }
    }

    /// Whether this is the work of a call that was kept, or a call inside one that has work to come.
    pub fn awaits(&self, record: &Record) -> bool {
        self.processes.get(&record.process).is_some_and(|process| process.awaits(record))
    }

    /// Whether it has this process, and that has not ended.
    pub fn has(&self, process: ProcessKey) -> bool {
        self.processes.contains_key(&process)
    }

    /// How many of the calls that were kept have work to come.
    pub fn launches_in_flight(&self) -> usize {
        self.processes.values().map(ProcessState::launches_in_flight).sum()
    }

    /// Ends a process no earlier than `end.time`. What is open is cut off, and work that has not
    /// come is unreported. Of the account, only what records cannot tell is taken over.
    pub fn end(&mut self, process: ProcessKey, end: &ProcessEnd) {
        if let Some(process) = self.processes.remove(&process) {
            self.account += &process.end(end, &mut self.out);
        }
    }

    /// Ends every process, at the time that `time` gives for it.
    pub fn end_all(&mut self, time: impl Fn(ProcessKey) -> Nanos) {
        while let Some(&key) = self.processes.keys().next() {
            self.end(key, &ProcessEnd { time: time(key), ..ProcessEnd::default() });
        }
    }

    /// The account of the processes that have ended.
    pub fn account(&self) -> &RecordCounts {
        &self.account
    }

    /// Gives the sink the records that wait for nothing. That is all of them once every process
    /// has ended.
    pub fn drain(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        let Output { window, holds, .. } = &mut self.out;
        window.release(holds.first(window.next_position()), sink)
    }

    /// Also gives it those that have waited since the flush before, and flushes it.
    pub fn flush(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        self.out.holds.flush(self.out.window.next_position());
        self.drain(sink)?;
        sink.flush()
    }
}
