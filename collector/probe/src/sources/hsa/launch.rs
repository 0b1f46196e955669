//! What the launch of a kernel and that of a copy have in common.

use std::sync::atomic::AtomicBool;

use rocspan_wire::capture::Capture;

use super::api::Status;
use crate::base::calls::{self, Entry, Origin};
use crate::base::{attachment, output, pause, source};

/// What is to be recorded of work that this thread launches now.
#[inline(always)]
pub fn capture_of_launch() -> Capture {
    if attachment::is_earlier_work() { Capture::NOTHING } else { pause::capture() }
}

/// Runs an HSA call that launches work. `call` gives the status, if the function has one.
#[inline]
pub fn launching(function: usize, call: impl FnOnce(Origin) -> Option<Status>) -> Option<Status> {
    let (origin, is_entered) = begin(function);
    let status = call(origin);
    if is_entered {
        end(status);
    }
    status
}

/// The origin of the work that an HSA call launches, and whether [`end`] must follow. Outside any
/// other call it is recorded, so that the work has a call to hang from.
#[inline(always)]
pub fn begin(function: usize) -> (Origin, bool) {
    #[inline(never)]
    fn enter(function: usize) -> Origin {
        calls::enter(Origin::NONE, Some(Entry::launcher(function)));
        calls::origin().unwrap_or(Origin::NONE)
    }
    calls::origin().map_or_else(|| (enter(function), true), |origin| (origin, false))
}

#[inline(never)]
pub fn end(status: Option<Status>) {
    calls::exit(|exit| exit.result = status.unwrap_or(exit.result));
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
