//! Holds a queue's packets back from the GPU until we have seen them.
//!
//! A producer reserves slots by raising the queue's write index, fills them, and rings the
//! doorbell. The GPU may take a packet as soon as the write index covers it. So the producer
//! raises an index of ours, and the real one follows at the doorbell, when each kernel's packet has
//! been given a completion signal. No packet is added, copied or moved.

use std::collections::VecDeque;

use rocspan_wire::capture::Capture;
use rocspan_wire::records::{Dispatch, Untimed, UntimedCause};

use super::agents::Agent;
use super::borrowed::Owner;
use super::in_flight::QueueSignals;
use super::packet::{Content, Kernel, Packet};
use super::passage::Passage;
use super::pending::Pending;
use super::replay::Submitted;
use super::{alarm, api, borrowed, code, launch, replay};
use crate::base::calls::{self, Origin};
use crate::base::{attachment, guard, output, pause};

/// A longer step of the write index moves it back, or skips slots that will never be filled.
const MAX_RESERVED: u64 = 1 << 24;

/// How a queue's producers ring its doorbell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ringing {
    /// They have not yet.
    Unknown,
    /// Through HSA, where we see it.
    Hooked,
    /// By writing to it directly. Packets that we held would wait for the watcher, so none is held.
    Direct,
}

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
    /// What is to be recorded of its work.
    pub capture: Capture,
    /// The doorbell's value: the last packet that it speaks for.
    pub index: u64,
}

/// The packets that a queue's real write index does not cover yet.
pub struct Held {
    /// One ring may have several handles. This is the one that was used last.
    queue: *const api::Queue,
    pub ringing: Ringing,
    /// Whether the doorbell has been rung through HSA since slots were last reserved.
    has_rung: bool,
    agent: Agent,
    /// Where another tool gets the packets on their way to the GPU.
    passage: Option<&'static Passage>,
    /// The real write index, while there are slots.
    first: u64,
    slots: VecDeque<Slot>,
    kernels: code::Recent,
}

// SAFETY: any thread may use an HSA queue.
unsafe impl Send for Held {}

impl Held {
    pub const NONE: Self = Self::new(std::ptr::null(), Agent::NONE, None);

    /// The queue must outlive this, unless it is null.
    pub const fn new(
        queue: *const api::Queue,
        agent: Agent,
        passage: Option<&'static Passage>,
    ) -> Self {
        Self {
            queue,
            ringing: Ringing::Unknown,
            has_rung: false,
            agent,
            passage,
            first: 0,
            slots: VecDeque::new(),
            kernels: code::Recent::NONE,
        }
    }

    pub fn node(&self) -> u32 {
        self.agent.node
    }

    /// The index of the first packet that is held.
    pub fn first(&self) -> Option<u64> {
        (!self.slots.is_empty()).then_some(self.first)
    }

    /// `queue` must be a handle of this ring, which outlives the slots that are reserved through it.
    #[inline]
    pub fn set_handle(&mut self, queue: *const api::Queue) {
        self.queue = queue;
    }

    /// Notes a store to the doorbell through HSA.
    #[inline]
    pub fn note_ring(&mut self) {
        (self.ringing, self.has_rung) = (Ringing::Hooked, true);
    }

    /// Whether the first packet's doorbell will be rung through HSA, as HIP's are.
    pub fn expects_ring(&self) -> bool {
        self.ringing == Ringing::Hooked
            || matches!(self.slots.front(), Some(Slot::ReservedByHip(_)))
    }

