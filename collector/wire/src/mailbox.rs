//! How rocspan wakes a dormant probe.
//!
//! The probe makes a small System V segment that only its user may attach, and waits on a futex in
//! it. That takes no descriptor, file or signal from the program. The kernel counts who has the
//! segment attached, so each side learns that the other has gone, however it went.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use crate::capture::Capture;
use crate::layout::{FINGERPRINT, Fingerprint, layout_of};
use crate::sys;

/// A size that tells a mailbox from the program's other segments.
pub const BYTES: usize = 4003;
const MAGIC: u64 = u64::from_ne_bytes(*b"rocspan!");

pub(crate) const LAYOUT: Fingerprint =
    layout_of!(Content { magic, layout, state, kinds, session, is_awaited });

/// How far an attachment has come. The probe goes back to the first once it is alone again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nobody is attached.
    Asleep,
    /// A caller has the mailbox to itself.
    Claimed,
    /// The caller has written its request.
    Called,
    /// The probe could not join the session.
    Refused,
    /// The probe is recording.
    Awake,
    /// The caller is waiting for the work in flight.
    Dismissed,
    /// The probe has recorded that work.
    Drained,
}

#[repr(C)]
struct Content {
    magic: AtomicU64,
    layout: AtomicU64,
    state: AtomicU32,
    kinds: AtomicU32,
    /// The session's address, padded with zeros.
    session: [AtomicU8; 64],
    /// Not 0 while the program waits for an agent's call, before its first work.
    is_awaited: AtomicU32,
}

/// A probe's mailbox, attached to this process.
pub struct Mailbox {
    id: i32,
    content: *const Content,
}

// SAFETY: the content is made of atomics.
unsafe impl Send for Mailbox {}
// SAFETY: as above.
unsafe impl Sync for Mailbox {}

impl Mailbox {
    /// Makes the mailbox of this process.
    pub fn create() -> io::Result<Self> {
        Self::create_in(BYTES)
    }

    /// Makes one at the start of a segment of this size.
    pub(crate) fn create_in(bytes: usize) -> io::Result<Self> {
        let (id, base) = sys::shm_create(bytes)?;
        let mailbox = Self { id, content: base.cast() };
        mailbox.keep_from_children(bytes);
        mailbox.content().layout.store(FINGERPRINT, Relaxed);
        mailbox.content().magic.swap(MAGIC, AcqRel);
        Ok(mailbox)
    }

    /// Opens the segment with this ID. `None` if that is no mailbox, or not yet.
    pub fn open(id: i32) -> io::Result<Option<Self>> {
        Self::open_in(id, BYTES)
    }

    /// The same for a segment that must have this size.
    pub(crate) fn open_in(id: i32, bytes: usize) -> io::Result<Option<Self>> {
        let mailbox = Self { id, content: sys::shm_attach(id)?.cast() };
        // Touching huge pages can raise SIGBUS. A part of one cannot be kept from children, so this
        // also refuses a stranger's segment that is made of them.
        let is_sound = sys::shm_status(id)?.bytes == bytes && mailbox.keep_from_children(bytes);
        Ok((is_sound && mailbox.content().magic.load(Acquire) == MAGIC).then_some(mailbox))
    }

    /// The ID and the address of its segment.
    pub(crate) fn segment(&self) -> (i32, *const u8) {
        (self.id, self.content.cast())
    }

    /// Whether its probe writes records as this build reads them.
    pub fn is_compatible(&self) -> bool {
        self.content().layout.load(Relaxed) == FINGERPRINT
    }

    /// Whether the other side has it attached. `None` if this process has changed its user since.
    pub fn peer_attached(&self) -> Option<bool> {
        sys::shm_status(self.id).ok().map(|status| status.attached > 1)
    }

    /// Whether it is in this state.
    pub fn is(&self, state: State) -> bool {
        self.content().state.load(Acquire) == state as u32
    }

    /// Makes one step and wakes the other side. Says whether the state was `from`.
    pub fn advance(&self, from: State, to: State) -> bool {
        let state = &self.content().state;
        let advanced = state.compare_exchange(from as u32, to as u32, AcqRel, Relaxed).is_ok();
        // Also if it was not: a caller may have died before it could wake the probe.
        sys::futex_wake(state);
        advanced
    }

    /// Says whether the program is held up until a call comes.
    pub fn set_awaited(&self, is_awaited: bool) {
        self.content().is_awaited.store(is_awaited.into(), SeqCst);
    }

    /// Whether a caller will get all of the program's work.
    pub fn is_awaited(&self) -> bool {
        self.content().is_awaited.load(SeqCst) != 0
    }

    /// Ends a wait of the probe, and changes nothing.
    pub fn nudge(&self) {
        sys::futex_wake(&self.content().state);
    }

    /// Makes it ready for the next caller.
    pub fn reset(&self) {
        self.content().state.swap(State::Asleep as u32, AcqRel);
    }

    /// Waits while it is in this state, but may return sooner.
    pub fn wait_while(&self, state: State, longest: Option<Duration>) {
        sys::futex_wait(&self.content().state, state as u32, longest);
    }

    /// Asks the probe of a claimed mailbox to join a session that may want these kinds of record.
    pub fn call(&self, session: &str, kinds: Capture) {
        let padded = session.bytes().chain(std::iter::repeat(0));
        self.content().session.iter().zip(padded).for_each(|(to, byte)| to.store(byte, Relaxed));
        self.content().kinds.store(kinds.0, Relaxed);
        self.advance(State::Claimed, State::Called);
    }

    /// What [`call`](Self::call) was given.
    pub fn request(&self) -> (String, Capture) {
        let bytes = self.content().session.iter().map(|byte| byte.load(Relaxed));
        let session = bytes.take_while(|&byte| byte != 0).map(char::from).collect();
        (session, Capture(self.content().kinds.load(Relaxed)))
    }

    /// A forked child that kept it would count as a peer.
    fn keep_from_children(&self, bytes: usize) -> bool {
        // SAFETY: this is our mapping, of that size.
        unsafe { sys::madvise(self.content.cast_mut().cast(), bytes, sys::MADV_DONTFORK) == 0 }
    }

    fn content(&self) -> &Content {
        // SAFETY: a segment has at least a page, and any bytes are valid.
        unsafe { &*self.content }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: whatever points into the mapping borrows from `self`.
        unsafe { sys::shmdt(self.content.cast()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_gets_through_and_is_missed_when_it_goes() {
        let probe = Mailbox::create().unwrap();
        let [first, second] = [(); 2].map(|()| Mailbox::open(probe.id).unwrap().unwrap());
        assert!(first.is_compatible() && first.advance(State::Asleep, State::Claimed));
        assert!(!second.advance(State::Asleep, State::Claimed));
        drop(second);
        first.call("7-18446744073709551615", Capture::HSA);
        assert!(probe.is(State::Called));
        assert_eq!(probe.request(), ("7-18446744073709551615".into(), Capture::HSA));
        assert_eq!(probe.peer_attached(), Some(true));
        drop(first);
        assert_eq!(probe.peer_attached(), Some(false));
    }
}
