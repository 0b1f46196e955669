//! Work whose completion signal is the program's, or another tool's.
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

use super::api::{Handle, SUCCESS, Status};
use super::pending::{BATCH_BYTES, Pending};
use super::signal_state::{Signal, SignalState};
use crate::base::{calls, guard, lock, output};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Program,
    /// It has put this signal in place of the program's, and sets it without passing our hooks.
    Tool,
}

struct Borrowed {
    work: Pending,
    signal: Signal,
    owner: Owner,
    /// Its value until the work is over. rocprofiler-sdk's signals fall from 0.
    busy: i64,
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
        let is_over = state.is_none_or(|state| state.value < self.busy);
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
pub unsafe fn follow(handle: Handle, work: Pending, owner: Owner) -> bool {
    let mut borrowed = lock(&BORROWED);
    let earlier = borrowed.remove(&handle);
    let is_free = earlier.as_ref().is_none_or(Borrowed::record_or_give_up);
    if earlier.is_some() {
        unwatch(handle);
    }
    // SAFETY: the caller's promise. One of HSA's leaves the table before it is destroyed.
    let signal = unsafe { Signal::of_program(handle) };
    let counts_one = |value| value == 1 || value == 0 && owner == Owner::Tool;
    let Some(state) = signal.read().filter(|state| is_free && counts_one(state.value)) else {
        return false;
    };
    watched(handle).fetch_add(1, Relaxed);
    COUNT.fetch_add(1, Relaxed);
    borrowed.insert(
        handle,
        Borrowed { work, signal, owner, busy: state.value, old_ticks: state.ticks },
    );
    true
}

/// Runs a call that launches work with this signal, and follows or counts the work.
///
/// # Safety
/// As for [`follow`].
pub unsafe fn follow_call(
    signal: Handle,
    work: Pending,
    owner: Owner,
    call: impl FnOnce() -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    let is_followed = guard(|| unsafe { follow(signal, work, owner) }) == Some(true);
    let status = call();
    guard(|| match (status == SUCCESS, is_followed) {
        (true, true) => {}
        (true, false) => count_unfollowed(work),
        (false, _) => remove_if(signal, |_| true),
    });
    status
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

/// The same for a signal that is about to go to the GPU again, if it is a tool's.
#[inline]
pub fn return_to_tool(signal: Handle) {
    remove_if(signal, |it| (it.owner == Owner::Tool).then(|| it.record_or_give_up()).is_some());
}

/// Counts the work of a tool's signal that has gone to the GPU again, which may have written to it.
pub fn abandon_to_tool(signal: Handle) {
    remove_if(signal, |it| (it.owner == Owner::Tool).then(|| it.work.leave_to_tool()).is_some());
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

/// Work with new ticks has finished, though its signal may have been set anew.
pub fn for_each_unfinished(mut visit: impl FnMut(Pending)) {
    for borrowed in lock(&BORROWED).values() {
        let state = borrowed.signal.read();
        if state.is_some_and(|it| it.value >= borrowed.busy) && borrowed.new_ticks(state).is_none()
        {
            visit(borrowed.work);
        }
    }
}

pub fn forget_all() {
    std::mem::take(&mut *lock(&BORROWED)).into_keys().for_each(unwatch);
}