    /// Whether the first packet that is held has been written, and so waits only for us.
    pub fn is_ready(&self) -> bool {
        !self.slots.is_empty()
            && self.in_reach(self.read_index()) > 0
            && self.packet(self.first).is_written()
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
    #[inline(always)]
    pub fn add(&mut self, count: u64) -> u64 {
        if count >= MAX_RESERVED {
            let index = self.write_index();
            self.store(index.wrapping_add(count));
            return index;
        }
        let is_wanted = pause::capture().any(Capture::WORK);
        if self.slots.is_empty() && (!is_wanted || self.ringing == Ringing::Direct) {
            let untimed =
                Untimed { cause: UntimedCause::DirectDoorbell as u32, ..Untimed::default() };
            (0..if is_wanted { count } else { 0 }).for_each(|_| _ = output::emit(&untimed, &[]));
            // SAFETY: the queue exists.
            return unsafe { api::hsa_queue_add_write_index_scacq_screl(self.queue, count) };
        }
        if self.ringing == Ringing::Unknown {
            alarm::wake();
        }
        self.has_rung = false;
        let (index, thread) = (self.write_index(), output::thread_id());
        let is_hip = calls::is_in_hip() || attachment::is_earlier_work();
        let slot = if is_hip { Slot::ReservedByHip(thread) } else { Slot::Reserved(thread) };
        match count {
            1 => self.slots.push_back(slot),
            _ => self.slots.resize(self.slots.len() + count as usize, slot),
        }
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
    #[inline(always)]
    pub fn ring(&mut self, write: &DoorbellWrite, signals: &QueueSignals) -> u32 {
        self.release(signals, write.origin, write.capture, |index, slot| match slot {
            Slot::ReservedByHip(thread) => (thread == write.thread).then_some(thread),
            Slot::Reserved(thread) => {
                (thread == write.thread || index <= write.index).then_some(write.thread)
            }
            Slot::Seen => None,
        })
    }

    /// Does the same for all packets, when nobody has rung for them.
    pub fn rescue(&mut self, signals: &QueueSignals) {
        self.release(signals, Origin::NONE, launch::capture_of_launch(), |_, slot| match slot {
            Slot::ReservedByHip(thread) | Slot::Reserved(thread) => Some(thread),
            Slot::Seen => None,
        });
        if !self.has_rung {
            self.ringing = Ringing::Direct;
        }
    }

    #[inline]
    fn read_index(&self) -> u64 {
        // SAFETY: the queue exists while it has slots.
        unsafe { api::hsa_queue_load_read_index_scacquire(self.queue) }
    }

    /// How many of the slots can have been written. One that is further ahead of the read index
    /// than the queue is long still has an old packet in it.
    #[inline]
    fn in_reach(&self, read_index: u64) -> usize {
        // SAFETY: the queue exists while it has slots.
        let end = read_index + u64::from(unsafe { (*self.queue).size });
        self.slots.len().min(end.saturating_sub(self.first) as usize)
    }

    #[inline]
    fn packet(&self, index: u64) -> &Packet {
        // SAFETY: the queue exists while it has slots.
        unsafe { &*self.queue }.packet(index)
    }

    /// `launcher` picks the slots, and names the thread that launched each.
    #[inline(always)]
    fn release(
        &mut self,
        signals: &QueueSignals,
        origin: Origin,
        capture: Capture,
        launcher: impl Fn(u64, Slot) -> Option<u32>,
    ) -> u32 {
        // SAFETY: the queue exists.
        let (queue, read) = (unsafe { &*self.queue }, self.read_index());
        let (reach, first) = (self.in_reach(read), self.first);
        let is_wanted = capture.any(Capture::WORK) && !origin.is_untimed;
        let (mut launched, mut seen) = (0, 0);
        replay::with(origin, |replay| {
            let (agent, kernels) = (self.agent, &mut self.kernels);
            let mut launch = Launch { origin, capture, replay, agent, queue: queue.id, kernels };
            let mut lender = signals.lender();
            for (index, slot) in (first..).zip(self.slots.iter_mut().take(reach)) {
                if let Some(thread) = launcher(index, *slot) {
                    let packet = queue.packet(index);
                    match packet.read() {
                        // The GPU has taken it already.
                        _ if index < read => {}
                        // A thread that has reserved a whole graph rings again when it has written
                        // more.
                        Content::Unwritten if *slot == Slot::ReservedByHip(thread) => break,
                        Content::Unwritten => continue,
                        Content::Kernel(header) if is_wanted && !launch.passes_over() => {
                            let follow = || {
                                let kernel = packet.kernel(header);
                                let is_lent = self.passage.is_none() && kernel.signal == 0;
                                let dispatch = launch.describe(&kernel, thread, |is_told| {
                                    if is_lent && !is_told { 0 } else { lender.next_id() }
                                })?;
                                let work = || Pending::Kernel(dispatch, agent.handle);
                                match self.passage {
                                    None if is_lent => lender.lend_to(packet, work),
                                    None => follow(kernel.signal, work()),
                                    Some(it) => it.expect(queue, index, work(), read == first),
                                }
                                Some(())
                            };
                            launched += u32::from(guard(follow).flatten().is_some());
                        }
                        Content::Kernel(_) | Content::Other => {}
                    }
                    *slot = Slot::Seen;
                }
                seen += u64::from(*slot == Slot::Seen && index == first + seen);
            }
        });
        if seen > 0 {
            if seen as usize == self.slots.len() {
                self.slots.clear();
            } else {
                self.slots.drain(..seen as usize);
            }
            self.first += seen;
            // SAFETY: this is what the producer asked for, a little later.
            unsafe {
                api::hsa_queue_add_write_index_scacq_screl(self.queue, seen);
                api::hsa_signal_store_screlease(queue.doorbell, (self.first - 1).cast_signed());
            }
        }
        launched
    }
}

/// What the kernels have in common that one doorbell write rings for.
struct Launch<'a> {
    origin: Origin,
    capture: Capture,
    replay: Option<&'a mut Submitted>,
    agent: Agent,
    queue: u64,
    kernels: &'a mut code::Recent,
}

impl Launch<'_> {
    /// Whether the next kernel is only counted.
    #[inline(always)]
    fn passes_over(&mut self) -> bool {
        self.replay.as_mut().is_some_and(|replay| replay.passes_over(self.queue))
    }

