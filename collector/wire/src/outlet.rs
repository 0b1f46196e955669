//! How a second rocspan gets a copy of the trace that a session is making.
//!
//! The session's collector makes a System V segment that only the traced user may attach. So the
//! outlet is within reach of just those who could attach to the processes themselves. It begins with
//! a [`Mailbox`], at which the collector answers as a probe would. The rest carries bytes to the
//! caller, a piece at a time. Neither side trusts what it reads here.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32};
use std::time::Duration;

use crate::capture::Capture;
use crate::layout::{Fingerprint, layout_of};
use crate::mailbox::{self, Mailbox};
use crate::segment::Segment;
use crate::sys;

/// A size that tells an outlet from other segments.
pub const BYTES: usize = OFFSET + size_of::<Content>() + 3;
/// The most bytes in a piece.
pub const PIECE_BYTES: usize = 64 << 10;
const OFFSET: usize = mailbox::BYTES.next_multiple_of(8);

pub(crate) const LAYOUT: Fingerprint = layout_of!(Content { session, kinds, pids, length, piece });

#[repr(C)]
struct Content {
    /// The ID of the session's table.
    session: AtomicI32,
    /// What the session records for the caller.
    kinds: AtomicU32,
    /// The processes that the caller wants, by the IDs that they see, and then zeros.
    pids: [AtomicU32; 1024],
    /// Of the piece that waits for the caller, or 0.
    length: AtomicU32,
    piece: [AtomicU8; PIECE_BYTES],
}

/// A session's outlet, attached to this process.
pub struct Outlet(Mailbox);

impl Outlet {
    /// Makes the outlet of a session. Whoever may join the session may open it.
    pub fn create(session: &Segment) -> io::Result<Self> {
        let outlet = Self(Mailbox::create_in(BYTES)?);
        outlet.content().session.store(session.id(), Release);
        session.share(outlet.0.segment().0)?;
        Ok(outlet)
    }

    /// Opens the segment with this ID. `None` if that is no outlet.
    pub fn open(id: i32) -> io::Result<Option<Self>> {
        Ok(Mailbox::open_in(id, BYTES)?.map(Self))
    }

    /// Where the caller and the collector take their turns.
    pub fn mailbox(&self) -> &Mailbox {
        &self.0
    }

    /// The [`Segment::id`] of its session.
    pub fn session(&self) -> i32 {
        self.content().session.load(Acquire)
    }

    /// For the collector, before it answers: empties it, and says what will be recorded.
    pub fn offer(&self, kinds: Capture) {
        self.content().kinds.store(kinds.0, Relaxed);
        self.content().length.store(0, Release);
    }

    /// What [`offer`](Self::offer) was given.
    pub fn offered(&self) -> Capture {
        Capture(self.content().kinds.load(Relaxed))
    }

    /// Adds a process to those that the caller wants. With `None`, it wants none.
    pub fn want(&self, pid: Option<u32>) {
        let pids = &self.content().pids;
        match pid {
            Some(pid) => {
                _ = pids.iter().find(|it| it.compare_exchange(0, pid, Relaxed, Relaxed).is_ok());
            }
            None => pids.iter().for_each(|it| it.store(0, Relaxed)),
        }
    }

    /// Whether the caller wants this process.
    pub fn wants(&self, pid: u32) -> bool {
        let pids = self.content().pids.iter().map(|it| it.load(Relaxed));
        pids.take_while(|it| *it != 0).any(|it| it == pid)
    }

    /// Hands over at most [`PIECE_BYTES`]. If the last piece is still there, it only waits for a
    /// while, and says no.
    pub fn send(&self, bytes: &[u8], wait: Duration) -> bool {
        let Content { length, piece, .. } = self.content();
        if let waiting @ 1.. = length.load(Acquire) {
            sys::futex_wait(length, waiting, Some(wait));
            return false;
        }
        piece.iter().zip(bytes).for_each(|(to, byte)| to.store(*byte, Relaxed));
        length.store(bytes.len() as u32, Release);
        sys::futex_wake(length);
        true
    }

    /// Takes the piece that is there, or else only waits for a while.
    pub fn receive(&self, wait: Duration) -> Option<Vec<u8>> {
        let Content { length, piece, .. } = self.content();
        let count = length.load(Acquire) as usize;
        if count == 0 {
            sys::futex_wait(length, 0, Some(wait));
            return None;
        }
        let bytes = piece.iter().take(count).map(|byte| byte.load(Relaxed)).collect();
        length.store(0, Release);
        sys::futex_wake(length);
        Some(bytes)
    }

    fn content(&self) -> &Content {
        // SAFETY: the segment has `BYTES`, and any bytes are valid.
        unsafe { &*self.0.segment().1.add(OFFSET).cast() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_whole_and_one_at_a_time() {
        let reader = Segment::create(0, Capture::RUNTIME).unwrap();
        let own = Outlet::create(reader.segment()).unwrap();
        let caller = Outlet::open(own.0.segment().0).unwrap().unwrap();
        assert_eq!(caller.session(), reader.segment().id());
        assert!(own.send(b"first", Duration::ZERO) && !own.send(b"second", Duration::ZERO));
        assert_eq!(caller.receive(Duration::ZERO).unwrap(), b"first");
        assert_eq!(caller.receive(Duration::ZERO), None);
        own.content().length.store(u32::MAX, Relaxed);
        assert_eq!(caller.receive(Duration::ZERO).unwrap().len(), PIECE_BYTES);
    }

    #[test]
    fn a_smaller_segment_is_no_outlet() {
        let mailbox = Mailbox::create().unwrap();
        assert!(Outlet::open(mailbox.segment().0).unwrap().is_none());
    }
}
