//! How much memory is in use. A release names no size, so it is joined to its allocation.

use foldhash::HashMap;

use crate::record::{AgentId, Memory, MemoryAction, Nanos, Pool, Usage};

/// `HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_ALT`: a queue's second block of scratch.
const ALTERNATE_SCRATCH: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Block {
    Address(Pool, u64),
    Scratch { queue: u64, alternate: bool },
}

#[derive(Default)]
pub struct Allocations {
    /// Each with the end of its allocation.
    blocks: HashMap<Block, (Usage, Nanos)>,
    /// By agent, and by whether it is scratch.
    totals: HashMap<(AgentId, bool), u64>,
}

impl Allocations {
    pub fn len(&self) -> usize {
        self.blocks.len()
    }

    /// Returns what is in use afterwards, if that has changed.
    pub fn update(&mut self, memory: &Memory) -> Option<Usage> {
        let scratch = memory.pool == Pool::Scratch;
        let block = if scratch {
            let alternate = memory.flags.unwrap_or(0) & ALTERNATE_SCRATCH != 0;
            Block::Scratch { queue: memory.queue?, alternate }
        } else {
            Block::Address(memory.pool, memory.address?)
        };
        // When scratch grows, ROCr 7 releases the old block while it allocates the new one.
        let is_newer = |(_, allocated): &(Usage, Nanos)| memory.time.end <= *allocated;
        let is_release = memory.action != MemoryAction::Allocate;
        if scratch && is_release && self.blocks.get(&block).is_some_and(is_newer) {
            return None;
        }
        // An allocation replaces its block too, since ROCr 6 does not report that release.
        let released = self.blocks.remove(&block).map(|(Usage { agent, bytes }, _)| {
            let total = self.totals.entry((agent, scratch)).or_default();
            *total = total.saturating_sub(bytes);
            Usage { agent, bytes: *total }
        });
        let (MemoryAction::Allocate, Some(agent), Some(bytes)) =
            (memory.action, memory.agent, memory.bytes)
        else {
            return released;
        };
        self.blocks.insert(block, (Usage { agent, bytes }, memory.time.end));
        let total = self.totals.entry((agent, scratch)).or_default();
        *total = total.saturating_add(bytes);
        Some(Usage { agent, bytes: *total })
    }
}
