//! The session that this process has joined.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use rocspan_wire::capture::Capture;
use rocspan_wire::segment::{Lease, RingOwner, Segment};

use super::{sandbox, sys};

/// Null, or leaked: any thread may be reading its table.
static SEGMENT: AtomicPtr<Segment> = AtomicPtr::new(ptr::null_mut());
/// The same, once the program's threads may record.
static OPEN: AtomicPtr<Segment> = AtomicPtr::new(ptr::null_mut());
/// See [`epoch`]. 0 until it is needed.
static EPOCH: AtomicU64 = AtomicU64::new(0);
/// How many threads are inside [`claim`].
static CLAIMING: AtomicUsize = AtomicUsize::new(0);
static DORMANT: AtomicBool = AtomicBool::new(false);

/// Whether the probe waits for attachments. If not, it is in one session for good.
#[inline]
pub fn is_dormant() -> bool {
    DORMANT.load(Relaxed)
}

pub fn set_dormant(dormant: bool) {
    DORMANT.store(dormant, Relaxed);
}

/// Sends later records to this session. Nothing is [`asked`] for until [`open`], so that the caller
/// can first send what other records depend on.
pub fn enter(segment: Segment) -> &'static Segment {
    let segment = Box::leak(Box::new(segment));
    leave();
    sandbox::note_join();
    SEGMENT.store(segment, Release);
    segment
}

pub fn open() {
    OPEN.store(SEGMENT.load(Acquire), Release);
}

/// Stops all recording in this process.
pub fn leave() {
    OPEN.store(ptr::null_mut(), Release);
    SEGMENT.store(ptr::null_mut(), SeqCst);
    end_epoch();
}

/// Makes the records from here on those of a new process, as a forked child's are.
pub fn end_epoch() {
    EPOCH.store(0, Release);
}

/// The sessions that a dormant probe has left.
#[derive(Default)]
pub struct Past {
    /// A thread keeps its ring until it next has a record, so there are never more of these than
    /// threads.
    attached: Vec<&'static Segment>,
    /// Those whose place in the address space is free for another.
    detached: Vec<&'static Segment>,
}

impl Past {
    /// Adds a session, and detaches from all in which no thread has a ring.
    pub fn add(&mut self, left: Option<&'static Segment>) {
        self.attached.extend(left);
        if CLAIMING.load(SeqCst) == 0 {
            // SAFETY: a claim that begins from now on finds another session, or none.
            let unused = self.attached.extract_if(.., |it| unsafe { it.detach_if_unused() });
            self.detached.extend(unused);
        }
    }

    pub fn make_room_for(&mut self, segment: &mut Segment) {
        if let Some(earlier) = self.detached.pop() {
            // SAFETY: it is detached, and leaves the list here.
            unsafe { segment.take_place_of(earlier) };
        }
    }
}

/// A ring for the calling thread.
pub fn claim() -> Option<(RingOwner, Lease)> {
    CLAIMING.fetch_add(1, SeqCst);
    // SAFETY: it is null, or leaked. It is read first, since its epoch is reset before it is set.
    let claimed = unsafe { SEGMENT.load(SeqCst).as_ref() }
        .filter(|_| !sandbox::has_new_filter())
        .and_then(|segment| {
            let owner = RingOwner {
                pid: std::process::id(),
                process_start: epoch(),
                thread: sys::thread_id(),
            };
            Some((owner, segment.claim(owner)?))
        });
    CLAIMING.fetch_sub(1, SeqCst);
    claimed
}

#[inline]
pub fn segment() -> Option<&'static Segment> {
    // SAFETY: it is null, or leaked.
    unsafe { SEGMENT.load(Acquire).as_ref() }
}

/// Whether this process is in a session.
pub fn is_joined() -> bool {
    segment().is_some()
}

/// What is to be recorded when the tracing is not paused.
#[inline]
pub fn asked() -> Capture {
    // SAFETY: it is null, or leaked.
    unsafe { OPEN.load(Acquire).as_ref() }.map_or(Capture::NOTHING, Segment::capture)
}

/// Whether the session has paused all its processes.
#[inline]
pub fn is_between_periods() -> bool {
    segment().is_some_and(Segment::is_paused)
}

/// Whether calls of the function with this number are recorded.
#[inline]
pub fn has_function(number: u32) -> bool {
    segment().is_some_and(|segment| segment.has_function(number))
}

/// When this process first recorded into this session. Definitions are good for one epoch.
#[inline]
pub fn epoch() -> u64 {
    if EPOCH.load(Relaxed) == 0 {
        _ = EPOCH.compare_exchange(0, rocspan_wire::now(), Relaxed, Relaxed);
    }
    EPOCH.load(Acquire)
}

/// Whether that [`epoch`] still lasts.
#[inline]
pub fn is_current(epoch: u64) -> bool {
    epoch == EPOCH.load(Relaxed)
}
