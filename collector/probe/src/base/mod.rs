//! What every source builds on.

pub mod attachment;
pub mod calls;
pub mod collectives;
pub mod fork;
pub mod inherited;
pub mod libraries;
pub mod loader;
#[cfg(shared_library)]
mod old_glibc;
pub mod output;
pub mod pause;
pub mod sandbox;
pub mod session;
pub mod source;
pub mod stacks;
pub mod sys;
pub mod threads;
pub mod title;

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Keeps a panic from reaching the program.
#[inline(always)]
pub fn guard<T>(hook: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(hook)).ok()
}

/// The program's work has to go on after a panic of ours, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
