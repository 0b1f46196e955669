//! A queue of records in shared memory, with one writer and one reader.
//!
//! ```text
//! | kind: u32 | length: u32 | `length` bytes | padding to a multiple of 8 |
//! ```
//!
//! One release store of the head publishes a record whole, so a writer that dies at any moment
//! leaves nothing to repair.
//!
//! The memory is cut into blocks, and a record may run on from one into the next. The writer always
//! takes the lowest block that is free. So a large ring can ride out a stall of its reader, and yet
//! touches only a few blocks while the reader keeps up.

mod draft;

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

pub use draft::{DRAFT_WORDS, Draft, Writing};

use crate::layout::{Fingerprint, layout_of};

const HEADER_BYTES: usize = 8;
/// The number of blocks in a ring.
pub const BLOCKS: usize = u128::BITS as usize;

pub(crate) const LAYOUT: Fingerprint = layout_of!(Cursors { written, read, blocks, draft })
    .and(draft::LAYOUT)
    .and(layout_of!(Written { bytes, dropped }))
    .and(layout_of!(Read { bytes, dropped }))
    .number(HEADER_BYTES);

/// How much of a ring a record may use. The end is kept for records that others depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// It leaves an eighth free, and is counted if it is dropped.
    Ordinary,
    /// It says what later records refer to, and leaves a sixteenth free.
    Definition,
    /// It ends something that is in the ring already, and may fill the ring.
    Closing,
    /// A call that launches work, which needs it for its flow and its ranges. It leaves a quarter
    /// free, and is counted if it is dropped.
    Launch,
    /// Any other call. It leaves three eighths free, and is counted if it is dropped.
    Call,
}

impl Priority {
    /// Whether a record that is dropped counts as lost.
    #[inline]
    pub fn is_counted(self) -> bool {
        !matches!(self, Self::Definition | Self::Closing)
    }
}

/// A ring's counters. All zeros is an empty ring.
#[repr(C)]
pub struct Cursors {
    written: Written,
    read: Read,
    /// Set by the writer: which block holds each stretch of the stream, going round and round.
    blocks: [AtomicU8; BLOCKS],
    draft: Draft,
}

/// The writer's cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Written {
    bytes: AtomicU64,
    dropped: AtomicU64,
}

/// The reader's cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Read {
    bytes: AtomicU64,
    dropped: AtomicU64,
}

impl Default for Cursors {
    fn default() -> Self {
        let (written, read, draft) = Default::default();
        Self { written, read, draft, blocks: [const { AtomicU8::new(0) }; BLOCKS] }
    }
}

impl Cursors {
    pub(crate) fn reset(&self) {
        let Self { written, read, draft, .. } = self;
        draft.reset();
        for counter in [&written.bytes, &written.dropped, &read.bytes, &read.dropped] {
            counter.store(0, Relaxed);
        }
    }
}

/// A ring's memory.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    cursors: &'a Cursors,
    data: *mut u8,
    block_bytes: usize,
}

// SAFETY: the cursors decide which side may touch which bytes.
unsafe impl Send for Ring<'_> {}

impl<'a> Ring<'a> {
    /// # Safety
    /// `data` must point to [`BLOCKS`] blocks of this size that live as long as `cursors`. Over all
    /// copies of the ring there may be one [`Writer`], and one caller of [`take`](Self::take).
    pub unsafe fn new(cursors: &'a Cursors, data: *mut u8, block_bytes: usize) -> Self {
        Self { cursors, data, block_bytes }
    }

    /// The writing end of an empty ring.
    pub fn writer(self) -> Writer<'a> {
        Writer { ring: self, written: 0, next: self.data, left: 0, floor: 0, has_draft: false }
    }

    fn bytes(&self) -> usize {
        BLOCKS * self.block_bytes
    }

    /// The entry for the block that holds this position of the stream.
    fn entry(&self, position: u64) -> &AtomicU8 {
        &self.cursors.blocks[(position / self.block_bytes as u64) as usize % BLOCKS]
    }

    /// Appends all published records to `out`, frees their room, and returns how many records
    /// were dropped since the last call.
    pub fn take(&self, writing: Writing, out: &mut Vec<u8>) -> u64 {
        let Cursors { written, read, draft, .. } = self.cursors;
        // Acquire pairs with the writer's release: the bytes before the head are written.
        let (head, tail) = (written.bytes.load(Acquire), read.bytes.load(Relaxed));
        if head != tail {
            // The writer's process may have scribbled over the head.
            let mut length = head.wrapping_sub(tail).min(self.bytes() as u64) as usize;
            let mut position = tail;
            out.reserve(length);
            while length > 0 {
                let block = usize::from(self.entry(position).load(Relaxed)) % BLOCKS;
                let offset = (position % self.block_bytes as u64) as usize;
                let part = length.min(self.block_bytes - offset);
                let start = self.data.wrapping_add(block * self.block_bytes + offset);
                // SAFETY: the part is inside one block, and the writer has left it.
                out.extend_from_slice(unsafe { std::slice::from_raw_parts(start, part) });
                (position, length) = (position.wrapping_add(part as u64), length - part);
            }
            // Release pairs with the writer's acquire: we are done with these bytes.
            read.bytes.store(head, Release);
        }
        draft.take(head, writing, out);
        let dropped = written.dropped.load(Relaxed);
        dropped.saturating_sub(read.dropped.swap(dropped, Relaxed))
    }
}

