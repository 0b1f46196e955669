//! The stack from which a thread launches.
//!
//! A launch only walks its frames and hashes them. Names are read and sent when that hash is new.

mod definitions;
mod native;
mod python;

use rocspan_wire::capture::Capture;

/// The ID of the calling thread's stack, which has been sent, or 0 if `capture` asks for none.
#[inline]
pub fn of_launch(capture: Capture) -> u32 {
    if capture.any(Capture::PYTHON_STACKS | Capture::NATIVE_STACKS) { take(capture) } else { 0 }
}

#[inline(never)]
fn take(capture: Capture) -> u32 {
    let of_kind = if capture.any(Capture::PYTHON_STACKS) { python::stack } else { native::stack };
    // The call must still be entered after a panic here, since it will be left.
    super::guard(of_kind).flatten().unwrap_or(0)
}
