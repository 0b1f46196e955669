//! What the launch of a kernel and that of a copy have in common.

use std::sync::atomic::AtomicBool;

use rocspan_wire::capture::Capture;

use super::api::Status;
use crate::base::calls::{self, Entry, Origin};
use crate::base::{attachment, output, pause, source};

/// What is to be recorded of work that this thread launches now.
#[inline]
pub fn capture_of_launch() -> Capture {
    if attachment::is_earlier_work() { Capture::NOTHING } else { pause::capture() }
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
