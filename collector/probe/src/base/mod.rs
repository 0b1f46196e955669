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
use std::thread::LocalKey;

/// Keeps a panic from reaching the program.
#[inline(always)]
pub fn guard<T>(hook: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(hook)).ok()
}

/// The program's work has to go on after a panic of ours, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The calling thread's value of a thread-local that has no destructor.
///
/// In a shared library, each function that uses thread-locals asks the loader where they are. The
/// compiler does not inline `LocalKey::with` around a large closure, so a hook would ask many times.
#[inline(always)]
pub fn own<T>(key: &'static LocalKey<T>) -> Own<T> {
    const { assert!(!std::mem::needs_drop::<T>()) };
    Own(key.with(std::ptr::from_ref))
}

/// See [`own`].
pub struct Own<T>(*const T);

impl<T> std::ops::Deref for Own<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the value lasts as long as its thread, which this cannot leave.
        unsafe { &*self.0 }
    }
}
