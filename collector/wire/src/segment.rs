//! The shared memory of one session, which all its traced processes join.
//!
//! ```text
//! the table:   | Header | Slot 0 .. Slot 16383 |
//! each group:  | nonce | 16 rings |
//! ```
//!
//! Each is a System V segment that only its owner may attach, and that is marked for removal from
//! the start. So it needs no file, descriptor or room in `/dev/shm`, outlives the death of either
//! side, and is gone with the last of them. Only the pages that are written take memory.
//!
//! The [`Reader`] adds groups as threads come. A traced process keeps only the table and its own
//! threads' rings in its address space.

mod mapped;
mod reader;
mod visit;

use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use mapped::MappedRings;
pub use reader::{Chunk, Reader};

use crate::capture::Capture;
use crate::choice::{self, Functions};
use crate::layout::{Fingerprint, layout_of};
use crate::ring::{BLOCKS, Cursors, Ring, Writer};
use crate::sys;

/// The variable that gives a probe the [`Segment::address`] of its session. If it is empty, the
/// probe is dormant.
pub const VARIABLE: &std::ffi::CStr = c"ROCSPAN_SESSION";

/// How many threads, over all processes, can record at a time.
pub const SLOTS: usize = 16384;
const GROUP_RINGS: usize = 16;

const PAGE: usize = 4096;
const TABLE_BYTES: usize = size_of::<Table>().next_multiple_of(PAGE);
/// After a ring could not be mapped, so many claims fail at once.
const CLAIMS_SKIPPED: u32 = 4096;
/// A reader that has added no ring for so long is taken to be gone.
const GROWTH_TIMEOUT: Duration = Duration::from_secs(2);

/// A slot goes round these states. A writer makes the first two steps, and the reader the last.
const FREE: u32 = 0;
const CLAIMED: u32 = 1;
const LIVE: u32 = 2;

pub(crate) const LAYOUT: Fingerprint = layout_of!(Table { header, slots })
    .and(layout_of!(Header {
        nonce,
        ring_bytes,
        capture,
        paused,
        selected_regions,
        left_out,
        slots_ready,
        groups,
        slots_used,
        joined,
        dropped_no_ring
    }))
    .and(layout_of!(Slot { life, state, pid, thread, process_start, cursors }))
    .number(GROUP_RINGS);

#[repr(C)]
struct Table {
    header: Header,
    slots: [Slot; SLOTS],
}

#[repr(C)]
struct Header {
    /// Tells this session from a later one that gets the same segment ID.
    nonce: AtomicU64,
    ring_bytes: AtomicU64,
    /// Written by the collector.
    capture: AtomicU32,
    /// Written by the collector: not 0 between the periods that it records.
    paused: AtomicU32,
    /// Not 0 if a program is paused until it asks to resume.
    selected_regions: AtomicU32,
    /// A bit for each function whose calls are not recorded.
    left_out: [AtomicU64; choice::WORDS],
    /// The slots before this one have rings.
    slots_ready: AtomicU32,
    /// The ID of each group's segment.
    groups: [AtomicI32; SLOTS / GROUP_RINGS],
    /// No slot from here on was ever claimed.
    slots_used: AtomicU32,
    /// Counts the programs that joined.
    joined: AtomicU64,
    /// Counts the records of threads that found no free slot.
    dropped_no_ring: AtomicU64,
}

#[repr(C)]
struct Slot {
    /// A robust `pthread_mutex_t` that the writer holds. The kernel marks it when the thread
    /// returns, is killed or calls `exec`, so no code of ours has to run then.
    life: [AtomicU32; 10],
    state: AtomicU32,
    pid: AtomicU32,
    thread: AtomicU32,
    process_start: AtomicU64,
    cursors: Cursors,
}

/// Who writes to a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingOwner {
    /// The process's ID.
    pub pid: u32,
    /// When the process made its first record, which tells it from others with that ID.
    pub process_start: u64,
    /// The thread's ID.
    pub thread: u32,
}

