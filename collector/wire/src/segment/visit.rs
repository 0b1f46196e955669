//! What a session needs that only visits its processes, which live on after it.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{FREE, RINGS_OFFSET, SLOTS, Segment};
use crate::sys;

impl Segment {
    /// Lets the processes of one more user join, in place of any that was let in before.
    pub fn admit(&self, user: u32) -> io::Result<()> {
        let mut status = sys::shm_status(self.id)?;
        status.user = user;
        // SAFETY: that is the structure that it reads. The segment's maker keeps its own rights.
        let failed = unsafe { sys::shmctl(self.id, sys::IPC_SET, (&raw mut status).cast()) } != 0;
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Leaves the mapping out of forked children, which would keep it for good.
    pub fn keep_from_children(&self) {
        let bytes = RINGS_OFFSET + SLOTS * self.ring_bytes;
        // SAFETY: this is our mapping, and stays as it is in this process.
        unsafe { sys::madvise(self.base.cast(), bytes, sys::MADV_DONTFORK) };
    }

    /// Gives the pages of this process's rings back to the system, once nobody reads them. Then it
    /// detaches, unless a thread still has a ring, and says whether it has.
    ///
    /// Zeros take the table's place, since any thread may still be about to read it. They mean that
    /// nothing is to be recorded.
    ///
    /// # Safety
    /// No thread may claim a ring during or after this call, and the segment must never be dropped.
    pub unsafe fn detach_if_unused(&self) -> bool {
        let (table, mut is_held) = (self.table(), false);
        let used = table.header.slots_used.load(Relaxed) as usize;
        for (index, slot) in table.slots.iter().enumerate().take(used) {
            if slot.state.load(Acquire) != FREE && slot.pid.load(Relaxed) == std::process::id() {
                is_held |= slot.life[0].load(Acquire) & sys::FUTEX_TID_MASK != 0;
                // SAFETY: the ring stays mapped, and reads as zeros.
                unsafe { sys::madvise(self.data(index).cast(), self.ring_bytes, sys::MADV_REMOVE) };
            }
        }
        // SAFETY: the table stays readable and writable, and no lease points into the rings.
        !is_held
            && unsafe {
                sys::map_zeros(self.base.cast(), RINGS_OFFSET)
                    && sys::munmap(self.data(0).cast(), SLOTS * self.ring_bytes) == 0
            }
    }
}
