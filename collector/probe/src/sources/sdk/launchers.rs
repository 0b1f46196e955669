//! The calls that launch work, where rocprofiler-sdk is the source.
//!
//! The SDK could report these too, but each call that it traces costs far more than a hook.

use super::calls::may_launch;
use super::turns;
use crate::base::guard;
use crate::sources::hsa::api::{self, Handle, Queue, hook};
use crate::sources::hsa::traced::{Function, Stack};

pub fn hook() {
    hook!(reserve: hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacquire);
    hook!(reserve: hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_scacq_screl);
    hook!(store: hsa_signal_store_relaxed, hsa_signal_store_screlease);
    hook!(copy: hsa_amd_memory_async_copy, hsa_amd_memory_async_copy_on_engine);
    hook!(copy: hsa_amd_memory_async_copy_rect);
}

extern "C" fn reserve<const F: usize>(queue: *const Queue, count: u64) -> u64 {
    // SAFETY: it is the program's queue, which HSA is about to read too.
    guard(|| unsafe { queue.as_ref() }.map(|queue| turns::before_reserving(queue.doorbell)));
    // SAFETY: that is its type.
    unsafe { api::next::<extern "C" fn(*const Queue, u64) -> u64>(F)(queue, count) }
}

extern "C-unwind" fn store<const F: usize>(signal: Handle, value: i64) {
    // SAFETY: that is its type.
    let store = unsafe { api::next::<extern "C-unwind" fn(Handle, i64)>(F) };
    may_launch(F, || store(signal, value));
    guard(|| turns::after_storing(signal));
}

extern "C-unwind" fn copy<const F: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    stack: Stack,
) -> usize {
    // SAFETY: see `Function`.
    let copy = unsafe { api::next::<Function>(F) };
    may_launch(F, || copy(a, b, c, d, e, f, stack))
}
