//! The kernels that have been given a completion signal of ours.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use rocspan_wire::records::UntimedCause;

use super::api::{self, Handle, SUCCESS};
use super::packet::Packet;
use super::pending::{BATCH, BATCH_BYTES, Pending};
use super::signal_state::Signal;
use crate::base::{lock, output, sys};

/// `HSA_AMD_SIGNAL_AMD_GPU_ONLY`: it raises no interrupt, and takes none of the driver's events.
const QUIET: u64 = 1;
/// How many unfinished kernels of a queue are passed in the search for finished ones.
const LOOK_AHEAD: usize = 64;

#[cold]
fn new_signal() -> Option<Handle> {
    let mut signal = 0;
    // SAFETY: it is given no list of agents.
    let status = unsafe { api::hsa_amd_signal_create(1, 0, 0, QUIET, &mut signal) };
    (status == SUCCESS).then_some(signal)
}

/// A kernel with its signal. Each list of them is in the order of their launches.
type Lent = (Handle, Pending);

/// The kernels of one queue that have signals of ours.
///
/// Launching threads add to the pool, and whoever records takes all from there at once. So a launch
/// never waits while signals are read.
pub struct QueueSignals {
    pool: Mutex<Pool>,
    /// Includes the kernels that are being recorded.
    unrecorded: AtomicUsize,
    /// Held while finished kernels are recorded, so that whoever asks can wait for that. It is
    /// locked before the pool.
    watched: Mutex<Watched>,
}

struct Pool {
    launched: Vec<Lent>,
    spare: Vec<Handle>,
}

struct Watched {
    running: VecDeque<Lent>,
    /// These two are only kept for their room. The second has places in `running`, with their ticks.
    arrived: Vec<Lent>,
    finished: Vec<(usize, Option<[u64; 2]>)>,
}

/// Gives signals and dispatch IDs to a run of packets. The GPU may have those once this is dropped.
///
/// An atomic operation waits for all the stores before it, so a graph's kernels share each one.
pub struct Lender<'a> {
    signals: &'a QueueSignals,
    /// It is locked for the first packet.
    pool: Option<MutexGuard<'a, Pool>>,
    lent: usize,
    /// How many of the last of those have no ID yet.
    without_id: usize,
}

impl Lender<'_> {
    /// Gives the work's packet a signal. A kernel whose ID is 0 gets one before anyone can see it.
    /// `work` is a function so that the value is made where it stays, and is not copied there.
    #[inline(always)]
    pub fn lend_to(&mut self, packet: &Packet, work: impl Fn() -> Pending) {
        let pool = self.pool.get_or_insert_with(|| lock(&self.signals.pool));
        let Some(signal) = pool.spare.pop().or_else(new_signal) else {
            return work().count_untimed(UntimedCause::NoTimestamps);
        };
        self.without_id +=
            usize::from(matches!(work(), Pending::Kernel(it, _) if it.dispatch == 0));
        self.lent += 1;
        pool.launched.push((signal, work()));
        // The thread that records has read this memory last, most likely on another core.
        sys::prepare_to_write(pool.launched.as_ptr_range().end.wrapping_add(1));
        packet.set_signal(signal);
    }

    /// The ID for a kernel that needs it at once.
    #[inline]
    pub fn next_id(&mut self) -> u64 {
        self.give_ids(1)
    }

    /// Returns the first of so many more IDs.
    #[inline(always)]
    fn give_ids(&mut self, more: u64) -> u64 {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let count = std::mem::take(&mut self.without_id);
        let end = NEXT_ID.fetch_add(count as u64 + more, Relaxed) + count as u64;
        if let Some(pool) = &mut self.pool {
            for ((_, work), back) in pool.launched.iter_mut().rev().zip(1..=count as u64) {
                if let Pending::Kernel(dispatch, _) = work {
                    dispatch.dispatch = end - back;
                }
            }
        }
        end
    }
}

impl Drop for Lender<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.without_id > 0 {
            self.give_ids(0);
        }
        if self.lent > 0 {
            self.signals.unrecorded.fetch_add(self.lent, Relaxed);
        }
    }
}

impl QueueSignals {
    pub const fn new() -> Self {
        Self {
            pool: Mutex::new(Pool { launched: Vec::new(), spare: Vec::new() }),
            unrecorded: AtomicUsize::new(0),
            watched: Mutex::new(Watched {
                running: VecDeque::new(),
                arrived: Vec::new(),
                finished: Vec::new(),
            }),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.unrecorded.load(Acquire)
    }

    #[inline(always)]
    pub fn lender(&self) -> Lender<'_> {
        Lender { signals: self, pool: None, lent: 0, without_id: 0 }
    }

