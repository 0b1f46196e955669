//! The collector's end of a session: it makes the memory, and empties the rings.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{FREE, GROUP_RINGS, LIVE, RingOwner, SLOTS, Segment, TABLE_BYTES};
use crate::sys;

/// So many threads can start to record before the first sweep. Each sweep leaves room for at least
/// half as many more.
const SPARE_RINGS: usize = 512;

/// What the reader took from one ring.
#[derive(Debug)]
pub struct Chunk {
    /// Whose ring it is.
    pub owner: RingOwner,
    /// Whole records.
    pub bytes: Vec<u8>,
    /// How many records were dropped since the ring's last chunk.
    pub dropped: u64,
    /// The thread has ended, so this is its last chunk.
    pub last: bool,
}

/// A group of rings, attached whole.
struct Group(*mut u8);

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Group {}

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: whatever points into the mapping borrows from its `Reader`.
        unsafe { sys::shmdt(self.0.cast()) };
    }
}

/// The reading end of all the rings of a session.
pub struct Reader {
    segment: Arc<Segment>,
    groups: Vec<Group>,
}

impl Reader {
    pub(super) fn new(ring_bytes: usize) -> io::Result<Self> {
        let (id, base) = sys::shm_create(TABLE_BYTES)?;
        let mut segment = Segment::new(id, base.cast());
        segment.ring_bytes = ring_bytes;
        let header = &segment.table().header;
        header.nonce.store(RandomState::new().hash_one(id), Relaxed);
        header.ring_bytes.store(ring_bytes as u64, Relaxed);
        let mut reader = Self { segment: segment.into(), groups: Vec::new() };
        reader.grow_to(SPARE_RINGS)?;
        Ok(reader)
    }

    /// The session.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    /// Empties every ring, frees those whose threads have ended, and adds rings if few are left.
    pub fn sweep(&mut self) -> Vec<Chunk> {
        let used = self.segment.table().header.slots_used.load(Relaxed) as usize;
        let used = used.min(self.groups.len() * GROUP_RINGS);
        // If the system has no more to give, the threads without a ring count their records.
        _ = self.grow_to(used + SPARE_RINGS / 2);
        (0..used).filter_map(|index| self.take(index)).collect()
    }

    fn grow_to(&mut self, rings: usize) -> io::Result<()> {
        let header = &self.segment.table().header;
        while self.groups.len() * GROUP_RINGS < rings.min(SLOTS) {
            let bytes = self.segment.group_bytes();
            let (id, base) = sys::shm_create(bytes)?;
            let group = Group(base.cast());
            // SAFETY: this is our mapping, which no other process knows yet.
            unsafe {
                base.cast::<u64>().write(header.nonce.load(Relaxed));
                sys::madvise(base, bytes, sys::MADV_DONTDUMP);
            }
            sys::shm_give(id, sys::shm_status(self.segment.id)?.user)?;
            header.groups[self.groups.len()].store(id, Relaxed);
            self.groups.push(group);
            header.slots_ready.store((self.groups.len() * GROUP_RINGS) as u32, Release);
        }
        Ok(())
    }

    /// How many records have found no ring since the last call.
    pub fn take_dropped_no_ring(&mut self) -> u64 {
        self.segment.table().header.dropped_no_ring.swap(0, Relaxed)
    }

    fn take(&self, index: usize) -> Option<Chunk> {
        let slot = &self.segment.table().slots[index];
        if slot.state.load(Acquire) != LIVE {
            return None;
        }
        let owner = RingOwner {
            pid: slot.pid.load(Relaxed),
            process_start: slot.process_start.load(Relaxed),
            thread: slot.thread.load(Relaxed),
        };
        // Read before the ring is, so that no record can follow the last chunk.
        let last = slot.life[0].load(Acquire) & sys::FUTEX_TID_MASK == 0;
        let group = self.groups.get(index / GROUP_RINGS)?;
        let data = group.0.wrapping_add(self.segment.offset_of_ring(index));
        let mut bytes = Vec::new();
        let dropped = self.segment.ring(index, data).take(&mut bytes);
        if last {
            slot.cursors.reset();
            // SAFETY: the ring has no writer now. This gives its pages back to the system.
            unsafe { sys::madvise(data.cast(), self.segment.ring_bytes, sys::MADV_REMOVE) };
            slot.state.store(FREE, Release);
        }
        (last || dropped > 0 || !bytes.is_empty()).then_some(Chunk { owner, bytes, dropped, last })
    }
}
