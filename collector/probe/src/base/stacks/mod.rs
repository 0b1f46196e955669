//! The stack from which a thread launches.

use rocspan_wire::capture::Capture;

/// The ID of the calling thread's stack, which has been sent, or 0 if `capture` asks for none.
#[inline]
pub fn of_launch(_capture: Capture) -> u32 {
    0
}