    /// What is known of a kernel before it runs, if it is to be recorded. `id` gives its ID, and
    /// is told whether the session hears of that now.
    #[inline(always)]
    fn describe(
        &mut self,
        content: &Kernel,
        thread: u32,
        id: impl FnOnce(bool) -> u64,
    ) -> Option<Dispatch> {
        let Self { origin, capture, agent, queue, .. } = *self;
        let Some(kernel) = self.kernels.kernel(content.object) else {
            output::count_drop();
            return None;
        };
        let is_wanted = capture.any(kernel.domain);
        let [replay, node] = match &mut self.replay {
            Some(replay) => replay.kernel(kernel.id, content, is_wanted)?,
            None => is_wanted.then_some([0; 2])?,
        };
        let is_told = capture.any(Capture::EARLY_KERNELS) && kernel.domain == Capture::KERNELS;
        let dispatch = Dispatch {
            start: 0,
            end: 0,
            bounds: [origin.start, 0],
            correlation: origin.correlation,
            stream: origin.stream,
            dispatch: id(is_told),
            thread,
            agent: agent.node,
            queue,
            kernel: kernel.id,
            grid: content.grid,
            lds_bytes: content.lds_bytes,
            scratch_bytes: content.scratch_bytes,
            workgroup: content.workgroup,
            part: origin.is_part().into(),
            stack: origin.stack,
            collectives: origin.collectives,
            replay,
            node,
        };
        if is_told {
            output::tell_of_launch(&{ dispatch });
        }
        Some(dispatch)
    }
}

/// Arranges for a kernel's times to be taken from the signal that its packet came with.
fn follow(signal: api::Handle, work: Pending) {
    // SAFETY: the GPU is about to use it as a signal too.
    if !unsafe { borrowed::follow(signal, work, Owner::Program) } {
        borrowed::count_unfollowed(work);
    }
}
