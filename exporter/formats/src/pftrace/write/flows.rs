//! The IDs of the flows from calls to their work.
//!
//! An ID that several slices share makes a chain, so each flow has its own.

use std::ops::Range;

use foldhash::HashMap;
use rocspan_collector::record::{Launch, RecordId};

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
pub struct Flows(HashMap<RecordId, Waiting>);

struct Waiting {
    ids: Range<u64>,
    left: u32,
}

impl Flows {
    /// The IDs to put on a call that has `count` flows.
    pub fn leave(&mut self, call: RecordId, count: u32, ids: &mut FlowIds) -> Range<u64> {
        let ids = ids.take(count.min(MAX_ON_CALL));
        if count > 0 {
            self.0.insert(call, Waiting { ids: ids.clone(), left: count });
        }
        ids
    }

    /// Uses up `count` of a call's flows. Returns the first one's ID, if the call carries it.
    pub fn arrive(&mut self, launch: &Launch, count: u32) -> Option<u64> {
        let index = launch.flow?;
        let waiting = self.0.get_mut(&launch.call)?;
        let id = waiting.ids.clone().nth(index as usize);
        waiting.left = waiting.left.saturating_sub(count);
        if waiting.left == 0 {
            self.0.remove(&launch.call);
        }
        id
    }
}
