//! Joins GPU work to the calls that launched it, and both to their ranges.
//!
//! A source owes the correlator this:
//!
//! - [`Event::Process`] comes before the process's other records.
//! - Each thread's calls, ranges and marks come in the order of their starts, the outer one
//!   first. Disorder costs nesting, and never a link between a call and its work.
//! - [`Call::launched`](crate::record::Call::launched) is exact. The correlator remembers a call
//!   only until that much work has come, which is what keeps its state small.
//! - From a recording, work comes after its call. From a live source it may come at any time.

mod launches;
mod ledger;
mod process;
mod ranges;
pub mod relink;
mod sums;
#[cfg(test)]
mod tests;
mod threads;
mod window;

use std::collections::BTreeMap;

use process::ProcessState;
pub(crate) use sums::Sums;
use window::Window;

use crate::record::{Event, ProcessEnd, ProcessKey, Record, RecordCounts};
use crate::sink::{Sink, SinkError};

/// The most that a live correlator keeps for each process. Beyond it, the oldest is evicted and
/// counted.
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
pub struct Correlator {
    limits: Option<Limits>,
    processes: BTreeMap<ProcessKey, ProcessState>,
    window: Window,
    account: RecordCounts,
}

impl Correlator {
    /// For a recording, whose calls come in the order of their starts. It never evicts, and takes
    /// work that no call waits for to have none.
    pub fn recording() -> Self {
        Self::new(None)
    }

    /// For a live source, under the default limits.
    pub fn live() -> Self {
        Self::live_within(Limits::default())
    }

    /// For a live source.
    pub fn live_within(limits: Limits) -> Self {
        Self::new(Some(limits))
    }

    fn new(limits: Option<Limits>) -> Self {
        let (processes, window, account) = Default::default();
        Self { limits, processes, window, account }
    }

    /// Takes the next record.
    pub fn push(&mut self, record: Record) {
        let key = record.process;
        let state =
            self.processes.entry(key).or_insert_with(|| ProcessState::new(key, self.limits));
        if let Event::ProcessEnd(end) = &record.event {
            self.account += &state.end(end, &mut self.window);
            self.processes.remove(&key);
        } else {
            state.push(record, &mut self.window);
        }
    }

    /// Gives the sink a batch, if one is ready.
    pub fn drain(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        self.window.release_old(sink)
    }

    /// Gives the sink all but the work that still waits for its call, and flushes it.
    pub fn flush(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        self.processes.values_mut().for_each(|state| state.forget_stale(&mut self.window));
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
