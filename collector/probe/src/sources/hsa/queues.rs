//! The GPU queues that we know, and the hooks that send their producers through [`Held`].

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::hsa_index;
use rocspan_wire::records::NO_AGENT;

use super::api::{self, Handle, SUCCESS, Status, hook, is_active};
use super::in_flight::QueueSignals;
use super::packets::{DoorbellWrite, Held};
use super::passage::Passage;
use super::{agents, launch};
use crate::base::calls::{self, Origin};
use crate::base::{guard, lock, output, pause};

const MAX_QUEUES: usize = 1024;
/// With this many kernels unrecorded, the watcher is behind, and the launching thread helps.
const BACKLOG: usize = 1 << 15;
const QUEUE_INFO_AGENT: u32 = 0;
const FEATURE_KERNEL_DISPATCH: u32 = 1;

type Raw = *const api::Queue;

pub struct Queue {
    pub held: Mutex<Held>,
    pub passage: Passage,
    pub signals: QueueSignals,
    /// HSA gives everyone who asks for a cooperative queue the same one.
    users: AtomicUsize,
}

/// A queue is known by its doorbell, since one ring may have several handles. These go by the same
/// index, and hooks search the first without a lock. A free place has the doorbell 0.
static DOORBELLS: [AtomicU64; MAX_QUEUES] = [const { AtomicU64::new(0) }; MAX_QUEUES];
/// Tells a queue from an earlier one with its doorbell, which HSA has destroyed without a call.
static IDS: [AtomicU64; MAX_QUEUES] = [const { AtomicU64::new(0) }; MAX_QUEUES];
static QUEUES: [Queue; MAX_QUEUES] = [const {
    Queue {
        held: Mutex::new(Held::NONE),
        passage: Passage::new(),
        signals: QueueSignals::new(),
        users: AtomicUsize::new(0),
    }
}; MAX_QUEUES];
static USED: AtomicUsize = AtomicUsize::new(0);
static CHANGING: Mutex<()> = Mutex::new(());

pub fn hook() {
    hook!(create: hsa_queue_create);
    hook!(destroy: hsa_queue_destroy);
    hook!(keep_profiling: hsa_amd_profiling_set_profiler_enabled);
    hook!(load: hsa_queue_load_write_index_relaxed, hsa_queue_load_write_index_scacquire);
    hook!(store: hsa_queue_store_write_index_relaxed, hsa_queue_store_write_index_screlease);
    hook!(add: hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacquire);
    hook!(add: hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_scacq_screl);
    hook!(swap: hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_scacquire);
    hook!(swap: hsa_queue_cas_write_index_screlease, hsa_queue_cas_write_index_scacq_screl);
}

/// Every place that has ever had a queue.
pub fn all() -> impl Iterator<Item = &'static Queue> {
    QUEUES[..USED.load(Acquire)].iter()
}

pub fn forget_all() {
    (0..USED.load(Acquire)).for_each(forget);
}

/// The node that a queue runs on.
pub fn node(queue: Raw) -> u32 {
    find(queue).map_or(NO_AGENT, |index| lock(&QUEUES[index].held).node())
}

/// Takes over the store of a signal's value if that rings for packets that we hold.
#[inline]
pub fn ring(function: usize, signal: Handle, index: u64) -> bool {
    find_doorbell(signal).is_some_and(|place| ring_queue(function, &QUEUES[place], index))
}

#[inline(never)]
fn ring_queue(function: usize, queue: &Queue, index: u64) -> bool {
    let mut held = lock(&queue.held);
    held.note_ring();
    if held.first().is_none() {
        return false;
    }
    let is_wanted = launch::capture_of_launch().any(Capture::WORK);
    let (origin, is_entered) =
        if is_wanted { launch::begin(function) } else { (Origin::NONE, false) };
    let capture = if is_wanted { pause::capture() } else { Capture::NOTHING };
    let write = DoorbellWrite { thread: output::thread_id(), origin, capture, index };
    let launched = held.ring(&write, &queue.signals);
    drop(held);
    calls::credit(launched);
    if launched > 0 && !origin.is_hip {
        launch::note_unseen_launch();
    }
    if is_entered {
        launch::end(None);
    }
    if queue.signals.len() > BACKLOG {
        queue.signals.collect(false);
    }
    true
}

#[inline]
fn find_doorbell(doorbell: Handle) -> Option<usize> {
    let used = if is_active() && doorbell != 0 { USED.load(Acquire) } else { 0 };
    DOORBELLS[..used].iter().position(|known| known.load(Acquire) == doorbell)
}

/// `queue` must be null, or a queue that the program is using.
#[inline]
fn find(queue: Raw) -> Option<usize> {
    // SAFETY: see above. A forked child does not have its parent's queues mapped.
    let queue = if is_active() { unsafe { queue.as_ref() }? } else { return None };
    find_doorbell(queue.doorbell).filter(|&index| IDS[index].load(Relaxed) == queue.id)
}

#[inline(always)]
fn held(queue: Raw) -> Option<MutexGuard<'static, Held>> {
    let index = find(queue).or_else(|| guard(|| adopt_unknown(queue))?)?;
    let mut held = lock(&QUEUES[index].held);
    held.set_handle(queue);
    Some(held)
}

