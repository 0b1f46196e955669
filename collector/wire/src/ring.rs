//! A queue of records in shared memory, with one writer and one reader.
//!
//! ```text
//! | kind: u32 | length: u32 | `length` bytes | padding to a multiple of 8 |
//! ```
//!
//! A record may run over the end of the memory and go on at its start. One release store of the
//! head publishes it whole, so a writer that dies at any moment leaves nothing to repair.

use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const HEADER_BYTES: usize = 8;

/// How much of a ring a record may use. The end is kept for records that others depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// It leaves an eighth free, and is counted if it is dropped.
    Ordinary,
    /// It says what later records refer to, and leaves a sixteenth free.
    Definition,
    /// It ends something that is in the ring already, and may fill the ring.
    Closing,
}

/// A ring's counters. All zeros is an empty ring.
#[derive(Default)]
#[repr(C)]
pub struct Cursors {
    written: Written,
    read: Read,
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

impl Cursors {
    pub(crate) fn reset(&self) {
        let Self { written, read } = self;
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
    bytes: usize,
}

// SAFETY: the cursors decide which side may touch which bytes.
unsafe impl Send for Ring<'_> {}

impl<'a> Ring<'a> {
    /// # Safety
    /// `data` must point to `bytes` bytes, a multiple of 8, that live as long as `cursors`. Over
    /// all copies of the ring there may be one [`Writer`], and one caller of [`take`](Self::take).
    pub unsafe fn new(cursors: &'a Cursors, data: *mut u8, bytes: usize) -> Self {
        Self { cursors, data, bytes }
    }

    /// The writing end of an empty ring.
    pub fn writer(self) -> Writer<'a> {
        Writer { ring: self, written: 0, offset: 0, read: 0 }
    }

    /// Appends all published records to `out`, frees their room, and returns how many records
    /// were dropped since the last call.
    pub fn take(&self, out: &mut Vec<u8>) -> u64 {
        let Cursors { written, read } = self.cursors;
        // Acquire pairs with the writer's release: the bytes before the head are written.
        let (head, tail) = (written.bytes.load(Acquire), read.bytes.load(Relaxed));
        if head != tail {
            // The writer's process may have scribbled over the head.
            let length = head.wrapping_sub(tail).min(self.bytes as u64) as usize;
            let offset = (tail % self.bytes as u64) as usize;
            let first = length.min(self.bytes - offset);
            for (offset, length) in [(offset, first), (0, length - first)] {
                // SAFETY: both parts are inside the ring, and the writer has left them.
                let part = unsafe { std::slice::from_raw_parts(self.data.add(offset), length) };
                out.extend_from_slice(part);
            }
            // Release pairs with the writer's acquire: we are done with these bytes.
            read.bytes.store(head, Release);
        }
        let dropped = written.dropped.load(Relaxed);
        dropped.saturating_sub(read.dropped.swap(dropped, Relaxed))
    }
}

/// The writing end. It never waits, locks, allocates or calls the system.
pub struct Writer<'a> {
    ring: Ring<'a>,
    written: u64,
    /// `written` modulo the ring's size.
    offset: usize,
    /// The reader's count when we last looked, which we do only when room seems short.
    read: u64,
}

impl Writer<'_> {
    /// Publishes a record made of `body` and then `tail`, and says whether there was room.
    #[inline(always)]
    pub fn write(&mut self, kind: u32, priority: Priority, body: &[u8], tail: &[u8]) -> bool {
        let length = body.len() + tail.len();
        let total = HEADER_BYTES + length.next_multiple_of(8);
        if !self.has_room(total, priority) {
            if priority == Priority::Ordinary {
                self.count_drop();
            }
            return false;
        }
        let header = u64::from(kind) | (length as u64) << 32;
        self.put(0, &header.to_le_bytes());
        self.put(HEADER_BYTES, body);
        self.put(HEADER_BYTES + body.len(), tail);
        self.offset = self.offset_after(total);
        self.written += total as u64;
        self.ring.cursors.written.bytes.store(self.written, Release);
        true
    }

    /// Whether records of so many bytes in all would fit now.
    #[inline(always)]
    pub fn has_room(&mut self, bytes: usize, priority: Priority) -> bool {
        let kept_free = match priority {
            Priority::Ordinary => self.ring.bytes / 8,
            Priority::Definition => self.ring.bytes / 16,
            Priority::Closing => 0,
        };
        let (end, limit) = (self.written + bytes as u64, (self.ring.bytes - kept_free) as u64);
        if end.wrapping_sub(self.read) > limit {
            self.read = self.ring.cursors.read.bytes.load(Acquire).min(self.written);
        }
        end.wrapping_sub(self.read) <= limit
    }

    /// Counts a record that was given up without an attempt to write it.
    #[cold]
    pub fn count_drop(&mut self) {
        self.ring.cursors.written.dropped.fetch_add(1, Relaxed);
    }

    #[inline(always)]
    fn offset_after(&self, bytes: usize) -> usize {
        let offset = self.offset + bytes;
        if offset >= self.ring.bytes { offset - self.ring.bytes } else { offset }
    }

    #[inline(always)]
    fn put(&mut self, ahead: usize, bytes: &[u8]) {
        let offset = self.offset_after(ahead);
        let (data, to_end) = (self.ring.data, self.ring.bytes - offset);
        // SAFETY: `has_room` found these bytes free, and each copy ends inside the ring.
        unsafe {
            if let Some((first, rest)) = bytes.split_at_checked(to_end) {
                ptr::copy_nonoverlapping(first.as_ptr(), data.add(offset), first.len());
                ptr::copy_nonoverlapping(rest.as_ptr(), data, rest.len());
            } else {
                ptr::copy_nonoverlapping(bytes.as_ptr(), data.add(offset), bytes.len());
            }
        }
    }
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

#[cfg(test)]
mod tests;
