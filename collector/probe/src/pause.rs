//! Whether the tracing is paused, by the session's schedule or by the program.
//!
//! A call is recorded with all its work or not at all. So for a thread that is inside a call, what
//! counts is how things stood when the call began.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rocspan_wire::capture::Capture;
use rocspan_wire::now;
use rocspan_wire::records::{Paused, Resumed};

use crate::output;

/// Since when the program has been paused, or 0.
static SINCE: AtomicU64 = AtomicU64::new(0);
/// Whether the program has ever asked to pause or resume.
static HAS_ASKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_THIS_CALL: Cell<Option<bool>> = const { Cell::new(None) };
}

#[inline]
pub fn is_on() -> bool {
    IN_THIS_CALL.get().unwrap_or_else(|| since().is_some() || output::is_between_periods())
}

/// The thread's outermost call begins.
#[inline]
pub fn enter_call() {
    IN_THIS_CALL.set(Some(is_on()));
}

/// The thread's outermost call returns.
#[inline]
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

/// `roctxProfilerPause`.
pub fn pause() {
    HAS_ASKED.store(true, Relaxed);
    let since = now();
    if SINCE.compare_exchange(0, since, Relaxed, Relaxed).is_ok()
        && output::asked() != Capture::NOTHING
    {
        output::emit(&Paused { since }, &[]);
    }
}

/// `roctxProfilerResume`.
pub fn resume() {
    HAS_ASKED.store(true, Relaxed);
    let since = SINCE.swap(0, Relaxed);
    if since != 0 && output::asked() != Capture::NOTHING {
        output::emit(&Resumed { since, time: now() }, &[]);
    }
}
