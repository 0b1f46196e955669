//! A signal by which the user asks rocspan itself for something.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use crate::record::Nanos;

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static LATEST: AtomicU64 = AtomicU64::new(0);

/// The signals that can carry a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestSignal {
    /// `SIGUSR1`.
    Usr1,
    /// `SIGUSR2`.
    Usr2,
}

impl RequestSignal {
    /// From now on, the signal neither ends this process nor goes to a command that it supervises.
    pub fn listen(self) {
        let signal = if self == Self::Usr1 { libc::SIGUSR1 } else { libc::SIGUSR2 };
        extern "C" fn on_signal(signal: i32) {
            take(signal);
        }
        SIGNAL.store(signal, Relaxed);
        // SAFETY: the handler only reads the clock and stores a number.
        unsafe { libc::signal(signal, on_signal as *const () as libc::sighandler_t) };
    }

    /// When the signal last came, on the clock of live records, or 0.
    pub fn latest() -> Nanos {
        LATEST.load(Relaxed)
    }
}

/// Notes a signal if it is a request, and says whether it is.
pub fn take(signal: i32) -> bool {
    let is_request = signal == SIGNAL.load(Relaxed);
    if is_request {
        LATEST.store(rocspan_wire::now(), Relaxed);
    }
    is_request
}
