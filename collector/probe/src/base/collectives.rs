//! The collectives that a thread's call of RCCL is about to launch.

/// The ID of those that a kernel which is now launched into `stream` runs, which have been sent,
/// or 0.
#[inline]
pub fn of_launch(_stream: u64) -> u32 {
    0
}
