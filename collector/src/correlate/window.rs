//! The records that are on their way to the sinks.
//!
//! They linger, because a HIP call learns of its work only from the HSA calls inside it.

use std::collections::VecDeque;

use crate::record::{Event, Nanos, Record};
use crate::sink::{Sink, SinkError};

/// The most records that linger. A launch with more than this inside it gets late flows.
pub const LINGER: usize = 1 << 15;
const BATCH: usize = 1 << 10;

/// A record's place among all that ever entered the window.
#[derive(Clone, Copy)]
pub struct Position(usize);

#[derive(Default)]
pub struct Window {
    records: VecDeque<Record>,
    released: usize,
    /// No call that is still to come starts before this. Only a recording can tell.
    pub passed: Option<Nanos>,
}

impl Window {
    /// Where the next record will be.
    pub fn next_position(&self) -> Position {
        Position(self.released + self.records.len())
    }

    pub fn push(&mut self, record: Record) {
        self.records.push_back(record);
    }

    /// The record, unless the sinks have it already.
    pub fn get_mut(&mut self, position: Position) -> Option<&mut Record> {
        self.records.get_mut(position.0.checked_sub(self.released)?)
    }

    pub fn release_old(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        while self.records.len() >= LINGER + BATCH || self.is_batch_settled() {
            self.release_batch(sink)?;
        }
        Ok(())
    }

    pub fn release_all(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        while !self.records.is_empty() {
            self.release_batch(sink)?;
        }
        // Or the largest burst of a run would keep its room to the end.
        self.records.shrink_to(BATCH);
        Ok(())
    }

    /// Records that go soon are still in the processor's cache when the sinks read them.
    fn is_batch_settled(&self) -> bool {
        let Some(passed) = self.passed.filter(|_| self.records.len() > BATCH) else { return false };
        let may_learn =
            |record: &Record| matches!(&record.event, Event::Call(call) if call.time.end >= passed);
        !self.records.iter().take(BATCH).any(may_learn)
    }

    fn release_batch(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        let oldest = self.records.as_slices().0;
        let count = oldest.len().min(BATCH);
        let written = sink.write(&oldest[..count]);
        self.records.drain(..count);
        self.released += count;
        written
    }
}
