//! The collector's end of a session: it makes the memory, and empties the rings.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{FREE, GROUP_RINGS, LIVE, RingOwner, SLOTS, Segment, TABLE_BYTES, usable_ring_bytes};
use crate::capture::Capture;
use crate::ring::Writing;
use crate::sys;

/// How many rings a session has.
#[derive(Clone, Copy)]
struct Rings {
    /// So many threads can start to record before the first sweep. Each sweep leaves room for at
    /// least half as many more.
    spare: usize,
    most: usize,
}

const OF_JOB: Rings = Rings { spare: 512, most: SLOTS };
/// A node has many such sessions, and System V has 4,096 segments for them all.
const OF_GUEST: Rings = Rings { spare: 2 * GROUP_RINGS, most: 1024 };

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

/// A group of rings, attached whole, and its size.
struct Group(*mut u8, usize);

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Group {}

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: whatever points into the mapping borrows from its `Reader`. A writer that stays
        // attached finds zeros, and does not keep the pages that were charged to us.
        unsafe {
            sys::madvise(self.0.cast(), self.1, sys::MADV_REMOVE);
            sys::shmdt(self.0.cast());
        }
    }
}

/// The reading end of all the rings of a session.
///
/// The writers can change any byte of the session at any time, so nothing that is read from it is
/// used as a size or an index without a bound.
pub struct Reader {
    segment: Arc<Segment>,
    groups: Vec<Group>,
    rings: Rings,
    /// Whose each slot was when it was first seen in use. That holds until the reader frees it.
    owners: Vec<Option<RingOwner>>,
    /// Where the next sweep begins, if the last one was cut short.
    resume_at: Option<usize>,
}

impl Reader {
    pub(super) fn new(ring_bytes: usize) -> io::Result<Self> {
        Self::with(ring_bytes, OF_JOB)
    }

    /// Makes a session for one process. It has fewer rings than one from [`Segment::create`].
    pub fn of_guest(ring_bytes: usize, capture: Capture) -> io::Result<Self> {
        Self::with(usable_ring_bytes(ring_bytes), OF_GUEST)
            .inspect(|reader| reader.segment.set_capture(capture))
    }

    fn with(ring_bytes: usize, rings: Rings) -> io::Result<Self> {
        let (id, base) = sys::shm_create(TABLE_BYTES)?;
        let mut segment = Segment::new(id, base.cast());
        segment.ring_bytes = ring_bytes;
        let header = &segment.table().header;
        header.nonce.store(RandomState::new().hash_one(id), Relaxed);
        header.ring_bytes.store(ring_bytes as u64, Relaxed);
        let (groups, owners, resume_at) = Default::default();
        let mut reader = Self { segment: segment.into(), groups, rings, owners, resume_at };
        reader.grow_to(rings.spare)?;
        Ok(reader)
    }

    /// The session.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    /// Empties every ring, frees those whose threads have ended, and adds rings if few are left.
    pub fn sweep(&mut self) -> Vec<Chunk> {
        self.sweep_within(usize::MAX)
    }

    /// The same, but it takes no further ring once it has so many bytes. The next sweep begins with
    /// those that were left.
    pub fn sweep_within(&mut self, most_bytes: usize) -> Vec<Chunk> {
        let used = self.segment.table().header.slots_used.load(Relaxed) as usize;
        let used = used.min(self.groups.len() * GROUP_RINGS);
        // If the system has no more to give, the threads without a ring count their records.
        _ = self.grow_to(used + self.rings.spare / 2);
        self.owners.resize(used.max(self.owners.len()), None);
        let (first, mut bytes, mut chunks) = (self.resume_at.take().unwrap_or(0), 0, Vec::new());
        for index in (first..self.owners.len()).chain(0..first) {
            if bytes >= most_bytes {
                self.resume_at = Some(index);
                break;
            }
            chunks.extend(self.take(index).inspect(|chunk| bytes += chunk.bytes.len()));
        }
        chunks
    }

    /// Whether the last sweep has left rings out.
    pub fn is_behind(&self) -> bool {
        self.resume_at.is_some()
    }

    /// How many slots have ever been in use.
    pub fn slots_used(&self) -> usize {
        self.owners.len()
    }

    /// The size of each ring.
    pub fn ring_bytes(&self) -> usize {
        self.segment.ring_bytes
    }

    fn grow_to(&mut self, rings: usize) -> io::Result<()> {
        let header = &self.segment.table().header;
        while self.groups.len() * GROUP_RINGS < rings.min(self.rings.most) {
            let bytes = self.segment.group_bytes();
            let (id, base) = sys::shm_create(bytes)?;
            let group = Group(base.cast(), bytes);
            // SAFETY: this is our mapping, which no other process knows yet.
            unsafe {
                base.cast::<u64>().write(header.nonce.load(Relaxed));
                sys::madvise(base, bytes, sys::MADV_DONTDUMP);
            }
            self.segment.share(id)?;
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

    fn take(&mut self, index: usize) -> Option<Chunk> {
        let slot = &self.segment.table().slots[index];
        if slot.state.load(Acquire) != LIVE {
            return None;
        }
        let owner = *self.owners[index].get_or_insert_with(|| RingOwner {
            pid: slot.pid.load(Relaxed),
            process_start: slot.process_start.load(Relaxed),
            thread: slot.thread.load(Relaxed),
        });
        // Read before the ring is, so that no record can follow the last chunk.
        let last = slot.life[0].load(Acquire) & sys::FUTEX_TID_MASK == 0;
        let group = self.groups.get(index / GROUP_RINGS)?;
        let data = group.0.wrapping_add(self.segment.offset_of_ring(index));
        let mut bytes = Vec::new();
        let writing = match last {
            true => Writing::Ended,
            false if self.segment.capture() == Capture::NOTHING => Writing::Stops,
            false => Writing::GoesOn,
        };
        let dropped = self.segment.ring(index, data).take(writing, &mut bytes);
        if last {
            self.owners[index] = None;
            slot.cursors.reset();
            // SAFETY: the ring has no writer now. This gives its pages back to the system.
            unsafe { sys::madvise(data.cast(), self.segment.ring_bytes, sys::MADV_REMOVE) };
            slot.state.store(FREE, Release);
        }
        (last || dropped > 0 || !bytes.is_empty()).then_some(Chunk { owner, bytes, dropped, last })
    }
}
