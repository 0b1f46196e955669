//! The records that are on their way to a sink, and may still be amended.

use std::collections::VecDeque;

use crate::record::Record;
use crate::sink::{Sink, SinkError};

/// The most records that a sink gets in one call.
pub const BATCH: usize = 1 << 10;

/// A record's place in the stream: the number of records that entered the window before it.
pub type Position = usize;

#[derive(Default)]
pub struct Window {
    records: VecDeque<Record>,
    released: Position,
}

impl Window {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Where the next record will be.
    pub fn next_position(&self) -> Position {
        self.released + self.records.len()
    }

    pub fn push(&mut self, record: Record) {
        self.records.push_back(record);
    }

    /// The record, unless the sink has it already.
    pub fn get_mut(&mut self, position: Position) -> Option<&mut Record> {
        self.records.get_mut(position.checked_sub(self.released)?)
    }

    /// The oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.records.iter()
    }

    /// Gives the sink the oldest records: a batch at most, and none from `until` on.
    pub fn release_batch(&mut self, until: Position, sink: &mut dyn Sink) -> Result<(), SinkError> {
        let oldest = self.records.as_slices().0;
        let count = oldest.len().min(BATCH).min(until - self.released);
        let written = sink.write(&oldest[..count]);
        self.records.drain(..count);
        self.released += count;
        written
    }

    /// Gives the sink all records before `until`.
    pub fn release(&mut self, until: Position, sink: &mut dyn Sink) -> Result<(), SinkError> {
        while self.released < until {
            self.release_batch(until, sink)?;
        }
        Ok(())
    }

    /// Gives the sink all records, and frees the room that the largest burst took.
    pub fn release_all(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        self.release(self.next_position(), sink)?;
        self.records.shrink_to(BATCH);
        Ok(())
    }
}