    /// Records the finished kernels. With `if_room`, it leaves those that the ring has no room for.
    #[inline]
    pub fn collect(&self, if_room: bool) {
        while self.len() > 0 && (!if_room || output::has_room(BATCH_BYTES)) {
            if self.collect_batch() < BATCH {
                return;
            }
        }
    }

    /// With at least `wanted` kernels running, if there are so many.
    fn watched(&self, wanted: usize) -> MutexGuard<'_, Watched> {
        let mut watched = lock(&self.watched);
        let Watched { running, arrived, .. } = &mut *watched;
        if running.len() < wanted.min(self.len()) {
            std::mem::swap(arrived, &mut lock(&self.pool).launched);
            running.extend(arrived.as_slice());
            arrived.clear();
        }
        watched
    }

    fn collect_batch(&self) -> usize {
        let Watched { running, finished, .. } = &mut *self.watched(BATCH + LOOK_AHEAD);
        finished.clear();
        for (at, &(signal, _)) in running.iter().enumerate() {
            if finished.len() == BATCH || at - finished.len() == LOOK_AHEAD {
                break;
            }
            let state = Signal::ours(signal).read().filter(|state| state.value < 1);
            finished.extend(state.map(|it| (at, Some(it.ticks).filter(|it| !it.contains(&0)))));
        }
        let Some(&(last, _)) = finished.last() else { return 0 };
        let seen_at = rocspan_wire::now();
        for &(at, ticks) in finished.iter() {
            let (signal, work) = &running[at];
            work.record(Signal::ours(*signal), ticks, seen_at);
            Signal::ours(*signal).reset();
        }
        let count = finished.len();
        lock(&self.pool).spare.extend(finished.iter().map(|&(at, _)| running[at].0));
        // Those that were passed close up behind the finished ones.
        let mut passed = last + 1 - count;
        for at in (0..=last).rev() {
            if passed > 0 && finished.pop_if(|(next, _)| *next == at).is_none() {
                passed -= 1;
                running.swap(at, count + passed);
            }
        }
        running.drain(..count);
        self.unrecorded.fetch_sub(count, Release);
        count
    }

    /// Shows `visit` the kernels that are not recorded yet, in the order of their launches.
    fn for_each(&self, mut visit: impl FnMut(Signal, &mut Pending)) {
        let running = &mut self.watched(usize::MAX).running;
        running.iter_mut().for_each(|(signal, work)| visit(Signal::ours(*signal), work));
    }

    /// Records all that has run, when there will be no later chance. A tool may add to a signal of
    /// ours, so that it falls only once the tool has read it too.
    pub fn collect_last(&self) {
        self.collect(false);
        self.for_each(|signal, work| {
            if let Some(ticks) = signal.read().map(|it| it.ticks).filter(|it| !it.contains(&0)) {
                work.disown().record(signal, Some(ticks), rocspan_wire::now());
            }
        });
    }

    /// The oldest kernel that has not finished, and how many there are from it on.
    pub fn oldest_unfinished(&self) -> Option<(Pending, usize)> {
        let running = &self.watched(usize::MAX).running;
        let is_unfinished = |(signal, _): &Lent| {
            Signal::ours(*signal).read().is_some_and(|it| it.value >= 1 && it.ticks[1] == 0)
        };
        let first = running.iter().position(is_unfinished)?;
        Some((running[first].1, running.len() - first))
    }

    /// Lets the kernels that are in flight finish without a record.
    pub fn disown(&self) {
        self.for_each(|_, work| _ = work.disown());
    }

    /// Destroys the signals, once the queue can run no more. One that a tool still waits on is left.
    pub fn clear(&self) {
        let running = &mut lock(&self.watched).running;
        let Pool { launched, spare } = &mut *lock(&self.pool);
        let is_ours_alone = |&signal: &Handle| {
            Signal::ours(signal)
                .read()
                .is_some_and(|it| it.value < 1 || it.value == 1 && it.ticks[1] == 0)
        };
        let lent = running.drain(..).chain(launched.drain(..)).map(|(signal, _)| signal);
        for signal in lent.filter(is_ours_alone).chain(spare.drain(..)) {
            // SAFETY: the signal is ours, and in no table now.
            unsafe { api::hsa_signal_destroy(signal) };
        }
        self.unrecorded.store(0, Release);
    }
}
