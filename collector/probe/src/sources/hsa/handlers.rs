//! Runs the completion handlers of graph launches in the order of their registration.
//!
//! While any tracer has HIP's callback, HIP 7.2 reads a graph's kernel names in one handler, and may
//! free the graph in a later one. HSA runs handlers that are due together in any order, so without
//! this a traced program can crash after `hipGraphExecDestroy`.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::api::{self, Handle, Handler as Function, LESS_THAN, SUCCESS, Status, hook, is_active};
use super::callbacks::{AWAITED_VALUE, register_timed};
use super::signal_state::Signal;
use crate::base::{calls, guard, lock};

/// How many earlier handlers are looked at. A launch registers a few.
const LOOK_BACK: usize = 64;

/// The signals of the handlers that have not run, by the handlers' numbers.
static WAITING: Mutex<BTreeMap<u64, Signal>> = Mutex::new(BTreeMap::new());

struct Handler {
    number: u64,
    function: Function,
    argument: usize,
}

pub fn hook() {
    hook!(register: hsa_amd_signal_async_handler);
}

pub fn forget_all() {
    lock(&WAITING).clear();
}

extern "C" fn register<const F: usize>(
    signal: Handle,
    test: u32,
    value: i64,
    function: Function,
    argument: usize,
) -> Status {
    // SAFETY: that is its type.
    let next =
        unsafe { api::next::<extern "C" fn(Handle, u32, i64, Function, usize) -> Status>(F) };
    let origin = calls::origin().filter(|_| is_active());
    if let Some(origin) = origin.filter(|it| it.calls_back && it.correlation != 0)
        && (test, value) == (LESS_THAN, AWAITED_VALUE)
    {
        let register = |function, argument| next(signal, test, value, function, argument);
        return register_timed(origin, (function, argument), register);
    }
    if !origin.is_some_and(|origin| origin.replays) || (test, value) != (LESS_THAN, 1) {
        return next(signal, test, value, function, argument);
    }
    let mut waiting = lock(&WAITING);
    let number = waiting.last_key_value().map_or(0, |(last, _)| last + 1);
    // SAFETY: the caller has the signal now, and HSA keeps it until the handler is over.
    waiting.insert(number, unsafe { Signal::of_program(signal) });
    drop(waiting);
    let handler = Box::into_raw(Box::new(Handler { number, function, argument }));
    let status = next(signal, test, value, run_in_turn, handler.expose_provenance());
    if status != SUCCESS {
        lock(&WAITING).remove(&number);
        // SAFETY: HSA has not taken it.
        drop(unsafe { Box::from_raw(handler) });
    }
    status
}

extern "C" fn run_in_turn(value: i64, handler: usize) -> bool {
    let handler: *mut Handler = std::ptr::with_exposed_provenance_mut(handler);
    // SAFETY: `register` made it, and it is freed only after the last call.
    let Handler { number, function, argument } = unsafe { &mut *handler };
    if guard(|| take_turn(*number)) == Some(false) {
        return true;
    }
    // Its number is free for another now.
    *number = u64::MAX;
    let again = function(value, *argument);
    if !again {
        // SAFETY: HSA calls it no more.
        drop(unsafe { Box::from_raw(handler) });
    }
    again
}

/// It is not a handler's turn while an earlier one is due, which HSA runs in this pass or the next.
fn take_turn(number: u64) -> bool {
    let mut waiting = lock(&WAITING);
    let mut earlier = waiting.range(..number).rev().take(LOOK_BACK);
    let is_due = |(_, signal): (_, &Signal)| signal.read().is_some_and(|state| state.value < 1);
    let is_turn = !waiting.contains_key(&number) || !earlier.any(is_due);
    if is_turn {
        waiting.remove(&number);
    }
    is_turn
}