/// A queue that was made before we came, or by a function that is newer than we are.
#[cold]
fn adopt_unknown(queue: Raw) -> Option<usize> {
    api::entry(const { hsa_index("hsa_amd_queue_get_info") }).filter(|_| is_active())?;
    let mut agent = 0;
    // SAFETY: the program is using the queue. One with no hardware may not be asked for its agent.
    unsafe {
        queue.as_ref().filter(|queue| queue.has_hardware())?;
        let status = api::hsa_amd_queue_get_info(queue, QUEUE_INFO_AGENT, &mut agent);
        (status == SUCCESS).then(|| adopt(queue, agent))?
    }
}

/// # Safety
/// `queue` must be a queue of `agent`.
unsafe fn adopt(queue: Raw, agent: Handle) -> Option<usize> {
    // SAFETY: the caller's promise.
    let runs_kernels = unsafe { (*queue).features } & FEATURE_KERNEL_DISPATCH != 0;
    let agent = agents::find(agent).filter(|agent| agent.is_gpu && runs_kernels)?;
    let _changing = lock(&CHANGING);
    if let Some(index) = find(queue) {
        return Some(index);
    }
    // SAFETY: the caller's promise.
    let (doorbell, id) = unsafe { ((*queue).doorbell, (*queue).id) };
    find_doorbell(doorbell).into_iter().for_each(forget);
    let Some(index) = DOORBELLS.iter().position(|known| known.load(Relaxed) == 0) else {
        static SAID: AtomicBool = AtomicBool::new(false);
        output::gap_once(&SAID, "kernels of the queues beyond the first 1,024 are not traced");
        return None;
    };
    let Queue { held, passage, signals, .. } = &QUEUES[index];
    passage.open(signals);
    // SAFETY: the caller's promise. The hook on its destruction makes us forget it.
    unsafe {
        *lock(held) = Held::new(queue, agent, (!(*queue).is_hardware()).then_some(passage));
        api::hsa_amd_profiling_set_profiler_enabled(queue, 1);
    }
    IDS[index].store(id, Relaxed);
    USED.fetch_max(index + 1, Release);
    DOORBELLS[index].store(doorbell, Release);
    Some(index)
}

fn forget(index: usize) {
    *lock(&QUEUES[index].held) = Held::NONE;
    QUEUES[index].passage.close();
    QUEUES[index].signals.clear();
    QUEUES[index].users.store(0, Relaxed);
    DOORBELLS[index].store(0, Release);
}

extern "C" fn create<const F: usize>(
    agent: Handle,
    size: u32,
    kind: u32,
    on_error: usize,
    data: usize,
    scratch_bytes: u32,
    lds_bytes: u32,
    queue: *mut Raw,
) -> Status {
    // SAFETY: that is its type, and on success it has stored a queue of this agent.
    unsafe {
        let create = api::next::<api::Create>(F);
        let status = create(agent, size, kind, on_error, data, scratch_bytes, lds_bytes, queue);
        if status == SUCCESS
            && is_active()
            && let Some(Some(index)) = guard(|| adopt(*queue, agent))
        {
            QUEUES[index].users.fetch_add(1, Relaxed);
        }
        status
    }
}

extern "C" fn destroy<const F: usize>(queue: Raw) -> Status {
    // SAFETY: that is its type.
    let destroy = unsafe { api::next::<extern "C" fn(Raw) -> Status>(F) };
    let Some(index) = find(queue) else { return destroy(queue) };
    // No other thread may count itself a user meanwhile.
    let _changing = lock(&CHANGING);
    if QUEUES[index].users.fetch_sub(1, Relaxed) > 1 {
        return destroy(queue);
    }
    *lock(&QUEUES[index].held) = Held::NONE;
    DOORBELLS[index].store(u64::MAX, Release);
    let status = destroy(queue);
    guard(|| QUEUES[index].signals.collect_last());
    forget(index);
    status
}

extern "C" fn keep_profiling<const F: usize>(queue: Raw, enable: i32) -> Status {
    let enable = enable != 0 || find(queue).is_some();
    // SAFETY: these are the program's arguments.
    unsafe { api::hsa_amd_profiling_set_profiler_enabled(queue, enable.into()) }
}

extern "C" fn load<const F: usize>(queue: Raw) -> u64 {
    match held(queue) {
        Some(mut held) => held.write_index(),
        // SAFETY: that is its type.
        None => unsafe { api::next::<extern "C" fn(Raw) -> u64>(F)(queue) },
    }
}

extern "C" fn store<const F: usize>(queue: Raw, index: u64) {
    match held(queue) {
        Some(mut held) => held.store(index),
        // SAFETY: that is its type.
        None => unsafe { api::next::<extern "C" fn(Raw, u64)>(F)(queue, index) },
    }
}

extern "C" fn add<const F: usize>(queue: Raw, count: u64) -> u64 {
    match held(queue) {
        Some(mut held) => held.add(count),
        // SAFETY: that is its type.
        None => unsafe { api::next::<extern "C" fn(Raw, u64) -> u64>(F)(queue, count) },
    }
}

extern "C" fn swap<const F: usize>(queue: Raw, expected: u64, index: u64) -> u64 {
    let Some(mut held) = held(queue) else {
        // SAFETY: that is its type.
        return unsafe {
            api::next::<extern "C" fn(Raw, u64, u64) -> u64>(F)(queue, expected, index)
        };
    };
    let found = held.write_index();
    if found == expected {
        held.store(index);
    }
    found
}
