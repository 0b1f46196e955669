//! The library that rocspan loads into a traced program.
//!
//! `hip`, `hsa` and `roctx` hook the runtimes that the program has loaded, or `sdk` has
//! rocprofiler-sdk do so. `calls` knows which call a thread is in, and `output` writes records to the session's rings. The probe links no
//! ROCm library, makes no HIP call, and prints nothing.

#![allow(unsafe_code)]
#![cfg_attr(not(shared_library), allow(dead_code))]

mod calls;
mod dormant;
mod hip;
mod hsa;
mod libraries;
mod output;
mod pause;
mod roctx;
mod sdk;
mod sys;
mod threads;

use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocspan_wire::segment;

#[used]
#[cfg_attr(shared_library, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    start();
}

/// The loader runs a preloaded library's constructor after those of the program's own libraries,
/// which may use ROCm. So every way into the probe begins with this.
#[inline]
fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Relaxed) && !STARTED.swap(true, Relaxed) {
        set_up();
    }
}

#[cold]
fn set_up() {
    panic::set_hook(Box::new(|panic| {
        output::note(&format!("the probe failed, and stopped recording: {panic}"));
        output::leave();
    }));
    guard(|| {
        // Two probes would record everything twice, and each take the other's state for its own.
        if libraries::foremost_probe().is_some_and(|it| it != rocspan_join as *const () as usize) {
            return;
        }
        sys::pthread_atfork(None, None, Some(in_forked_child));
        if !std::env::var(segment::VARIABLE).is_ok_and(|address| join(&address)) {
            dormant::enable(true);
        }
    });
}

extern "C" fn in_forked_child() {
    output::forget_parent();
    calls::forget_parent();
    roctx::forget_parent();
    sdk::forget_parent(hsa::is_active());
    hsa::forget_parent();
    dormant::forget_parent();
}

/// Starts recording into the session with this address, and says whether that exists.
///
/// # Safety
/// `address` must be a C string.
#[cfg_attr(shared_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocspan_join(address: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let address = unsafe { CStr::from_ptr(address) };
    guard(|| join(&address.to_string_lossy())).unwrap_or(false)
}

fn join(address: &str) -> bool {
    let joined = output::join(address);
    if joined {
        dormant::enable(false);
        hip::bind();
        roctx::bind();
        hsa::describe();
    }
    joined
}

/// Keeps a panic from reaching the program.
#[inline(always)]
fn guard<T>(hook: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(hook)).ok()
}

/// The program's work has to go on after a panic of ours, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
