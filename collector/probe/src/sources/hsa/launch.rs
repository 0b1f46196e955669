//! What the launch of a kernel and that of a copy have in common.

use std::sync::atomic::AtomicBool;

use rocspan_wire::capture::Capture;
use rocspan_wire::records::UntimedCause;

use super::api::Status;
use super::pending::Pending;
use crate::base::calls::{self, Entry, Origin};
use crate::base::{attachment, output, pause, source};

/// What is to be recorded of work that this thread launches now.
#[inline]
pub fn capture_of_launch() -> Capture {
    if attachment::is_earlier_work() { Capture::NOTHING } else { pause::capture() }
}

/// Leaves out work that goes through another tool, which gives it a signal of its own. Ours would
/// get a barrier's times, or none.
#[cold]
pub fn leave_untimed(work: Pending) {
    static SAID: AtomicBool = AtomicBool::new(false);
    output::note_once(
        &SAID,
        "kernels or copies are left out, because another profiler takes their times: run without \
         it or, if it uses rocprofiler-sdk 1.x, start the program with `rocspan run --source sdk`, \
         and `--dormant` to attach later",
    );
    work.count_untimed(UntimedCause::OtherProfiler);
}

/// Runs an HSA call that launches work. Outside any other call it is recorded, so that the work
/// has a call to hang from. `call` gives the status, if the function has one.
#[inline]
pub fn launching(function: usize, call: impl FnOnce(Origin) -> Option<Status>) -> Option<Status> {
    if let Some(origin) = calls::origin() {
        return call(origin);
    }
    calls::enter(Origin::NONE, Some(Entry::bare(function)));
    let status = call(calls::origin().unwrap_or(Origin::NONE));
    calls::exit(|exit| exit.result = status.unwrap_or(exit.result));
    status
}

/// Reports a gap: a kernel has come from outside the calls of a HIP that we have hooked.
pub fn note_unseen_launch() {
    static SAID: AtomicBool = AtomicBool::new(false);
    if source::hip_is_hooked() {
        output::note_once(
            &SAID,
            "some kernels were launched outside any HIP call, so they have no stream: the program \
             uses HSA itself, AMD_DIRECT_DISPATCH is 0, or another tracer has taken HIP's callback",
        );
    }
}
