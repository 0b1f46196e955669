//! Makes threads take turns at a hardware queue that their streams share.
//!
//! The SDK announces packets on whichever thread next rings the queue's doorbell. So one thread's
//! kernel could be taken for that of another's call. If a thread has the queue to itself from
//! reserving a slot until it has rung, each announces only its own.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use rocspan_wire::capture::Capture;

use crate::base::{calls, lock, session};

/// A thread waits no longer, so that nothing here can deadlock the program.
const TURN_TIMEOUT: Duration = Duration::from_secs(2);

/// The doorbells of the queues at which it is some thread's turn, and how many threads wait.
static TAKEN: Mutex<(Vec<u64>, u32)> = Mutex::new((Vec::new(), 0));
static GIVEN_BACK: Condvar = Condvar::new();

thread_local! {
    /// The doorbell that this thread is about to ring, or 0.
    static HELD: Cell<u64> = const { Cell::new(0) };
}

/// The thread is about to reserve slots in the queue that has this doorbell.
pub fn before_reserving(doorbell: u64) {
    let is_traced = super::sdk().is_some() && session::asked().any(Capture::WORK);
    if !is_traced || HELD.get() == doorbell || !calls::is_in_hip() {
        return;
    }
    give_back();
    let mut taken = lock(&TAKEN);
    taken.1 += 1;
    let waited = GIVEN_BACK.wait_timeout_while(taken, TURN_TIMEOUT, |it| it.0.contains(&doorbell));
    let (mut taken, wait) = waited.unwrap_or_else(PoisonError::into_inner);
    taken.1 -= 1;
    if !wait.timed_out() {
        taken.0.push(doorbell);
        HELD.set(doorbell);
    }
}

#[inline]
pub fn after_storing(signal: u64) {
    if HELD.get() == signal {
        give_back();
    }
}

#[inline]
pub fn give_back() {
    let held = HELD.replace(0);
    if held != 0 {
        let mut taken = lock(&TAKEN);
        taken.0.retain(|doorbell| *doorbell != held);
        if taken.1 > 0 {
            GIVEN_BACK.notify_all();
        }
    }
}
