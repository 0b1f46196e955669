//! A record that its writer may still change, and that its reader can take all the same.
//!
//! It lies beside a ring's cursors, and stands at the ring's head. The writer moves it into the ring
//! before its next record. If none comes, the reader takes it. Neither side waits for the other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{HEADER_BYTES, Priority, Writer, header};
use crate::layout::{Fingerprint, layout_of};

/// The most that a draft holds.
pub const DRAFT_WORDS: usize = 60;

/// A state is one of these. Those of the writer are added to the head, which is a multiple of 8.
const ABSENT: u64 = 0;
const READY: u64 = 1;
const WITH_WRITER: u64 = 2;
const WITH_READER: u64 = 3;

pub(super) const LAYOUT: Fingerprint = layout_of!(Draft { state, kind, due, length, words });

/// What a ring's reader knows of its writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing {
    /// It may change its draft until that is due.
    GoesOn,
    /// It has been told to record no more.
    Stops,
    /// It is gone, and may have died in the middle of a change.
    Ended,
}

/// See the module.
#[repr(C, align(64))]
pub struct Draft {
    state: AtomicU64,
    kind: AtomicU64,
    due: AtomicU64,
    length: AtomicU64,
    words: [AtomicU64; DRAFT_WORDS],
}

impl Default for Draft {
    fn default() -> Self {
        let (state, kind, due, length) = Default::default();
        Self { state, kind, due, length, words: [const { AtomicU64::new(0) }; DRAFT_WORDS] }
    }
}

impl Draft {
    /// Its content.
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        &self.words[..DRAFT_WORDS.min(self.length.load(Relaxed) as usize)]
    }

    /// Adds to its content, and says whether there was room.
    #[inline]
    pub fn push<const N: usize>(&self, more: [u64; N]) -> bool {
        let length = self.words().len();
        let Some(room) = self.words.get(length..length + N) else { return false };
        room.iter().zip(more).for_each(|(word, value)| word.store(value, Relaxed));
        self.truncate(length + N);
        true
    }

    /// Keeps so many words.
    #[inline]
    pub fn truncate(&self, length: usize) {
        self.length.store(length as u64, Release);
    }

    /// The time after which the reader may take it.
    #[inline]
    pub fn due(&self) -> u64 {
        self.due.load(Relaxed)
    }

    /// Changes that.
    #[inline]
    pub fn set_due(&self, time: u64) {
        self.due.store(time, Relaxed);
    }

    pub(super) fn reset(&self) {
        self.state.store(ABSENT, Release);
    }

    /// Appends it to `out` if it follows the records up to `head`, and is not to be changed again.
    pub(super) fn take(&self, head: u64, writing: Writing, out: &mut Vec<u8>) {
        let state = self.state.load(Acquire);
        let is_ours = match state.wrapping_sub(head) {
            READY => writing != Writing::GoesOn || crate::now() > self.due(),
            WITH_WRITER => writing == Writing::Ended,
            _ => false,
        };
        if is_ours && self.state.compare_exchange(state, WITH_READER, Acquire, Relaxed).is_ok() {
            let (kind, bytes, length) = self.copy();
            out.extend(header(kind, length));
            out.extend_from_slice(&bytes.as_flattened()[..length]);
            self.reset();
        }
    }

    /// Its kind, its content, and the length of that in bytes.
    fn copy(&self) -> (u32, [[u8; 8]; DRAFT_WORDS], usize) {
        let (words, mut bytes) = (self.words(), [[0; 8]; DRAFT_WORDS]);
        bytes.iter_mut().zip(words).for_each(|(to, word)| *to = word.load(Relaxed).to_ne_bytes());
        (self.kind.load(Relaxed) as u32, bytes, size_of_val(words))
    }
}

impl Writer<'_> {
    /// Begins a record that `fill` writes, and that can be changed until the next one is written.
    /// Says whether it could. If not, nothing is counted as dropped.
    #[inline]
    pub fn begin_draft(
        &mut self,
        kind: u32,
        priority: Priority,
        fill: impl FnOnce(&Draft),
    ) -> bool {
        self.publish_draft();
        let draft = &self.ring.cursors.draft;
        self.has_draft = self.has_room(HEADER_BYTES + size_of_val(&draft.words), priority)
            && draft.state.load(Acquire) == ABSENT;
        if self.has_draft {
            draft.kind.store(kind.into(), Relaxed);
            draft.truncate(0);
            fill(draft);
            draft.state.store(self.written + READY, Release);
        }
        self.has_draft
    }

    /// Returns what `change` does, or false if there is no draft, or the reader has taken it.
    #[inline]
    pub fn change_draft(&mut self, change: impl FnOnce(&Draft) -> bool) -> bool {
        self.claim_draft() && {
            let draft = &self.ring.cursors.draft;
            let has_changed = change(draft);
            draft.state.store(self.written + READY, Release);
            has_changed
        }
    }

    /// Moves the draft into the ring, which has had room for it since it was begun.
    #[inline(always)]
    pub(super) fn publish_draft(&mut self) {
        #[cold]
        fn publish(writer: &mut Writer) {
            if writer.claim_draft() {
                writer.has_draft = false;
                let (kind, bytes, length) = writer.ring.cursors.draft.copy();
                writer.put(kind, Priority::Closing, &[], &bytes.as_flattened()[..length]);
                writer.ring.cursors.draft.reset();
            }
        }
        if self.has_draft {
            publish(self);
        }
    }

    #[inline]
    fn claim_draft(&mut self) -> bool {
        let (state, head) = (&self.ring.cursors.draft.state, self.written);
        self.has_draft = self.has_draft
            && state.compare_exchange(head + READY, head + WITH_WRITER, Acquire, Relaxed).is_ok();
        self.has_draft
    }
}
