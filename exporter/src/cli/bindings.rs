//! Bindings: signals and descriptors, in this process and in a command that it starts.
//!
//! Signals go by number where they may be real-time ones, for which nix has no name.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::libc;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::signalfd::siginfo;
use nix::unistd::Pid;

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

/// Sends a process the signal that we got, with its value if it has one.
pub fn forward(sent: &siginfo, to: Pid) {
    let (pid, signal) = (to.as_raw(), sent.ssi_signo.cast_signed());
    let value = libc::sigval { sival_ptr: sent.ssi_ptr as _ };
    // SAFETY: neither touches memory. They fail only if the process is gone or its queue is full.
    unsafe {
        if sent.ssi_code == libc::SI_QUEUE {
            libc::sigqueue(pid, signal, value)
        } else {
            libc::kill(pid, signal)
        }
    };
}

/// Has a signal's default action happen to this process. It returns if that does not end it.
pub fn take_default_action(signal: i32) {
    // SAFETY: the disposition is put back as it was, and no handler of ours runs meanwhile.
    unsafe {
        let before = libc::signal(signal, libc::SIG_DFL);
        let mut only = *SigSet::empty().as_ref();
        let mut mask = only;
        libc::sigaddset(&mut only, signal);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, &mut mask);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
        libc::signal(signal, before);
    }
}

/// Whether the descriptor is open, and would be passed on by `exec`.
pub fn is_inheritable(descriptor: RawFd) -> bool {
    // SAFETY: it only reads a flag, and any number may be asked about.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) == 0 }
}

/// Makes a descriptor that this process has inherited refer to another file.
pub fn replace_inherited(descriptor: RawFd, with: &File) {
    // SAFETY: nothing in this process owns an inherited descriptor, and it stays open.
    unsafe { libc::dup2(with.as_raw_fd(), descriptor) };
}
