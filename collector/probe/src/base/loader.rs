//! Asks the dynamic loader in a way that is safe at every launch, and at every call of RCCL.
//!
//! `dl_iterate_phdr` holds a lock which glibc does not reset in a forked child. A child that was
//! forked at that moment would hang in its next `dlopen`. So a fork waits for us, and we for it.

use std::ffi::c_int;
use std::mem::transmute;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::base::{guard, sys};

/// Neither side waits for longer, since the other may be waiting for a lock of the program's.
const PATIENCE: Duration = Duration::from_millis(200);

static ASKING: AtomicU32 = AtomicU32::new(0);
static FORKING: AtomicU32 = AtomicU32::new(0);
/// The address of the C library's `_dl_find_object`, or 0.
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// How many objects the process has ever loaded, and unloaded.
#[derive(Clone, Copy)]
pub struct Changes {
    pub loads: u64,
    pub unloads: u64,
}

impl Changes {
    /// It allocates nothing, and does not hold a fork back.
    pub fn now() -> Self {
        let mut counts = [0; 2];
        sys::any_loaded_object(|first| {
            counts = first.loads_and_unloads;
            true
        });
        Self { loads: counts[0], unloads: counts[1] }
    }
}

/// Runs `ask` while no thread forks. `None` if a fork takes too long.
pub fn ask<T>(ask: impl FnOnce(Changes) -> Option<T>) -> Option<T> {
    static IS_SET_UP: AtomicBool = AtomicBool::new(false);
    if !IS_SET_UP.load(Relaxed) && !IS_SET_UP.swap(true, Relaxed) {
        set_up();
    }
    let enter = || {
        ASKING.fetch_add(1, SeqCst);
        let is_clear = FORKING.load(SeqCst) == 0;
        if !is_clear {
            ASKING.fetch_sub(1, SeqCst);
        }
        is_clear
    };
    (enter() || wait_until(enter)).then_some(())?;
    let answer = guard(|| ask(Changes::now()));
    ASKING.fetch_sub(1, SeqCst);
    answer?
}

/// `_dl_find_object`, once [`ask`] has run and if the C library has it. It takes no lock, and
/// finds a frame's library many times faster than a search of all of them.
pub fn find_object() -> Option<unsafe extern "C" fn(usize, *mut [usize; 5]) -> c_int> {
    // SAFETY: it is 0, or that function.
    unsafe { transmute(FIND_OBJECT.load(Relaxed)) }
}

#[cold]
fn set_up() {
    extern "C" fn before() {
        FORKING.fetch_add(1, SeqCst);
        wait_until(|| ASKING.load(SeqCst) == 0);
    }
    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        FORKING.store(0, SeqCst);
        ASKING.store(0, SeqCst);
    }
    sys::around_fork(before, in_parent, in_child);
    let (name, version) = (c"_dl_find_object", c"GLIBC_2.35");
    // SAFETY: both are C strings.
    match unsafe { sys::dlvsym(sys::RTLD_NEXT, name.as_ptr(), version.as_ptr()) } {
        0 => _ = sys::dlerror(), // so that the program does not take our failure for its own
        address => FIND_OBJECT.store(address, Relaxed),
    }
}

#[cold]
fn wait_until(is_done: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !is_done() {
        if began.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    true
}