/// A session's memory, attached to this process.
pub struct Segment {
    id: i32,
    base: *mut u8,
    ring_bytes: usize,
    rings: MappedRings,
    is_kept_from_children: AtomicBool,
    claims_to_skip: AtomicU32,
    /// The number of rings at which a claim last waited in vain.
    stuck_at: AtomicU32,
    made: Mutex<visit::Made>,
}

// SAFETY: the table is made of atomics, and each ring has one writer and one reader.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Makes a session with rings of this size, and the one reader of its rings. The rings are
    /// smaller where the system will not promise so much memory.
    pub fn create(ring_bytes: usize, capture: Capture) -> io::Result<Reader> {
        let ring_bytes = usable_ring_bytes(ring_bytes);
        match Reader::new(ring_bytes) {
            Err(_) if ring_bytes > 1 << 20 => Self::create(ring_bytes / 4, capture),
            made => made.inspect(|reader| reader.segment().set_capture(capture)),
        }
    }

    /// Joins the session with this [`address`](Self::address), if this process can reach it.
    pub fn join(address: &str) -> Option<Self> {
        let (id, nonce) = address.split_once('-')?;
        let id = id.parse().ok()?;
        let mut segment = Self::new(id, sys::shm_attach(id).ok()?.cast());
        let header = &segment.table().header;
        if Ok(header.nonce.load(Relaxed)) != nonce.parse() {
            return None;
        }
        header.joined.fetch_add(1, Relaxed);
        segment.ring_bytes = header.ring_bytes.load(Relaxed) as usize;
        // SAFETY: this is our mapping.
        unsafe { sys::madvise(segment.base.cast(), TABLE_BYTES, sys::MADV_DONTDUMP) };
        Some(segment)
    }

    /// Makes each kind of system call that joining a session, or making a mailbox, would make. A
    /// process under a seccomp filter can have a child try this first.
    pub fn try_system_calls() {
        if let Ok((id, base)) = sys::shm_create(PAGE) {
            _ = sys::shm_status(id);
            // SAFETY: this is our mapping, and nothing points into it.
            unsafe {
                sys::madvise(base, PAGE, sys::MADV_DONTDUMP);
                sys::shmdt(base);
            }
        }
    }

    /// The System V ID of its table.
    pub fn id(&self) -> i32 {
        self.id
    }

    /// What a probe needs to join.
    pub fn address(&self) -> String {
        format!("{}-{}", self.id, self.table().header.nonce.load(Relaxed))
    }

    /// What is to be recorded now.
    #[inline]
    pub fn capture(&self) -> Capture {
        Capture(self.table().header.capture.load(Relaxed))
    }

    /// Tells every process of the session what to record.
    pub fn set_capture(&self, capture: Capture) {
        self.table().header.capture.store(capture.0, Relaxed);
    }

    /// Whether the session is between the periods that it records.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.table().header.paused.load(Relaxed) != 0
    }

    /// Pauses or resumes every process of the session.
    pub fn set_paused(&self, paused: bool) {
        self.table().header.paused.store(paused.into(), SeqCst);
    }

    /// Whether a program is paused until it asks to resume.
    pub fn has_selected_regions(&self) -> bool {
        self.table().header.selected_regions.load(Relaxed) != 0
    }

    /// Whether calls of the function with this number are recorded.
    #[inline]
    pub fn has_function(&self, number: u32) -> bool {
        let word = self.table().header.left_out.get(number as usize / 64);
        word.is_none_or(|word| word.load(Relaxed) >> (number % 64) & 1 == 0)
    }

    /// Narrows what is recorded. It is for before any program has joined.
    pub fn choose(&self, functions: Functions, selected_regions: bool) {
        let header = &self.table().header;
        header.selected_regions.store(selected_regions.into(), Relaxed);
        header
            .left_out
            .iter()
            .zip(functions.left_out)
            .for_each(|(word, it)| word.store(it, Relaxed));
    }

    /// How many programs have joined.
    pub fn joined(&self) -> u64 {
        self.table().header.joined.load(Relaxed)
    }

    /// Counts a record of a thread that has no ring.
    pub fn count_dropped_no_ring(&self) {
        self.table().header.dropped_no_ring.fetch_add(1, Relaxed);
    }

    /// Gives the calling thread a ring, until the thread ends or releases it.
    pub fn claim(&'static self, owner: RingOwner) -> Option<Lease> {
        if self.claims_to_skip.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            return None;
        }
        let Table { header, slots } = self.table();
        let index = self.claim_slot()?;
        let slot = &slots[index];
        let Some(data) = self.rings.find(index).or_else(|| self.map_ring(index)) else {
            slot.state.store(FREE, Release);
            self.claims_to_skip.store(CLAIMS_SKIPPED, Relaxed);
            return None;
        };
        let mut attributes = 0;
        sys::pthread_mutexattr_init(&mut attributes);
        sys::pthread_mutexattr_setpshared(&mut attributes, sys::PTHREAD_PROCESS_SHARED);
        sys::pthread_mutexattr_setrobust(&mut attributes, sys::PTHREAD_MUTEX_ROBUST);
        // SAFETY: the slot and its ring are ours alone, and stay attached for good.
        let ready = unsafe {
            sys::pthread_mutex_init(slot.mutex(), &attributes) == 0
                && sys::pthread_mutex_lock(slot.mutex()) == 0
        };
        slot.pid.store(owner.pid, Relaxed);
        slot.thread.store(owner.thread, Relaxed);
        slot.process_start.store(owner.process_start, Relaxed);
        header.slots_used.fetch_max(index as u32 + 1, Relaxed);
        slot.state.store(if ready { LIVE } else { FREE }, Release);
        ready.then(|| Lease { writer: self.ring(index, data).writer(), slot })
    }

    /// When threads start faster than the reader adds rings, they wait for it. If it adds none, as
    /// when it was killed, only the first claims wait.
    fn claim_slot(&self) -> Option<usize> {
        let Table { header, slots } = self.table();
        let (mut seen, mut since) = (0, Instant::now());
        loop {
            let ready = header.slots_ready.load(Acquire);
            let free = slots.iter().take(ready as usize).position(|slot| {
                slot.state.load(Relaxed) == FREE
                    && slot.state.compare_exchange(FREE, CLAIMED, Acquire, Relaxed).is_ok()
            });
            if free.is_some() || ready as usize >= SLOTS || self.stuck_at.load(Relaxed) == ready {
                return free;
            }
            if ready != seen {
                (seen, since) = (ready, Instant::now());
            } else if since.elapsed() > GROWTH_TIMEOUT {
                self.stuck_at.store(ready, Relaxed);
            }
            std::thread::sleep(GROWTH_TIMEOUT / 400);
        }
    }

    fn new(id: i32, base: *mut u8) -> Self {
        Self {
            id,
            base,
            ring_bytes: 0,
            rings: MappedRings::default(),
            is_kept_from_children: false.into(),
            claims_to_skip: 0.into(),
            stuck_at: 0.into(),
            made: Mutex::default(),
        }
    }

    fn group_bytes(&self) -> usize {
        PAGE + GROUP_RINGS * self.ring_bytes
    }

    /// Where the ring of a slot begins in its group.
    fn offset_of_ring(&self, index: usize) -> usize {
        PAGE + index % GROUP_RINGS * self.ring_bytes
    }

    /// A segment can only be attached whole, so all but the one ring is then unmapped.
    fn map_ring(&self, index: usize) -> Option<*mut u8> {
        let header = &self.table().header;
        let group = sys::shm_attach(header.groups[index / GROUP_RINGS].load(Relaxed)).ok()?;
        let (start, bytes) = (self.offset_of_ring(index), self.ring_bytes);
        // SAFETY: any segment has a first word. One that has the nonce there is a group, and the
        // mapping is ours alone.
        unsafe {
            if group.cast::<u64>().read() != header.nonce.load(Relaxed) {
                sys::shmdt(group);
                return None;
            }
            let ring = group.byte_add(start);
            sys::munmap(group, start);
            sys::munmap(ring.byte_add(bytes), self.group_bytes() - start - bytes);
            sys::madvise(ring, bytes, sys::MADV_DONTDUMP);
            if self.is_kept_from_children.load(Relaxed) {
                sys::madvise(ring, bytes, sys::MADV_DONTFORK);
            }
            self.rings.add(index, ring.cast());
            Some(ring.cast())
        }
    }

    #[inline]
    fn table(&self) -> &Table {
        // SAFETY: any bytes are a valid table. Of a stranger's segment only the nonce is read.
        unsafe { &*self.base.cast() }
    }

    /// `data` must be where this process has that slot's ring.
    fn ring(&self, index: usize, data: *mut u8) -> Ring<'_> {
        // SAFETY: a slot's state gives it one writer at a time, and a session has one `Reader`.
        unsafe { Ring::new(&self.table().slots[index].cursors, data, self.ring_bytes / BLOCKS) }
    }
}

