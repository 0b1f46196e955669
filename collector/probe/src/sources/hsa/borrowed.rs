//! Work whose completion signal is the program's.
//!
//! We read its times once the signal has fallen, and at the latest when the program is about to use
//! that again. So the program's waits, dependencies and own timings are untouched. A signal that
//! counts several operations at once cannot hold the times of each, and those are not timed.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use rocspan_wire::now;
use rocspan_wire::records::UntimedCause;

use super::api::Handle;
use super::pending::{BATCH_BYTES, Pending};
use super::signal_state::{Signal, SignalState};
use crate::base::{calls, lock, output};

struct Borrowed {
    work: Pending,
    signal: Signal,
    /// What the signal held before, from an earlier use.
    old_ticks: [u64; 2],
}

impl Borrowed {
    fn new_ticks(&self, state: Option<SignalState>) -> Option<[u64; 2]> {
        state
            .map(|it| it.ticks)
            .filter(|ticks| ticks[1] != self.old_ticks[1] && !ticks.contains(&0))
    }

    /// Records the work if it is over, and says whether it is.
    fn record_if_over(&self) -> bool {
        let state = self.signal.read();
        let is_over = state.is_none_or(|state| state.value < 1);
        if is_over {
            self.work.record(self.signal, self.new_ticks(state), now());
        }
        is_over
    }

    /// The signal is being launched again, or destroyed. Says whether the work was over. The program
    /// may have set the signal anew without HSA's functions, and then only the ticks show that.
    fn record_or_give_up(&self) -> bool {
        if self.record_if_over() {
            return true;
        }
        let ticks = self.new_ticks(self.signal.read());
        match ticks {
            Some(_) => self.work.record(self.signal, ticks, now()),
            None => self.work.count_untimed(UntimedCause::SharedSignal),
        }
        ticks.is_some()
    }
}

static BORROWED: Mutex<BTreeMap<Handle, Borrowed>> = Mutex::new(BTreeMap::new());
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// Counts the borrowed signals by a hash, so that other signals pass our hooks without a lock.
static WATCHED: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];

#[inline]
fn watched(signal: Handle) -> &'static AtomicU32 {
    &WATCHED[(signal >> 7) as usize % WATCHED.len()]
}

fn unwatch(signal: Handle) {
    watched(signal).fetch_sub(1, Release);
    COUNT.fetch_sub(1, Release);
}

/// Follows work that is about to be launched with this signal, and says whether it can be timed.
///
/// # Safety
/// `handle` must be a signal.
pub unsafe fn follow(handle: Handle, work: Pending) -> bool {
    let mut borrowed = lock(&BORROWED);
    let earlier = borrowed.remove(&handle);
    let is_free = earlier.as_ref().is_none_or(Borrowed::record_or_give_up);
    if earlier.is_some() {
        unwatch(handle);
    }
    // SAFETY: the caller's promise. One of HSA's leaves the table before it is destroyed.
    let signal = unsafe { Signal::of_program(handle) };
    let Some(state) = signal.read().filter(|state| is_free && state.value == 1) else {
        return false;
    };
    watched(handle).fetch_add(1, Relaxed);
    COUNT.fetch_add(1, Relaxed);
    borrowed.insert(handle, Borrowed { work, signal, old_ticks: state.ticks });
    true
}

/// Counts work that was launched although it could not be followed.
#[cold]
pub fn count_unfollowed(work: Pending) {
    work.count_untimed(UntimedCause::SharedSignal);
    if calls::origin().is_some_and(|origin| origin.is_part()) {
        calls::give_up_timing();
    }
}

/// Records the work of a signal if that has finished. Any signal may be passed.
#[inline]
pub fn settle(signal: Handle) {
    remove_if(signal, Borrowed::record_if_over);
}

/// The same for a signal that is about to be destroyed.
pub fn give_back(signal: Handle) {
    remove_if(signal, |borrowed| {
        borrowed.record_or_give_up();
        true
    });
}

/// Undoes [`follow`], for work that was not launched.
pub fn cancel(signal: Handle) {
    remove_if(signal, |_| true);
}

#[inline]
fn remove_if(signal: Handle, goes: impl FnOnce(&Borrowed) -> bool) {
    if watched(signal).load(Acquire) != 0 {
        let mut borrowed = lock(&BORROWED);
        if borrowed.get(&signal).is_some_and(goes) {
            borrowed.remove(&signal);
            unwatch(signal);
        }
    }
}

pub fn len() -> usize {
    COUNT.load(Acquire)
}

/// Records the finished work. With `if_room`, it leaves what the ring has no room for.
pub fn collect(if_room: bool) {
    if len() == 0 {
        return;
    }
    lock(&BORROWED).retain(|&signal, borrowed| {
        let goes = (!if_room || output::has_room(BATCH_BYTES)) && borrowed.record_if_over();
        if goes {
            unwatch(signal);
        }
        !goes
    });
}

pub fn forget_all() {
    std::mem::take(&mut *lock(&BORROWED)).into_keys().for_each(unwatch);
}
