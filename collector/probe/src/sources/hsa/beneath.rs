//! Hooks that lie between rocprofiler-sdk and HSA.
//!
//! The SDK copies HSA's tables before HSA shows them to us, so our usual hooks lie above its own.
//! These are put in earlier still. They see the packets and copies that really go to the GPU, and
//! hear when the SDK destroys a signal. They start nothing in the SDK.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rocspan_wire::functions::hsa_index;

use super::api::{self, Handle, Interceptor, Root, SUCCESS, Status, is_active};
use super::borrowed::{self, Owner};
use super::pending::Pending;
use super::traced::{Function, Stack};
use crate::base::libraries::Library;
use crate::base::{guard, lock};

const CREATE: usize = 0;
const DESTROY: usize = 1;
const REGISTER: usize = 2;

/// What the entries of [`hook`] held, in its order.
static NEXT: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];
static IS_HOOKED: AtomicBool = AtomicBool::new(false);
/// The interceptor that each new intercept queue gets, before the tool can add its own.
static INTERCEPTOR: Mutex<Option<Interceptor>> = Mutex::new(None);
/// The IDs of the queues that have it, and that no kernel has been followed through yet.
static QUEUES: Mutex<Vec<u64>> = Mutex::new(Vec::new());
/// The tool's own queues are never asked for, so the oldest is forgotten beyond this number.
const MAX_QUEUES: usize = 1024;

thread_local! {
    /// The copy that this thread has handed to the tool, with the program's signal.
    static COPY: Cell<Option<(Pending, Handle)>> = const { Cell::new(None) };
}

/// Does nothing if a tool, or we, have changed any of these entries already.
pub fn hook(hsa: &Library, root: &Root, interceptor: Interceptor) -> Option<()> {
    let hooks = [
        (hsa_index("hsa_amd_queue_intercept_create"), Some(create as *const ())),
        (hsa_index("hsa_signal_destroy"), Some(destroy as *const ())),
        (hsa_index("hsa_amd_queue_intercept_register"), None),
        (hsa_index("hsa_amd_memory_async_copy"), Some(copy::<3, 1> as *const ())),
        (hsa_index("hsa_amd_memory_async_copy_on_engine"), Some(copy::<4, 1> as *const ())),
        (hsa_index("hsa_amd_memory_async_copy_rect"), Some(copy::<5, 3> as *const ())),
    ];
    let mut chosen = lock(&INTERCEPTOR);
    let entries: Vec<_> = api::entries_of(root)?.collect();
    let is_untouched = |function| {
        entries.get(function).is_some_and(|it: &&AtomicUsize| hsa.holds(it.load(Relaxed)))
    };
    hooks.iter().all(|&(function, _)| is_untouched(function)).then_some(())?;
    *chosen = Some(interceptor);
    for ((function, hook), next) in hooks.into_iter().zip(&NEXT) {
        next.store(entries[function].load(Relaxed), Relaxed);
        hook.inspect(|hook| entries[function].store(hook.addr(), Release));
    }
    IS_HOOKED.store(true, Release);
    Some(())
}

pub fn is_hooked() -> bool {
    IS_HOOKED.load(Acquire)
}

/// HSA is shutting down, and restores its tables.
pub fn forget_all() {
    IS_HOOKED.store(false, Release);
    lock(&QUEUES).clear();
}

/// Whether the interceptor is on this queue. It may be asked once.
pub fn has_queue(queue: &api::Queue) -> bool {
    lock(&QUEUES).extract_if(.., |id| *id == queue.id).count() > 0
}

/// Runs a call for a copy, and follows that by the signal with which it reaches HSA.
pub fn follow_copy(work: Pending, signal: Handle, call: impl FnOnce() -> Status) -> Status {
    let outer = COPY.replace(Some((work, signal)));
    let status = call();
    if COPY.replace(outer).is_some() && status == SUCCESS {
        guard(|| work.leave_to_tool());
    }
    status
}

/// # Safety
/// `F` must be the type of that function.
unsafe fn next<F: Copy>(place: usize) -> F {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&NEXT[place].load(Relaxed)) }
}

extern "C" fn create(
    agent: Handle,
    size: u32,
    kind: u32,
    on_error: usize,
    data: usize,
    scratch_bytes: u32,
    lds_bytes: u32,
    queue: *mut *const api::Queue,
) -> Status {
    type Register = extern "C" fn(*const api::Queue, Interceptor, usize) -> Status;
    // SAFETY: those are their types. On success it has stored a queue, which nobody else has yet.
    unsafe {
        let status = next::<api::Create>(CREATE)(
            agent,
            size,
            kind,
            on_error,
            data,
            scratch_bytes,
            lds_bytes,
            queue,
        );
        if status == SUCCESS
            && let Some(interceptor) = *lock(&INTERCEPTOR)
            && next::<Register>(REGISTER)(*queue, interceptor, 0) == SUCCESS
        {
            let mut queues = lock(&QUEUES);
            if queues.len() == MAX_QUEUES {
                queues.remove(0);
            }
            queues.push((**queue).id);
        }
        status
    }
}

extern "C" fn destroy(signal: Handle) -> Status {
    if is_active() {
        guard(|| borrowed::give_back(signal));
    }
    // SAFETY: that is its type.
    unsafe { next::<extern "C" fn(Handle) -> Status>(DESTROY)(signal) }
}

/// The signal is the word `SIGNAL` of the arguments on the stack.
extern "C-unwind" fn copy<const PLACE: usize, const SIGNAL: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    stack: Stack,
) -> Status {
    let signal = stack.0[SIGNAL] as Handle;
    // SAFETY: see `Function`.
    let call = || unsafe { next::<Function>(PLACE) }(a, b, c, d, e, f, stack) as Status;
    if is_active() {
        guard(|| borrowed::return_to_tool(signal));
    }
    let Some((work, own)) = (signal != 0).then(|| COPY.take()).flatten() else { return call() };
    let owner = if signal == own { Owner::Program } else { Owner::Tool };
    // SAFETY: HSA is about to use the signal too, and `destroy` hears of its end.
    unsafe { borrowed::follow_call(signal, work, owner, call) }
}
