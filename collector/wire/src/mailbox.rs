//! How rocspan wakes a dormant probe.
//!
//! The probe makes a small System V segment that only its user may attach, and waits on a futex in
//! it. That takes no descriptor, file or signal from the program. The kernel counts who has the
//! segment attached, so each side learns that the other has gone, however it went.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use crate::capture::Capture;
use crate::layout::{FINGERPRINT, Fingerprint, layout_of};
use crate::sys;

/// A size that tells a mailbox from the program's other segments.
pub const BYTES: usize = 4003;
const MAGIC: u64 = u64::from_ne_bytes(*b"rocspan!");

pub(crate) const LAYOUT: Fingerprint = layout_of!(Content { magic, layout, state, kinds, session });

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
        let (id, base) = sys::shm_create(BYTES)?;
        let mailbox = Self::at(id, base);
        mailbox.content().layout.store(FINGERPRINT, Relaxed);
        mailbox.content().magic.swap(MAGIC, AcqRel);
        Ok(mailbox)
    }

    /// Opens the segment with this ID. `None` if that is no mailbox, or not yet.
    pub fn open(id: i32) -> io::Result<Option<Self>> {
        let mailbox = Self::at(id, sys::shm_attach(id)?);
        Ok((mailbox.content().magic.load(Acquire) == MAGIC).then_some(mailbox))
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

    fn at(id: i32, base: *mut std::ffi::c_void) -> Self {
        // SAFETY: this is our mapping. A forked child that kept it would count as a peer.
        unsafe { sys::madvise(base, BYTES, sys::MADV_DONTFORK) };
        Self { id, content: base.cast() }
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
