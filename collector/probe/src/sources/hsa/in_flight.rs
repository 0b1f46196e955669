//! Work that has been launched and has not finished.
//!
//! The GPU writes an operation's times into its completion signal. There are three cases:
//!
//! - A kernel without a signal gets one of ours, from its queue's [`QueueSignals`].
//! - The program's signal is **borrowed** if it counts this operation alone. We read the times once
//!   it has fallen, and at the latest when the program is about to use it again. So the program's
//!   waits, dependencies and own timings are untouched.
//! - A signal that counts several operations is **replaced** by one of ours, whose handler counts
//!   the program's down.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use rocspan_wire::records::{Dispatch, Transfer};

use super::agents;
use super::api::{self, Handle, SUCCESS};
use crate::base::{guard, lock, output};

/// `HSA_AMD_SIGNAL_AMD_GPU_ONLY`: it raises no interrupt, and takes none of the driver's events.
const QUIET: u64 = 1;
const CONDITION_LESS: u32 = 2;
const CANCELLED: i64 = -1;
/// How many unfinished kernels of a queue are passed in the search for finished ones.
const LOOK_AHEAD: usize = 64;
/// How many kernels are collected at a time.
const BATCH: usize = 256;
const BATCH_BYTES: usize = BATCH * (size_of::<Dispatch>() + 8);

/// A record that lacks only its times.
#[derive(Clone, Copy)]
pub enum Pending {
    Kernel(Dispatch, Handle),
    Copy(Transfer),
    /// Its session has ended.
    Disowned,
}

impl Pending {
    /// `signal` must have counted this work, and have fallen.
    fn record(self, signal: Handle) {
        let mut ticks = [0; 2];
        match self {
            Self::Kernel(dispatch, agent) => {
                // SAFETY: the signal exists until its work is recorded.
                unsafe { api::hsa_amd_profiling_get_dispatch_time(agent, signal, &mut ticks) };
                let [start, end] = agents::to_nanoseconds(ticks);
                output::emit(&Dispatch { start, end, ..dispatch }, &[]);
            }
            Self::Copy(transfer) => {
                // SAFETY: as above.
                unsafe { api::hsa_amd_profiling_get_async_copy_time(signal, &mut ticks) };
                let [start, end] = agents::to_nanoseconds(ticks);
                output::emit(&Transfer { start, end, ..transfer }, &[]);
            }
            Self::Disowned => {}
        }
    }
}

fn value(signal: Handle) -> i64 {
    // SAFETY: a signal leaves the tables here before it is destroyed.
    unsafe { api::hsa_signal_load_scacquire(signal) }
}

fn new_signal(attributes: u64) -> Option<Handle> {
    let mut signal = 0;
    // SAFETY: it is given no list of agents.
    let status = unsafe { api::hsa_amd_signal_create(1, 0, 0, attributes, &mut signal) };
    (status == SUCCESS).then_some(signal)
}

/// The kernels of one queue that have signals of ours, in the order of their launches.
pub struct QueueSignals {
    pool: Mutex<Pool>,
    /// Includes the kernels that are being recorded.
    unrecorded: AtomicUsize,
    /// Held while finished kernels are recorded, so that whoever asks can wait for that.
    finished: Mutex<Vec<(Handle, Pending)>>,
}

struct Pool {
    running: VecDeque<(Handle, Pending)>,
    spare: Vec<Handle>,
}

impl QueueSignals {
    pub const fn new() -> Self {
        Self {
            pool: Mutex::new(Pool { running: VecDeque::new(), spare: Vec::new() }),
            unrecorded: AtomicUsize::new(0),
            finished: Mutex::new(Vec::new()),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.unrecorded.load(Acquire)
    }

    /// A signal for the work's packet.
    #[inline]
    pub fn lend(&self, work: Pending) -> Option<Handle> {
        let mut pool = lock(&self.pool);
        let signal = pool.spare.pop().or_else(|| new_signal(QUIET))?;
        pool.running.push_back((signal, work));
        self.unrecorded.fetch_add(1, Relaxed);
        Some(signal)
    }

    /// Records the finished kernels. With `if_room`, it leaves those that the ring has no room for.
    pub fn collect(&self, if_room: bool) {
        while self.len() > 0 && (!if_room || output::has_room(BATCH_BYTES)) {
            if self.collect_batch() < BATCH {
                return;
            }
        }
    }

    fn collect_batch(&self) -> usize {
        let mut finished = lock(&self.finished);
        let mut pool = lock(&self.pool);
        let mut passed = 0;
        while passed < LOOK_AHEAD
            && finished.len() < BATCH
            && let Some(&(signal, _)) = pool.running.get(passed)
        {
            if value(signal) < 1 {
                finished.extend(pool.running.remove(passed));
            } else {
                passed += 1;
            }
        }
        drop(pool);
        for &(signal, work) in finished.iter() {
            work.record(signal);
            // SAFETY: the signal is ours, and the GPU is done with it.
            unsafe { api::hsa_signal_silent_store_relaxed(signal, 1) };
        }
        let count = finished.len();
        lock(&self.pool).spare.extend(finished.drain(..).map(|(signal, _)| signal));
        self.unrecorded.fetch_sub(count, Release);
        count
    }

    /// Lets the kernels that are in flight finish without a record.
    pub fn disown(&self) {
        lock(&self.pool).running.iter_mut().for_each(|(_, work)| *work = Pending::Disowned);
    }

    /// Destroys the signals, once the queue can run no more.
    pub fn clear(&self) {
        let _finished = lock(&self.finished);
        let Pool { running, spare } = &mut *lock(&self.pool);
        for signal in running.drain(..).map(|(signal, _)| signal).chain(spare.drain(..)) {
            // SAFETY: the signal is ours, and in no table now.
            unsafe { api::hsa_signal_destroy(signal) };
        }
        self.unrecorded.store(0, Release);
    }
}

static BORROWED: Mutex<BTreeMap<Handle, Pending>> = Mutex::new(BTreeMap::new());
static BORROWED_LEN: AtomicUsize = AtomicUsize::new(0);
/// Counts the borrowed signals by a hash, so that other signals pass our hooks without a lock.
static WATCHED: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

#[inline]
fn watched(signal: Handle) -> &'static AtomicU32 {
    &WATCHED[(signal >> 7) as usize % WATCHED.len()]
}

