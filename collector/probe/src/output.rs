//! Where records go: the session that this process has joined, and each thread's ring in it.

use std::cell::RefCell;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Mutex, OnceLock};

use rocspan_wire::capture::Capture;
use rocspan_wire::records::{Body, Hello, Note, PUBLIC_VARIABLES, push_pair};
use rocspan_wire::ring::{Priority, Writer};
use rocspan_wire::segment::{Author, Lease, Segment};

use crate::{calls, dormant, pause, roctx, sys, threads};

/// Any thread may be writing to it, so only [`unmap_unused`] frees it.
static SEGMENT: AtomicPtr<Segment> = AtomicPtr::new(ptr::null_mut());
/// See [`epoch`]. 0 until it is needed.
static EPOCH: AtomicU64 = AtomicU64::new(0);
/// What a dormant probe has to tell each of its sessions.
static NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The runtimes' versions, for a process's introduction.
pub static HIP_VERSION: OnceLock<Option<String>> = OnceLock::new();
pub static HSA_VERSION: OnceLock<Option<String>> = OnceLock::new();

thread_local! {
    // It has no destructor, so it works at any moment of a thread's or the process's end.
    static RING: RefCell<Option<(Author, Lease)>> = const { RefCell::new(None) };
}

/// Sends later records to the session with this address, if that exists.
pub fn join(address: &str) -> bool {
    Segment::join(address).map(enter).is_some()
}

/// Sends later records to this session.
pub fn enter(segment: Segment) -> &'static Segment {
    pause::join(segment.has_selected_regions());
    let segment = Box::into_raw(Box::new(segment));
    leave();
    SEGMENT.store(segment, Release);
    // SAFETY: it is leaked.
    unsafe { &*segment }
}

/// Stops all recording in this process.
pub fn leave() {
    SEGMENT.store(ptr::null_mut(), Release);
    EPOCH.store(0, Release);
}

/// Frees those of the sessions that were left which no thread has a ring in. A thread keeps its
/// ring until it next has a record, so there are never more of them than threads.
pub fn unmap_unused(left: &mut Vec<&'static Segment>) {
    RING.with_borrow_mut(|ring| ring.take().map(|(_, lease)| lease.release()));
    if !left.is_empty() && threads::wait_for_grace_period() {
        for unused in left.extract_if(.., |segment| segment.vacate()) {
            // SAFETY: it is from `enter`. Threads reach it only through `SEGMENT`, which they have
            // all had time to stop using, and through their rings.
            drop(unsafe { Box::from_raw(ptr::from_ref(unused).cast_mut()) });
        }
    }
}

/// In a forked child: leaves the parent's ring alone. The first record claims another.
pub fn forget_parent() {
    EPOCH.store(0, Relaxed);
    RING.with(|ring| ring.try_borrow_mut().map(|mut ring| *ring = None).ok());
}

#[inline]
fn segment() -> Option<&'static Segment> {
    // SAFETY: it is null, or lives until every thread has moved on from reading it.
    unsafe { SEGMENT.load(Acquire).as_ref() }
}

/// Whether this process is in a session.
pub fn is_joined() -> bool {
    segment().is_some()
}

/// What is to be recorded now.
#[inline]
pub fn capture() -> Capture {
    let asked = asked();
    if asked == Capture::NOTHING || pause::is_on() { Capture::NOTHING } else { asked }
}