fn usable_ring_bytes(asked: usize) -> usize {
    asked.clamp(PAGE, 1 << 30).next_multiple_of(PAGE)
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: whatever points into the mapping borrows from `self`.
        unsafe { sys::shmdt(self.base.cast()) };
    }
}

impl Slot {
    fn mutex(&self) -> *mut std::ffi::c_void {
        self.life.as_ptr().cast_mut().cast()
    }
}

/// A thread's hold on a ring. Dropping it leaves the ring alone, as a forked child must.
pub struct Lease {
    /// Writes to the ring.
    pub writer: Writer<'static>,
    slot: &'static Slot,
}

impl Lease {
    /// Gives the ring up while the thread lives on. Only the thread that claimed it may do so.
    pub fn release(self) {
        // SAFETY: `claim` initialised the mutex. A robust one refuses any thread but its holder.
        unsafe { sys::pthread_mutex_unlock(self.slot.mutex()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ring::{Priority, split};

    const OWNER: RingOwner = RingOwner { pid: 1, process_start: 2, thread: 3 };

    fn session() -> (Reader, &'static Segment) {
        let reader = Segment::create(PAGE, Capture::RUNTIME).unwrap();
        let joined = Segment::join(&reader.segment().address()).unwrap();
        (reader, Box::leak(Box::new(joined)))
    }

    #[test]
    fn the_ring_of_an_ended_thread_is_read_and_used_again() {
        let (mut reader, segment) = session();
        for kind in 0..2000 {
            let write = move || {
                let mut lease = segment.claim(OWNER).unwrap();
                lease.writer.write(kind, Priority::Ordinary, b"last", b" words")
            };
            assert!(std::thread::spawn(write).join().unwrap());
            let [chunk] = &reader.sweep()[..] else { panic!("one ring was written") };
            assert_eq!(split(&chunk.bytes).collect::<Vec<_>>(), [(kind, &b"last words"[..])]);
            assert!(chunk.last && chunk.owner == OWNER);
        }
    }

    #[test]
    fn a_held_ring_is_given_to_nobody_else() {
        let (mut reader, segment) = session();
        let claim = |number: usize| {
            assert!(!number.is_multiple_of(200) || reader.sweep().is_empty());
            segment.claim(OWNER).unwrap()
        };
        let mut leases: Vec<_> = (0..SLOTS).map(claim).collect();
        assert!(reader.sweep().is_empty() && segment.claim(OWNER).is_none());
        leases.pop().unwrap().release();
        assert!(reader.sweep()[0].last && segment.claim(OWNER).is_some());
        leases.into_iter().for_each(Lease::release);
    }

    #[test]
    fn a_detached_session_reads_as_one_that_records_nothing() {
        let (reader, segment) = session();
        let lease = segment.claim(RingOwner { pid: std::process::id(), ..OWNER }).unwrap();
        // SAFETY: it is leaked, and nothing more is claimed.
        let detach = || unsafe { segment.detach_if_unused() };
        assert!(!detach() && segment.capture() == Capture::RUNTIME);
        lease.release();
        assert!(detach() && segment.capture() == Capture::NOTHING);
        segment.count_dropped_no_ring();
        assert_eq!(reader.segment().capture(), Capture::RUNTIME);
        assert_eq!(sys::shm_status(segment.id).unwrap().attached, 1);
    }

    #[test]
    fn an_address_from_another_session_is_refused() {
        let (reader, _) = session();
        assert!(Segment::join(&format!("{}-1", reader.segment().id)).is_none());
        assert_eq!(reader.segment().joined(), 1);
    }
}
