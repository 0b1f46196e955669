//! The IDs of the flows from calls to their work, and between pairs of records.
//!
//! An ID that several slices share makes a chain, so each flow has its own.

use std::ops::Range;

use rocspan_collector::correlate::Outstanding;
use rocspan_collector::record::{Correlation, Launch, RecordId};

/// A call carries so many IDs at most, which keeps its packet within a chunk.
const MAX_ON_CALL: u32 = 1 << 15;

/// Hands out IDs for a whole file.
#[derive(Default)]
pub struct FlowIds(u64);

impl FlowIds {
    pub fn take(&mut self, count: u32) -> Range<u64> {
        let first = self.0 + 1;
        self.0 += u64::from(count);
        first..self.0 + 1
    }
}

/// The calls of one process whose flows have not all arrived.
#[derive(Default)]
pub struct Flows {
    launches: Outstanding<RecordId, Range<u64>>,
    /// The ID of the process's track.
    process: u64,
}

/// The flows whose two ends have a number in common, from which each works out the ID.
#[derive(Clone, Copy)]
pub enum Pair {
    Gradient(u32),
    Callback(Correlation),
}

impl Flows {
    pub fn new(process: u64) -> Self {
        Self { process, ..Self::default() }
    }

    /// It is above those that [`FlowIds`] hands out.
    pub fn id_of(&self, pair: Pair) -> u64 {
        let (kind, number) = match pair {
            Pair::Gradient(number) => (1, number),
            Pair::Callback(correlation) => (2, correlation as u32),
        };
        kind << 61 | (self.process % (1 << 29)) << 32 | u64::from(number)
    }

    /// The IDs to put on a call that has `count` flows.
    pub fn leave(&mut self, call: RecordId, count: u32, ids: &mut FlowIds) -> Range<u64> {
        let ids = ids.take(count.min(MAX_ON_CALL));
        self.launches.expect(call, count, ids.clone());
        ids
    }

    /// Uses up `count` of a call's flows. Returns the first one's ID, if the call carries it.
    pub fn arrive(&mut self, launch: &Launch, count: u32) -> Option<u64> {
        let index = launch.flow?;
        self.launches.arrive(launch.call, count)?.launch.into_owned().nth(index as usize)
    }
}