/// What is to be recorded when the tracing is not paused.
#[inline]
pub fn asked() -> Capture {
    segment().map_or(Capture::NOTHING, Segment::capture)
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

/// Writes a record to this thread's ring, and says whether it fitted.
#[inline]
pub fn emit<B: Body>(body: &B, tail: &[u8]) -> bool {
    let write =
        |_: &Author, ring: &mut Writer| ring.write(B::KIND, B::PRIORITY, body.as_bytes(), tail);
    // What began in another session's ring cannot be closed in a new one.
    let written = with_ring_if(B::PRIORITY != Priority::Closing, write);
    if written.is_none() && B::PRIORITY == Priority::Ordinary {
        segment().inspect(|segment| segment.count_dropped_no_ring());
    }
    written.unwrap_or(false)
}

/// Counts a record that was not made because one that it needs did not fit.
pub fn count_drop() {
    if with_ring(|_, ring| ring.count_drop()).is_none() {
        segment().inspect(|segment| segment.count_dropped_no_ring());
    }
}

/// Whether so many bytes of ordinary records would fit in this thread's ring.
pub fn has_room(bytes: usize) -> bool {
    with_ring(|_, ring| ring.has_room(bytes, Priority::Ordinary)).unwrap_or(true)
}

/// The calling thread's ID.
#[inline]
pub fn thread_id() -> u32 {
    with_ring(|author, _| author.thread).unwrap_or_else(sys::thread_id)
}

/// Tells the user something, when the session ends.
pub fn note(text: &str) {
    emit(&Note {}, text.as_bytes());
    if dormant::is_enabled()
        && let Ok(mut notes) = NOTES.try_lock()
        && !notes.iter().any(|known| known == text)
    {
        notes.push(text.into());
    }
}

/// Tells a new session all that a dormant probe has noted.
pub fn repeat_notes() {
    let notes = NOTES.try_lock().map(|notes| notes.clone()).unwrap_or_default();
    notes.iter().for_each(|text| _ = emit(&Note {}, text.as_bytes()));
}

/// The same, for something that can happen again and again.
pub fn note_once(said: &AtomicBool, text: &str) {
    if !said.load(Relaxed) && !said.swap(true, Relaxed) {
        note(text);
    }
}

/// `None` if no ring is free, or if a signal's handler has interrupted this thread's last write.
#[inline(always)]
fn with_ring<T>(action: impl FnOnce(&Author, &mut Writer) -> T) -> Option<T> {
    with_ring_if(true, action)
}

#[inline(always)]
fn with_ring_if<T>(may_claim: bool, action: impl FnOnce(&Author, &mut Writer) -> T) -> Option<T> {
    RING.with(|ring| {
        let mut ring = ring.try_borrow_mut().ok()?;
        if ring.as_ref().is_none_or(|(author, _)| author.process_start != EPOCH.load(Relaxed)) {
            may_claim.then(|| claim(&mut ring))?;
        }
        ring.as_mut().map(|(author, lease)| action(author, &mut lease.writer))
    })
}

#[cold]
fn claim(ring: &mut Option<(Author, Lease)>) {
    if let Some((_, lease)) = ring.take() {
        lease.release();
        calls::forget_session();
        roctx::forget_parent();
    }
    // Read first: a session's epoch is reset before the session is set.
    let Some(segment) = segment() else { return };
    let author =
        Author { pid: std::process::id(), process_start: epoch(), thread: sys::thread_id() };
    let Some(mut lease) = segment.claim(author) else { return };
    lease.writer.write(Hello::KIND, Hello::PRIORITY, &[], &introduction());
    *ring = Some((author, lease));
}

fn introduction() -> Vec<u8> {
    let mut tail = Vec::new();
    push_pair(&mut tail, "thread", &sys::thread_name());
    if let Ok(name) = std::fs::read("/proc/self/comm") {
        push_pair(&mut tail, "process", name.trim_ascii_end());
    }
    if let Ok(namespace) = std::fs::read_link("/proc/self/ns/pid") {
        push_pair(&mut tail, "namespace", namespace.as_os_str().as_bytes());
    }
    for (name, version) in [("hip_version", &HIP_VERSION), ("hsa_version", &HSA_VERSION)] {
        if let Some(Some(version)) = version.get() {
            push_pair(&mut tail, name, version.as_bytes());
        }
    }
    if dormant::is_enabled() {
        push_pair(&mut tail, "attached", b"");
    }
    if let Some(since) = pause::since() {
        push_pair(&mut tail, "paused", since.to_string().as_bytes());
    }
    if crate::sdk::is_source() {
        push_pair(&mut tail, "source", b"sdk");
    }
    for name in PUBLIC_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            push_pair(&mut tail, name, value.as_bytes());
        }
    }
    tail
}
