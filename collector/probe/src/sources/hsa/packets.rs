//! Holds a queue's packets back from the GPU until we have seen them.
//!
//! A producer reserves slots by raising the queue's write index, fills them, and rings the
//! doorbell. The GPU may take a packet as soon as the write index covers it. So the producer
//! raises an index of ours, and the real one follows at the doorbell, when each kernel's packet has
//! been given a completion signal. No packet is added, copied or moved.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};

use rocspan_wire::capture::Capture;
use rocspan_wire::records::Dispatch;

use super::agents::Agent;
use super::api::{self, Handle};
use super::in_flight::{self, Pending, QueueSignals};
use super::{code, launch};
use crate::base::calls::Origin;
use crate::base::{calls, guard, output, pause};

const TYPE_VENDOR: u16 = 0;
const TYPE_INVALID: u16 = 1;
const TYPE_DISPATCH: u16 = 2;
/// AMD's packet for kernels with clusters, on gfx1250.
const VENDOR_EXTENDED_DISPATCH: u16 = 3;
/// A longer step of the write index moves it back, or skips slots that will never be filled.
const MAX_RESERVED: u64 = 1 << 24;

/// `hsa_kernel_dispatch_packet_t`. Other packets share its header and signal.
#[repr(C)]
struct Packet {
    header: AtomicU16,
    setup: u16,
    workgroup: [u16; 3],
    reserved: u16,
    grid: [u32; 3],
    scratch_bytes: u32,
    lds_bytes: u32,
    kernel: u64,
    arguments_and_reserved: [u64; 2],
    signal: AtomicU64,
}

const _: () = assert!(size_of::<Packet>() == 64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    /// HIP rings for its own packets, so this waits for that thread, which knows their call.
    ReservedByHip(u32),
    Reserved(u32),
    Seen,
}

/// A store to the queue's doorbell, with the thread and call that made it.
pub struct DoorbellWrite {
    pub thread: u32,
    pub origin: Origin,
    /// The doorbell's value: the last packet that it speaks for.
    pub index: u64,
}

/// The packets that a queue's real write index does not cover yet.
pub struct Held {
    queue: *const api::Queue,
    agent: Agent,
    /// Another tool rewrites the packets on their way to the GPU.
    is_intercepted: bool,
    /// The real write index, while there are slots.
    first: u64,
    slots: VecDeque<Slot>,
}

// SAFETY: any thread may use an HSA queue.
unsafe impl Send for Held {}

impl Held {
    pub const NONE: Self = Self::new(std::ptr::null(), Agent::NONE, false);

    /// The queue must outlive this, unless it is null.
    pub const fn new(queue: *const api::Queue, agent: Agent, is_intercepted: bool) -> Self {
        Self { queue, agent, is_intercepted, first: 0, slots: VecDeque::new() }
    }

    pub fn node(&self) -> u32 {
        self.agent.node
    }

    /// The index of the first packet that is held.
    pub fn first(&self) -> Option<u64> {
        (!self.slots.is_empty()).then_some(self.first)
    }

    /// The write index as the program knows it.
    #[inline]
    pub fn write_index(&mut self) -> u64 {
        if self.slots.is_empty() {
            // SAFETY: the queue exists.
            self.first = unsafe { api::hsa_queue_load_write_index_scacquire(self.queue) };
        }
        self.first + self.slots.len() as u64
    }

    /// Adds to the write index, and returns what it was.
    #[inline]
    pub fn add(&mut self, count: u64) -> u64 {
        if count >= MAX_RESERVED {
            let index = self.write_index();
            self.store(index.wrapping_add(count));
            return index;
        }
        if self.slots.is_empty() && !pause::capture().any(Capture::WORK) {
            // SAFETY: the queue exists.
            return unsafe { api::hsa_queue_add_write_index_scacq_screl(self.queue, count) };
        }
        let (index, thread) = (self.write_index(), output::thread_id());
        let in_hip = calls::origin().is_some_and(|origin| origin.is_hip);
        let slot = if in_hip { Slot::ReservedByHip(thread) } else { Slot::Reserved(thread) };
        (0..count).for_each(|_| self.slots.push_back(slot));
        index
    }

    /// Sets the write index.
    pub fn store(&mut self, index: u64) {
        let current = self.write_index();
        if (current..current + MAX_RESERVED).contains(&index) {
            self.add(index - current);
        } else if (self.first..current).contains(&index) {
            self.slots.truncate((index - self.first) as usize);
        } else {
            self.slots.clear();
            // SAFETY: the queue exists.
            unsafe { api::hsa_queue_store_write_index_screlease(self.queue, index) };
        }
    }

