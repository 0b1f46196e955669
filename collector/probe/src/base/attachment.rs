//! Tells an attachment's work from that of HIP calls which began before it.
//!
//! Such a call was not seen to begin, so its work is left out as it is. Work with no call may also
//! come from a program that uses HSA itself, or from a thread of HIP's own, and that is recorded.
//! Only the thread's stack can tell these apart.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::now;

use super::libraries::Library;
use super::{calls, sys};

/// In nanoseconds. Later work with no call is recorded whatever the stack shows, so that nothing is
/// hidden for long where HIP's calls do not reach us.
const LONGEST_EARLIER_CALL: u64 = 10_000_000_000;
/// The libraries in which HIP's own threads start and run.
const RUNTIMES: [&str; 5] =
    ["libamdhip64", "libhsa-runtime64", "libc.so", "libpthread", "libstdc++"];

/// When the last attachment began, or 0 if it does not see HIP's calls.
static HIP_WOKE_AT: AtomicU64 = AtomicU64::new(0);

pub fn begin(sees_hip: bool) {
    HIP_WOKE_AT.store(if sees_hip { now() } else { 0 }, Relaxed);
}

/// Whether work that is launched now comes from a HIP call that began before the attachment.
#[inline(always)]
pub fn is_earlier_work() -> bool {
    let woke_at = HIP_WOKE_AT.load(Relaxed);
    woke_at != 0 && is_earlier_than(woke_at)
}

fn is_earlier_than(woke_at: u64) -> bool {
    thread_local! {
        /// The attachment in which the thread is known to have left any earlier call.
        static CLEAR_IN: Cell<u64> = const { Cell::new(0) };
    }
    if CLEAR_IN.get() == woke_at {
        return false;
    }
    let is_seen = calls::is_in_hip();
    let is_earlier = !is_seen && now() < woke_at + LONGEST_EARLIER_CALL && stack_shows_hip_call();
    if !is_earlier && !is_seen {
        CLEAR_IN.set(woke_at);
    }
    is_earlier
}

/// Whether the stack has a frame of HIP's that the program's code has called.
#[cold]
fn stack_shows_hip_call() -> bool {
    let (hips, runtimes) = (Library::find(&RUNTIMES[..1]), Library::find(&RUNTIMES));
    let is_in = |libraries: &[Library], address| libraries.iter().any(|it| it.holds(address));
    let mut from_hip =
        sys::return_addresses().into_iter().skip_while(|&address| !is_in(&hips, address));
    from_hip.any(|address| address != 0 && !is_in(&runtimes, address))
}
