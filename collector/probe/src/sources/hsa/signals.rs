//! The program's use of signals: doorbells, waits, and the reuse of a signal that we have borrowed.

use super::api::{self, Handle, Status, hook, is_active};
use super::watcher::collect;
use super::{borrowed, queues};
use crate::base::{calls, guard};

pub fn hook() {
    hook!(store: hsa_signal_store_relaxed, hsa_signal_store_screlease);
    hook!(change: hsa_signal_silent_store_relaxed, hsa_signal_silent_store_screlease);
    hook!(change: hsa_signal_add_relaxed, hsa_signal_add_scacquire);
    hook!(change: hsa_signal_add_screlease, hsa_signal_add_scacq_screl);
    hook!(change: hsa_signal_exchange_relaxed, hsa_signal_exchange_scacquire);
    hook!(change: hsa_signal_exchange_screlease, hsa_signal_exchange_scacq_screl);
    hook!(change: hsa_signal_cas_relaxed, hsa_signal_cas_scacquire);
    hook!(change: hsa_signal_cas_screlease, hsa_signal_cas_scacq_screl);
    hook!(wait: hsa_signal_wait_relaxed, hsa_signal_wait_scacquire);
    hook!(destroy: hsa_signal_destroy);
}

extern "C" fn store<const F: usize>(signal: Handle, value: u64) {
    if guard(|| queues::ring(F, signal, value)) != Some(true) {
        change::<F>(signal, value, 0);
    }
}

/// Serves functions of two arguments and no result too, since all these travel in registers.
extern "C" fn change<const F: usize>(signal: Handle, first: u64, second: u64) -> u64 {
    if is_active() {
        guard(|| borrowed::settle(signal));
    }
    // SAFETY: see above.
    unsafe { api::next::<extern "C" fn(Handle, u64, u64) -> u64>(F)(signal, first, second) }
}

/// A program that has waited for its work may die at once. HIP calls collect as they return.
extern "C" fn wait<const F: usize>(
    signal: Handle,
    test: u32,
    value: i64,
    ticks: u64,
    how: u32,
) -> i64 {
    // SAFETY: that is its type.
    let wait = unsafe { api::next::<extern "C" fn(Handle, u32, i64, u64, u32) -> i64>(F) };
    let found = wait(signal, test, value, ticks, how);
    if !calls::is_in_hip() {
        guard(collect);
    }
    found
}

extern "C" fn destroy<const F: usize>(signal: Handle) -> Status {
    if is_active() {
        guard(|| borrowed::give_back(signal));
    }
    // SAFETY: this is the program's argument.
    unsafe { api::hsa_signal_destroy(signal) }
}