/// The writing end. It never waits, locks, allocates or calls the system.
pub struct Writer<'a> {
    ring: Ring<'a>,
    written: u64,
    /// Where the next byte goes, and how many more its block takes.
    next: *mut u8,
    left: usize,
    /// The start of the reader's block when we last looked, which we seldom need to.
    floor: u64,
    /// It has begun a [`Draft`], and has not seen it gone.
    has_draft: bool,
}

// SAFETY: `next` points into the ring.
unsafe impl Send for Writer<'_> {}

impl Writer<'_> {
    /// Publishes a record made of `body` and then `tail`, and says whether there was room.
    #[inline(always)]
    pub fn write(&mut self, kind: u32, priority: Priority, body: &[u8], tail: &[u8]) -> bool {
        self.publish_draft();
        self.put(kind, priority, body, tail)
    }

    #[inline(always)]
    fn put(&mut self, kind: u32, priority: Priority, body: &[u8], tail: &[u8]) -> bool {
        let length = body.len() + tail.len();
        let total = record_bytes(length);
        if !self.has_room(total, priority) {
            if priority.is_counted() {
                self.count_drop();
            }
            return false;
        }
        let header = header(kind, length);
        if total <= self.left {
            // SAFETY: the rest of the block is ours, and holds all three.
            unsafe {
                let content = self.next.add(HEADER_BYTES);
                ptr::copy_nonoverlapping(header.as_ptr(), self.next, HEADER_BYTES);
                ptr::copy_nonoverlapping(body.as_ptr(), content, body.len());
                ptr::copy_nonoverlapping(tail.as_ptr(), content.add(body.len()), tail.len());
            }
            self.advance(total);
        } else {
            self.put_across([&header, body, tail, &[0; 8][..total - HEADER_BYTES - length]]);
        }
        self.ring.cursors.written.bytes.store(self.written, Release);
        true
    }

    /// Whether records of so many bytes in all would fit now.
    #[inline(always)]
    pub fn has_room(&mut self, bytes: usize, priority: Priority) -> bool {
        let all = self.ring.bytes();
        let limit = match priority {
            Priority::Call => all - all / 8 * 3,
            Priority::Launch => all - all / 4,
            Priority::Ordinary => all - all / 8,
            Priority::Definition => all - all / 16,
            Priority::Closing => all,
        } as u64;
        let end = self.written + bytes as u64;
        if end - self.floor > limit {
            self.look_at_reader();
        }
        end - self.floor <= limit
    }

    /// Counts a record that was given up without an attempt to write it.
    #[cold]
    pub fn count_drop(&mut self) {
        self.ring.cursors.written.dropped.fetch_add(1, Relaxed);
    }

    #[cold]
    fn look_at_reader(&mut self) {
        let read = self.ring.cursors.read.bytes.load(Acquire).clamp(self.floor, self.written);
        self.floor = read - read % self.ring.block_bytes as u64;
    }

    #[inline(always)]
    fn advance(&mut self, bytes: usize) {
        (self.next, self.left) = (self.next.wrapping_add(bytes), self.left - bytes);
        self.written += bytes as u64;
    }

    #[cold]
    fn put_across(&mut self, parts: [&[u8]; 4]) {
        for mut part in parts {
            while !part.is_empty() {
                if self.left == 0 {
                    self.take_block();
                }
                let (now, rest) = part.split_at(part.len().min(self.left));
                // SAFETY: the rest of the block is ours, and holds it.
                unsafe { ptr::copy_nonoverlapping(now.as_ptr(), self.next, now.len()) };
                self.advance(now.len());
                part = rest;
            }
        }
    }

    /// There is a free one, since `has_room` counts from the start of the reader's block.
    fn take_block(&mut self) {
        self.look_at_reader();
        let ring = self.ring;
        let unread = (self.floor..self.written).step_by(ring.block_bytes);
        let bit = |position| 1 << (usize::from(ring.entry(position).load(Relaxed)) % BLOCKS);
        let used = unread.fold(0_u128, |used, position| used | bit(position));
        let block = used.trailing_ones() as usize % BLOCKS;
        ring.entry(self.written).store(block as u8, Relaxed);
        (self.next, self.left) =
            (ring.data.wrapping_add(block * ring.block_bytes), ring.block_bytes);
    }
}

#[inline(always)]
fn header(kind: u32, length: usize) -> [u8; HEADER_BYTES] {
    (u64::from(kind) | (length as u64) << 32).to_le_bytes()
}

/// The kind and content of each record in what [`Ring::take`] gave. It stops at one that is cut.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let header = u64::from_le_bytes(*header);
        let length = (header >> 32) as usize;
        bytes = rest.get(length.next_multiple_of(8)..)?;
        Some((header as u32, &rest[..length]))
    })
}

/// The room that a record with so much content takes.
#[inline]
pub fn record_bytes(content: usize) -> usize {
    HEADER_BYTES + content.next_multiple_of(8)
}

#[cfg(test)]
pub(crate) mod tests;