    /// Looks at the packets that `write` rings for, and lets the GPU have all that can go. Returns how many
    /// records will come of them.
    #[inline]
    pub fn ring(&mut self, write: &DoorbellWrite, signals: &QueueSignals) -> u32 {
        self.release(signals, write.origin, |index, slot| match slot {
            Slot::ReservedByHip(thread) => (thread == write.thread).then_some(thread),
            Slot::Reserved(thread) => {
                (thread == write.thread || index <= write.index).then_some(write.thread)
            }
            Slot::Seen => None,
        })
    }

    /// Does the same for all packets, when nobody has rung for them.
    pub fn rescue(&mut self, signals: &QueueSignals) {
        self.release(signals, Origin::NONE, |_, slot| match slot {
            Slot::ReservedByHip(thread) | Slot::Reserved(thread) => Some(thread),
            Slot::Seen => None,
        });
    }

    /// `launcher` picks the slots, and names the thread that launched each.
    #[inline]
    fn release(
        &mut self,
        signals: &QueueSignals,
        origin: Origin,
        launcher: impl Fn(u64, Slot) -> Option<u32>,
    ) -> u32 {
        // SAFETY: the queue exists.
        let (queue, read) =
            unsafe { (&*self.queue, api::hsa_queue_load_read_index_scacquire(self.queue)) };
        // A slot that is further ahead than the queue is long still has an old packet in it.
        let in_reach = (read + u64::from(queue.size)).saturating_sub(self.first);
        let mut launched = 0;
        for offset in 0..self.slots.len().min(in_reach as usize) {
            let index = self.first + offset as u64;
            let Some(thread) = launcher(index, self.slots[offset]) else { continue };
            let place = index as usize & (queue.size as usize - 1);
            // SAFETY: the size is a power of two, so this is one of the queue's packets.
            let packet = unsafe { &*queue.packets.cast::<Packet>().add(place) };
            // Acquire pairs with the producer's release of the header, which it writes last.
            match packet.header.load(Acquire) & 0xff {
                TYPE_INVALID if read <= index => continue,
                TYPE_DISPATCH if read <= index => {
                    let follow = || self.follow(packet, queue.id, thread, origin, signals);
                    launched += u32::from(guard(follow) == Some(true));
                }
                TYPE_VENDOR if packet.setup & 0xff == VENDOR_EXTENDED_DISPATCH => {
                    static SAID: AtomicBool = AtomicBool::new(false);
                    output::note_once(&SAID, "kernels in extended dispatch packets are not traced");
                }
                _ => {}
            }
            self.slots[offset] = Slot::Seen;
        }
        let seen = self.slots.iter().take_while(|slot| **slot == Slot::Seen).count();
        if seen > 0 {
            self.slots.drain(..seen);
            self.first += seen as u64;
            // SAFETY: this is what the producer asked for, a little later.
            unsafe {
                api::hsa_queue_add_write_index_scacq_screl(self.queue, seen as u64);
                api::hsa_signal_store_screlease(queue.doorbell, (self.first - 1).cast_signed());
            }
        }
        launched
    }

    /// Arranges for a kernel's times to be taken, and says whether a record will come.
    #[inline]
    fn follow(
        &self,
        packet: &Packet,
        queue: u64,
        thread: u32,
        origin: Origin,
        signals: &QueueSignals,
    ) -> bool {
        static NEXT_DISPATCH: AtomicU64 = AtomicU64::new(1);
        let capture = launch::capture_of_launch();
        if !capture.any(Capture::WORK) {
            return false;
        }
        let signal: Option<Handle> = match code::kernel(packet.kernel, self.agent.handle) {
            Some(kernel) if !capture.any(kernel.domain) => return false,
            Some(_) if self.is_intercepted => return launch::leave_untimed(origin),
            Some(kernel) => {
                let dispatch = Dispatch {
                    start: 0,
                    end: 0,
                    correlation: origin.correlation,
                    stream: origin.stream,
                    dispatch: NEXT_DISPATCH.fetch_add(1, Relaxed),
                    thread,
                    agent: self.agent.node,
                    queue,
                    kernel: kernel.id,
                    grid: packet.grid,
                    lds_bytes: packet.lds_bytes,
                    scratch_bytes: packet.scratch_bytes,
                    workgroup: packet.workgroup,
                    part: origin.is_part().into(),
                };
                let work = Pending::Kernel(dispatch, self.agent.handle);
                match packet.signal.load(Relaxed) {
                    0 => signals.lend(work),
                    programs => in_flight::follow(programs, work),
                }
            }
            None => None,
        };
        match signal {
            Some(signal) => packet.signal.store(signal, Relaxed),
            None => output::count_drop(),
        }
        signal.is_some()
    }
}