fn unwatch(signal: Handle) {
    watched(signal).fetch_sub(1, Release);
    BORROWED_LEN.fetch_sub(1, Release);
}

/// Follows a work that has a signal of the program's. Returns the signal to launch it with.
pub fn follow(signal: Handle, work: Pending) -> Option<Handle> {
    settle(signal);
    let mut borrowed = lock(&BORROWED);
    if value(signal) != 1 || borrowed.contains_key(&signal) {
        drop(borrowed);
        return replace(signal, work);
    }
    watched(signal).fetch_add(1, Relaxed);
    BORROWED_LEN.fetch_add(1, Relaxed);
    borrowed.insert(signal, work);
    Some(signal)
}

/// Undoes [`follow`], which turned `signal` into `used`, for a work that was not launched.
pub fn cancel(signal: Handle, used: Handle) {
    if used == signal {
        give_back(signal);
    } else {
        // SAFETY: the signal is ours, and lives until its handler has seen this.
        unsafe { api::hsa_signal_store_screlease(used, CANCELLED) };
    }
}

/// Records the work of a borrowed signal if that has finished. Any signal may be passed.
#[inline]
pub fn settle(signal: Handle) {
    if watched(signal).load(Acquire) != 0 {
        let mut borrowed = lock(&BORROWED);
        if let Some(work) = borrowed.get(&signal).filter(|_| value(signal) < 1) {
            work.record(signal);
            borrowed.remove(&signal);
            unwatch(signal);
        }
    }
}

/// Stops following a signal. Any signal may be passed.
pub fn give_back(signal: Handle) {
    if watched(signal).load(Acquire) != 0 && lock(&BORROWED).remove(&signal).is_some() {
        unwatch(signal);
    }
}

pub fn borrowed_len() -> usize {
    BORROWED_LEN.load(Acquire)
}

/// As [`QueueSignals::collect`].
pub fn collect_borrowed(if_room: bool) {
    if borrowed_len() == 0 {
        return;
    }
    lock(&BORROWED).retain(|&signal, work| {
        let goes = value(signal) < 1 && (!if_room || output::has_room(BATCH_BYTES));
        if goes {
            work.record(signal);
            unwatch(signal);
        }
        !goes
    });
}

pub fn forget_borrowed() {
    std::mem::take(&mut *lock(&BORROWED)).into_keys().for_each(unwatch);
}

struct Replacement {
    ours: Handle,
    programs: Handle,
    work: Pending,
}

fn replace(programs: Handle, work: Pending) -> Option<Handle> {
    unsafe extern "C" fn on_fall(value: i64, data: *mut c_void) -> bool {
        // SAFETY: this is the box below, and the handler runs once. The program keeps its signal
        // until the work has finished, and HSA keeps ours until the handler has returned.
        unsafe {
            let Replacement { ours, programs, work } = *Box::from_raw(data.cast());
            if value != CANCELLED {
                guard(|| work.record(ours));
                api::hsa_signal_subtract_screlease(programs, 1);
            }
            api::hsa_signal_destroy(ours);
        }
        false
    }
    let ours = new_signal(0)?;
    let data = Box::into_raw(Box::new(Replacement { ours, programs, work })).cast();
    // SAFETY: the box goes to the handler, which we run ourselves if HSA does not take it.
    unsafe {
        let taken = api::hsa_amd_signal_async_handler(ours, CONDITION_LESS, 1, on_fall, data);
        (taken == SUCCESS || on_fall(CANCELLED, data)).then_some(ours)
    }
}
