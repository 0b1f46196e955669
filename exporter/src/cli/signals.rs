//! Takes over the signals that are sent to a job, so that they are read and do not end rocspan
//! before its outputs are safe.

use std::io;
use std::os::fd::AsFd;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use procfs::process::Process;
use rocspan::live::RequestSignal;

use super::bindings;

/// Those that stop a process, and can be blocked.
pub const STOPS: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// Blocks every signal for good. Make it before any thread is started, since each thread inherits
/// the mask.
pub struct BlockedSignals {
    pending: SignalFd,
    original_mask: SigSet,
    /// While `SIGCHLD` is ignored, the kernel discards a child's exit status. So we change that.
    ignored_children: bool,
}

impl BlockedSignals {
    pub fn block() -> anyhow::Result<Self> {
        Self::take_over().context("cannot take over the signals")
    }

    fn take_over() -> io::Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let pending = SignalFd::with_flags(&SigSet::all(), flags)?;
        let original_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let ignored_children = bindings::set_ignored(Signal::SIGCHLD, false)?;
        Ok(Self { pending, original_mask, ignored_children })
    }

    /// Lets Ctrl-Z stop rocspan, for when there is no child that it could follow.
    pub fn allow_stops(&self) {
        _ = SigSet::from_iter(STOPS).thread_unblock();
    }

    /// Lets signals have their usual effects during a step that may be cut short.
    pub fn while_unblocked<T>(&self, step: impl FnOnce() -> T) -> T {
        let blocked = self.original_mask.thread_swap_mask(SigmaskHow::SIG_SETMASK);
        let result = step();
        _ = blocked.and_then(|mask| mask.thread_set_mask());
        result
    }

    /// Has the command start with the mask and dispositions that it would have had without us.
    pub fn restore_for<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let ignored = vec![(Signal::SIGCHLD, self.ignored_children)];
        bindings::set_for(command, self.original_mask, ignored);
        bindings::inherit_sigpipe(command);
        command
    }

    /// Waits for a signal, and returns all that have come. A request to rocspan itself is noted
    /// here, and left out.
    pub fn receive(&self, timeout: Duration) -> Vec<siginfo> {
        let mut readable = [PollFd::new(self.pending.as_fd(), PollFlags::POLLIN)];
        _ = ppoll(&mut readable, Some(timeout.into()), None);
        let all = std::iter::from_fn(|| self.pending.read_signal().ok()?).take(1 << 16);
        all.filter(|sent| !RequestSignal::note(sent.ssi_signo.cast_signed())).collect()
    }
}

/// Which signal this is. `None` for a real-time one, for which nix has no name.
pub fn signal_of(sent: &siginfo) -> Option<Signal> {
    Signal::try_from(sent.ssi_signo.cast_signed()).ok()
}

/// Whether users and schedulers end a job with this signal. Under `nohup`, a hang-up does not.
pub fn asks_to_end(sent: &siginfo) -> bool {
    let is_ignored = || {
        let stat = Process::myself().and_then(|process| process.stat());
        stat.is_ok_and(|stat| is_in_mask(sent, stat.sigignore))
    };
    match signal_of(sent) {
        Some(Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM) => true,
        Some(Signal::SIGHUP) => !is_ignored(),
        _ => false,
    }
}

/// Whether a signal is in one of the masks of `/proc`.
pub fn is_in_mask(sent: &siginfo, mask: u64) -> bool {
    mask >> (sent.ssi_signo - 1) & 1 != 0
}
