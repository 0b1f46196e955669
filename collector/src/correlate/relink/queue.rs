//! The records that were kept, until the flows of the calls among them are counted.

use std::collections::{BTreeSet, VecDeque};

use crate::record::Record;
use crate::sink::{Sink, SinkError};

/// With more records than this behind it, a call stops waiting.
const MAX_WAITING: usize = 1 << 16;

pub struct Queue {
    /// Whether calls wait here to have their flows counted anew.
    pub recounts: bool,
    records: VecDeque<Record>,
    /// A record's place is the number of those that came before it.
    released: usize,
    /// The places of the calls that wait.
    waiting: BTreeSet<usize>,
    /// The next place at the last flush, and at the one before.
    flushed: [usize; 2],
}

impl Queue {
    pub fn new(recounts: bool) -> Self {
        let (records, released, waiting, flushed) = Default::default();
        Self { recounts, records, released, waiting, flushed }
    }

    pub fn push(&mut self, record: Record) {
        self.records.push_back(record);
    }

    /// Holds the next record back until [`settle`](Self::settle), and returns its place.
    pub fn hold_next(&mut self) -> usize {
        self.waiting.insert(self.next_place());
        self.next_place()
    }

    pub fn settle(&mut self, place: usize) {
        self.waiting.remove(&place);
    }

    /// The record, unless the sink has it already.
    pub fn get_mut(&mut self, place: usize) -> Option<&mut Record> {
        self.records.get_mut(place.checked_sub(self.released)?)
    }

    pub fn lose_patience(&mut self) {
        self.flushed = [self.next_place(), self.flushed[0]];
    }

    pub fn release(&mut self, sink: &mut dyn Sink) -> Result<(), SinkError> {
        let overdue = self.flushed[1].max(self.next_place().saturating_sub(MAX_WAITING));
        let until = self.waiting.range(overdue..).next().copied().unwrap_or(self.next_place());
        while self.released < until {
            let oldest = self.records.as_slices().0;
            let count = oldest.len().min(until - self.released);
            let written = sink.write(&oldest[..count]);
            self.records.drain(..count);
            self.released += count;
            written?;
        }
        Ok(())
    }

    fn next_place(&self) -> usize {
        self.released + self.records.len()
    }
}
