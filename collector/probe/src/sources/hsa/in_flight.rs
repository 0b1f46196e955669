//! The kernels that have been given a completion signal of ours.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocspan_wire::records::UntimedCause;

use super::api::{self, Handle, SUCCESS};
use super::packet::Packet;
use super::pending::{BATCH, BATCH_BYTES, Pending};
use super::signal_state::Signal;
use crate::base::{lock, output};

/// `HSA_AMD_SIGNAL_AMD_GPU_ONLY`: it raises no interrupt, and takes none of the driver's events.
const QUIET: u64 = 1;
/// How many unfinished kernels of a queue are passed in the search for finished ones.
const LOOK_AHEAD: usize = 64;

fn new_signal() -> Option<Handle> {
    let mut signal = 0;
    // SAFETY: it is given no list of agents.
    let status = unsafe { api::hsa_amd_signal_create(1, 0, 0, QUIET, &mut signal) };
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

    /// Gives the work's packet a signal.
    #[inline]
    pub fn lend_to(&self, packet: &Packet, work: Pending) {
        let mut pool = lock(&self.pool);
        let Some(signal) = pool.spare.pop().or_else(new_signal) else {
            return work.count_untimed(UntimedCause::NoTimestamps);
        };
        pool.running.push_back((signal, work));
        self.unrecorded.fetch_add(1, Relaxed);
        packet.set_signal(signal);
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
            if Signal::ours(signal).read().is_some_and(|state| state.value < 1) {
                finished.extend(pool.running.remove(passed));
            } else {
                passed += 1;
            }
        }
        drop(pool);
        let seen_at = if finished.is_empty() { 0 } else { rocspan_wire::now() };
        for &(signal, work) in finished.iter() {
            let signal = Signal::ours(signal);
            work.record(
                signal,
                signal.read().map(|it| it.ticks).filter(|it| !it.contains(&0)),
                seen_at,
            );
            signal.reset();
        }
        let count = finished.len();
        lock(&self.pool).spare.extend(finished.drain(..).map(|(signal, _)| signal));
        self.unrecorded.fetch_sub(count, Release);
        count
    }

    /// Records all that has run, when there will be no later chance. A tool may add to a signal of
    /// ours, so that it falls only once the tool has read it too.
    pub fn collect_last(&self) {
        self.collect(false);
        let _finished = lock(&self.finished);
        for (signal, work) in &mut lock(&self.pool).running {
            let signal = Signal::ours(*signal);
            if let Some(ticks) = signal.read().map(|it| it.ticks).filter(|it| !it.contains(&0)) {
                std::mem::replace(work, Pending::Disowned).record(
                    signal,
                    Some(ticks),
                    rocspan_wire::now(),
                );
            }
        }
    }

    /// The oldest kernel that has not finished, and how many there are from it on.
    pub fn unfinished(&self) -> Option<(Pending, usize)> {
        let pool = lock(&self.pool);
        let is_unfinished = |(signal, work): &(Handle, Pending)| {
            !matches!(work, Pending::Disowned)
                && Signal::ours(*signal).read().is_some_and(|it| it.value >= 1 && it.ticks[1] == 0)
        };
        let first = pool.running.iter().position(is_unfinished)?;
        Some((pool.running[first].1, pool.running.len() - first))
    }

    /// Lets the kernels that are in flight finish without a record.
    pub fn disown(&self) {
        lock(&self.pool).running.iter_mut().for_each(|(_, work)| *work = Pending::Disowned);
    }

    /// Destroys the signals, once the queue can run no more. One that a tool still waits on is left.
    pub fn clear(&self) {
        let _finished = lock(&self.finished);
        let Pool { running, spare } = &mut *lock(&self.pool);
        let is_ours_alone = |&signal: &Handle| {
            Signal::ours(signal)
                .read()
                .is_some_and(|it| it.value < 1 || it.value == 1 && it.ticks[1] == 0)
        };
        let running = running.drain(..).map(|(signal, _)| signal).filter(is_ours_alone);
        for signal in running.chain(spare.drain(..)) {
            // SAFETY: the signal is ours, and in no table now.
            unsafe { api::hsa_signal_destroy(signal) };
        }
        self.unrecorded.store(0, Release);
    }
}
