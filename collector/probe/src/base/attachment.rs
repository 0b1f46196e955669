//! Tells an attachment's work from that of calls which began before it.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::now;

use super::calls;

/// In nanoseconds: how long a HIP call may be held up before it launches, and then go on launching.
const LONGEST_HOLD_UP: u64 = 10_000_000_000;
const LONGEST_LAUNCHING: u64 = 500_000_000;

/// When the last attachment began, or 0 if it does not see HIP's calls.
static HIP_WOKE_AT: AtomicU64 = AtomicU64::new(0);

pub fn begin(sees_hip: bool) {
    HIP_WOKE_AT.store(if sees_hip { now() } else { 0 }, Relaxed);
}

/// Whether work that is launched now comes from a HIP call that began before the attachment, and so
/// is left out as its call is. Such work has no call, and is the first that its thread launches.
#[inline]
pub fn is_earlier_work() -> bool {
    thread_local! {
        /// The attachment in which the thread last launched, and when its earlier call is over.
        static EARLIER_CALL: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    }
    let woke_at = HIP_WOKE_AT.load(Relaxed);
    if woke_at == 0 {
        return false;
    }
    let over_at = match EARLIER_CALL.get() {
        _ if calls::origin().is_some_and(|origin| origin.is_hip) => 0,
        (attachment, over_at) if attachment == woke_at => over_at,
        _ if now() < woke_at + LONGEST_HOLD_UP => now() + LONGEST_LAUNCHING,
        _ => 0,
    };
    EARLIER_CALL.set((woke_at, over_at));
    over_at != 0 && now() < over_at
}
