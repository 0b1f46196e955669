//! What is to be recorded now: what the session asks for, unless it or the program has paused.
//!
//! A call is recorded with all its work or not at all. So for a thread that is inside a call, what
//! counts is how things stood when the call began.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rocspan_wire::capture::Capture;
use rocspan_wire::now;

use super::session;

/// Since when the program has been paused, or 0.
static SINCE: AtomicU64 = AtomicU64::new(0);
/// Whether the program has ever asked to pause or resume.
static HAS_ASKED: AtomicBool = AtomicBool::new(false);

/// How things stood when a call began.
#[derive(Clone, Copy)]
struct AtEntry {
    is_paused: bool,
    capture: Capture,
    epoch: u64,
}

thread_local! {
    static IN_THIS_CALL: Cell<Option<AtEntry>> = const { Cell::new(None) };
}

#[inline]
pub fn is_on() -> bool {
    IN_THIS_CALL.get().map_or_else(is_on_now, |call| call.is_paused)
}

#[inline]
fn is_on_now() -> bool {
    since().is_some() || session::is_between_periods()
}

/// What is to be recorded now.
#[inline(always)]
pub fn capture() -> Capture {
    match IN_THIS_CALL.get() {
        Some(call) if session::is_current(call.epoch) => call.capture,
        None if !is_on_now() => session::asked(),
        _ => Capture::NOTHING,
    }
}

/// The thread's outermost call begins.
#[inline(always)]
pub fn enter_call() {
    let is_paused = is_on_now();
    let capture = if is_paused { Capture::NOTHING } else { session::asked() };
    IN_THIS_CALL.set(Some(AtEntry { is_paused, capture, epoch: session::epoch() }));
}

/// The thread's outermost call returns.
#[inline(always)]
pub fn leave_call() {
    IN_THIS_CALL.set(None);
}

/// Since when the program has been paused, if it is.
#[inline]
pub fn since() -> Option<u64> {
    Some(SINCE.load(Relaxed)).filter(|since| *since != 0)
}

/// A session begins, in which the program may have to select what is recorded.
pub fn join(until_resumed: bool) {
    if !HAS_ASKED.load(Relaxed) {
        SINCE.store(if until_resumed { now() } else { 0 }, Relaxed);
    }
}

/// The program pauses. Returns the time, unless it was paused already.
pub fn begin() -> Option<u64> {
    HAS_ASKED.store(true, Relaxed);
    let since = now();
    SINCE.compare_exchange(0, since, Relaxed, Relaxed).is_ok().then_some(since)
}

/// The program resumes. Returns since when it was paused, if it was.
pub fn end() -> Option<u64> {
    HAS_ASKED.store(true, Relaxed);
    Some(SINCE.swap(0, Relaxed)).filter(|since| *since != 0)
}
