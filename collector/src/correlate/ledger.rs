//! How much memory is in use. A release names no size, so it is joined to its allocation.

use foldhash::HashMap;

use crate::record::{AgentId, Memory, MemoryAction, Pool, Usage};

/// `HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_ALT`: a queue's second block of scratch.
const ALTERNATE_SCRATCH: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Block {
    Address(Pool, u64),
    Scratch { queue: u64, alternate: bool },
}

#[derive(Default)]
pub struct Ledger {
    blocks: HashMap<Block, Usage>,
    /// By agent, and by whether it is scratch.
    totals: HashMap<(AgentId, bool), u64>,
}

impl Ledger {
    /// Returns what is in use afterwards, if that has changed.
    pub fn enter(&mut self, memory: &Memory) -> Option<Usage> {
        let scratch = memory.pool == Pool::Scratch;
        let block = if scratch {
            let alternate = memory.flags.unwrap_or(0) & ALTERNATE_SCRATCH != 0;
            Block::Scratch { queue: memory.queue?, alternate }
        } else {
            Block::Address(memory.pool, memory.address?)
        };
        // An allocation replaces its block too: ROCr reports no release when scratch grows.
        let released = self.blocks.remove(&block).map(|Usage { agent, bytes }| {
            let total = self.totals.entry((agent, scratch)).or_default();
            *total = total.saturating_sub(bytes);
            Usage { agent, bytes: *total }
        });
        let (MemoryAction::Allocate, Some(agent), Some(bytes)) =
            (memory.action, memory.agent, memory.bytes)
        else {
            return released;
        };
        self.blocks.insert(block, Usage { agent, bytes });
        let total = self.totals.entry((agent, scratch)).or_default();
        *total = total.saturating_add(bytes);
        Some(Usage { agent, bytes: *total })
    }
}
