//! What a session needs that only visits its processes, which live on after it.

use std::io;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{FREE, Segment, TABLE_BYTES};
use crate::sys;

/// What the session's maker knows for itself. Whoever has joined can rewrite the table, and could
/// have any segment given away if these were read from there.
#[derive(Default)]
pub(super) struct Made {
    segments: Vec<i32>,
    admitted: Option<u32>,
}

impl Segment {
    /// Lets the processes of one more user join, in place of any that was let in before.
    pub fn admit(&self, user: u32) -> io::Result<()> {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.admitted = Some(user);
        made.segments.iter().chain([&self.id]).try_for_each(|id| sys::shm_give(*id, user))
    }

    /// Opens a new segment of the session to the user who is admitted, now or later.
    pub(crate) fn share(&self, id: i32) -> io::Result<()> {
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.admitted.map_or(Ok(()), |user| sys::shm_give(id, user))?;
        made.segments.push(id);
        Ok(())
    }

    /// Leaves the mappings out of forked children, which would keep them for good.
    pub fn keep_from_children(&self) {
        self.is_kept_from_children.store(true, Relaxed);
        // SAFETY: this is our mapping, and stays as it is in this process.
        unsafe { sys::madvise(self.base.cast(), TABLE_BYTES, sys::MADV_DONTFORK) };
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
        let mut is_held = false;
        for (index, data) in self.rings.iter() {
            let slot = &self.table().slots[index];
            if slot.state.load(Acquire) != FREE && slot.pid.load(Relaxed) == std::process::id() {
                is_held |= slot.life[0].load(Acquire) & sys::FUTEX_TID_MASK != 0;
                // SAFETY: the ring stays mapped, and reads as zeros.
                unsafe { sys::madvise(data.cast(), self.ring_bytes, sys::MADV_REMOVE) };
            }
        }
        // SAFETY: the table stays readable and writable, and no lease points into the rings.
        unsafe {
            if is_held || !sys::map_zeros(self.base.cast(), TABLE_BYTES) {
                return false;
            }
            self.rings.iter().for_each(|(_, data)| _ = sys::munmap(data.cast(), self.ring_bytes));
        }
        true
    }

    /// Moves the table onto the zeros that an earlier session has left, so that the address space
    /// does not grow with each. A thread that still reads there finds this session.
    ///
    /// # Safety
    /// `earlier` must have been detached, and its place not taken since.
    pub unsafe fn take_place_of(&mut self, earlier: &Self) {
        // SAFETY: both mappings are ours and of one size, and nothing points into this one yet.
        if unsafe { sys::move_mapping(self.base.cast(), TABLE_BYTES, earlier.base.cast()) } {
            self.base = earlier.base;
        }
    }
}
