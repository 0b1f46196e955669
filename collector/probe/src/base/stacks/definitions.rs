//! Remembers which stacks and frames have been sent, in one table of a fixed size.
//!
//! It has no lock, so a fork or a signal cannot find it held. Every key has the session's epoch in
//! it, so nothing needs to be cleared for a forked child or a new session.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rocspan_wire::records::StackDefined;
use rocspan_wire::ring::record_bytes;
use rocspan_wire::stacks::{Definition, LIFETIME};

use crate::base::{output, session};

/// Twice the room that the living IDs need, so that few of them displace one another.
const BUCKETS: usize = 2 * LIFETIME as usize / 4;

static TABLE: [Bucket; BUCKETS] = [const { Bucket([const { Entry::new() }; 4]) }; BUCKETS];
static LAST_ID: AtomicU32 = AtomicU32::new(0);

#[repr(align(64))]
struct Bucket([Entry; 4]);

struct Entry {
    /// The key, mixed with the ID. So halves of two different writes match no key.
    check: AtomicU64,
    id: AtomicU32,
}

impl Entry {
    const fn new() -> Self {
        Self { check: AtomicU64::new(0), id: AtomicU32::new(0) }
    }
}

/// What a key is of.
#[derive(Clone, Copy)]
pub enum Kind {
    Stack,
    Frame,
    Binary,
}

/// A 64-bit hash of all that tells one definition from another.
#[derive(Clone, Copy)]
pub struct Key {
    hash: u64,
    epoch: u64,
}

impl Key {
    #[inline]
    pub fn new(kind: Kind) -> Self {
        // Only stacks are shared by threads: the rest must precede its stack in the same ring.
        let thread = if let Kind::Stack = kind { 0 } else { output::thread_id() };
        let epoch = session::epoch();
        Self { hash: 0, epoch }.with([epoch, (kind as u64) << 32 | u64::from(thread)])
    }

    #[inline(always)]
    pub fn with(self, [a, b]: [u64; 2]) -> Self {
        // The constants are digits of pi. They keep either factor from being 0 for likely values.
        let product = u128::from(self.hash ^ a ^ 0x243f_6a88_85a3_08d3)
            * u128::from(b ^ 0xa409_3822_299f_31d1);
        Self { hash: product as u64 ^ (product >> 64) as u64, ..self }
    }

    /// Its ID. If it has none, `define` is asked, and gives one through [`Self::define`].
    #[inline]
    pub fn id_or(self, define: impl FnOnce(Self) -> Option<u32>) -> Option<u32> {
        // Acquire pairs with `define`: the record is in its ring before any that has this ID.
        let mut entries = self.bucket().iter().map(|it| (it.id.load(Acquire), &it.check));
        let known = entries.find(|&(id, check)| check.load(Relaxed) == self.check(id) && lives(id));
        known.map(|(id, _)| id).or_else(|| define(self))
    }

    /// Sends it under a new ID. `None` if the ring has no room, and then a later launch tries again.
    pub fn define(self, definition: Definition) -> Option<u32> {
        let tail = definition.to_tail();
        // The room that is kept for definitions is left to those that a trace cannot do without.
        output::has_room(record_bytes(size_of::<StackDefined>() + tail.len())).then_some(())?;
        let id = LAST_ID.fetch_add(1, Relaxed).wrapping_add(1);
        (id != 0 && output::emit_opening(&StackDefined { id }, &tail)? == self.epoch)
            .then_some(())?;
        let entry = self.bucket().iter().max_by_key(|entry| age(entry.id.load(Relaxed)))?;
        entry.check.store(self.check(id), Relaxed);
        entry.id.store(id, Release);
        Some(id)
    }

    #[inline]
    fn bucket(self) -> &'static [Entry; 4] {
        &TABLE[self.hash as usize % BUCKETS].0
    }

    #[inline]
    fn check(self, id: u32) -> u64 {
        self.hash ^ u64::from(id)
    }
}

#[inline]
fn age(id: u32) -> u32 {
    if id == 0 { u32::MAX } else { LAST_ID.load(Relaxed).wrapping_sub(id) }
}

#[inline]
fn lives(id: u32) -> bool {
    age(id) < LIFETIME
}

/// Sends a stack, given its frames from the innermost on, each with its ID if it could get one.
pub fn define_stack(
    key: Key,
    frames: impl Iterator<Item = Option<u32>>,
    is_cut: bool,
) -> Option<u32> {
    let frames = frames.map(|id| id.map(u32::to_le_bytes)).collect::<Option<Vec<_>>>()?;
    (!frames.is_empty()).then(|| key.define(Definition::Stack { frames: &frames, is_cut }))?
}
