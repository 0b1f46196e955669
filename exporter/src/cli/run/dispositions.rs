//! Bindings: which signals are ignored, in this process and in a command that it starts.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::{self, SigHandler, SigSet, Signal};

static STARTED_WITH_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores `SIGPIPE` before `main` runs, so the disposition that we inherited can be
/// seen only from a constructor.
#[used]
#[unsafe(link_section = ".init_array")]
static SAVE_SIGPIPE: extern "C" fn() = {
    extern "C" fn save() {
        let was_ignored = set_ignored(Signal::SIGPIPE, true).unwrap_or(false);
        STARTED_WITH_SIGPIPE_IGNORED.store(was_ignored, Relaxed);
    }
    save
};

/// Ignores a signal, or gives it its default action. Returns whether it was ignored before.
pub fn set_ignored(signal: Signal, ignored: bool) -> io::Result<bool> {
    let action = if ignored { SigHandler::SigIgn } else { SigHandler::SigDfl };
    // SAFETY: no handler is installed, and the previous one is never called.
    let previous = unsafe { signal::signal(signal, action) }?;
    Ok(matches!(previous, SigHandler::SigIgn))
}

/// Has a command start with this signal mask, and with each of these signals ignored or not.
pub fn set_for(command: &mut Command, mask: SigSet, ignored: Vec<(Signal, bool)>) {
    let apply = move || {
        for &(signal, ignored) in &ignored {
            set_ignored(signal, ignored)?;
        }
        Ok(mask.thread_set_mask()?)
    };
    // SAFETY: it allocates nothing, and calls only `signal` and `pthread_sigmask`, which are
    // async-signal-safe.
    unsafe { command.pre_exec(apply) };
}

/// Has a command ignore `SIGPIPE` if we were started that way, as systemd's services are. Left to
/// itself, `Command` resets it to the default.
pub fn inherit_sigpipe(command: &mut Command) {
    if STARTED_WITH_SIGPIPE_IGNORED.load(Relaxed) {
        // SAFETY: it allocates nothing, and calls only `signal`, which is async-signal-safe.
        unsafe { command.pre_exec(|| set_ignored(Signal::SIGPIPE, true).map(drop)) };
    }
}
