//! A signal by which the user asks the tracer for something, such as a flight recorder's dump.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use nix::sys::signal::{self, SigHandler, Signal};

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
    /// Installs a handler, so that the signal is noted as a request and does not end this process.
    pub fn listen(self) {
        extern "C" fn on_signal(signal: i32) {
            RequestSignal::note(signal);
        }
        let signal = match self {
            Self::Usr1 => Signal::SIGUSR1,
            Self::Usr2 => Signal::SIGUSR2,
        };
        SIGNAL.store(signal as i32, Relaxed);
        // SAFETY: the handler only reads the clock and uses atomics. It cannot fail for these two.
        _ = unsafe { signal::signal(signal, SigHandler::Handler(on_signal)) };
    }

    /// Makes a request, as the signal does.
    pub fn request() {
        LATEST.store(rocspan_wire::now(), Relaxed);
    }

    /// When the signal last came, on the clock of live records, or 0.
    pub fn latest() -> Nanos {
        LATEST.load(Relaxed)
    }

    /// Notes a request if this is the signal that is listened for, and says whether it is. A program
    /// that blocks signals and reads them itself calls this in the handler's place.
    pub fn note(signal: i32) -> bool {
        let is_request = signal == SIGNAL.load(Relaxed);
        if is_request {
            Self::request();
        }
        is_request
    }
}
