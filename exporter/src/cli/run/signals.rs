//! Takes over the signals that are sent to a job, so that they are read and do not end rocspan
//! before its outputs are safe.

use std::io;
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use procfs::process::Process;
use rocspan::live::RequestSignal;

use super::dispositions;

/// What users and schedulers send to a job.
pub const JOB_SIGNALS: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGWINCH,
];

/// Blocks [`JOB_SIGNALS`] and `SIGCHLD` until it is dropped. Make it before any thread is started,
/// since each thread inherits the mask.
pub struct BlockedSignals {
    blocked: SigSet,
    pending: SignalFd,
    original_mask: SigSet,
    /// The signals whose dispositions we change, and whether each was ignored before.
    originally_ignored: Vec<(Signal, bool)>,
}

impl BlockedSignals {
    pub fn block() -> io::Result<Self> {
        let blocked: SigSet = JOB_SIGNALS.into_iter().chain([Signal::SIGCHLD]).collect();
        let pending =
            SignalFd::with_flags(&blocked, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let original_mask = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let originally_ignored = vec![
            // While it is ignored, the kernel discards a child's exit status.
            (Signal::SIGCHLD, dispositions::set_ignored(Signal::SIGCHLD, false)?),
            // An output that outgrows `ulimit -f` must fail, and not end us.
            (Signal::SIGXFSZ, dispositions::set_ignored(Signal::SIGXFSZ, true)?),
        ];
        Ok(Self { blocked, pending, original_mask, originally_ignored })
    }

    /// Starts the command with the mask and dispositions that it would have had without us.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        dispositions::set_for(command, self.original_mask, self.originally_ignored.clone());
        dispositions::inherit_sigpipe(command);
        command.spawn()
    }

    /// Waits for a signal. `None` if the time is up or the wait was interrupted, or if the signal
    /// was the user's request to rocspan itself, which is noted here.
    pub fn receive(&self, timeout: Duration) -> Option<siginfo> {
        let mut readable = [PollFd::new(self.pending.as_fd(), PollFlags::POLLIN)];
        ppoll(&mut readable, Some(timeout.into()), None).ok()?;
        let sent = self.pending.read_signal().ok()??;
        (!RequestSignal::note(sent.ssi_signo.cast_signed())).then_some(sent)
    }

    /// Drops those of these signals that are pending. A request among them is still noted.
    pub fn discard(&self, signals: &SigSet) -> io::Result<()> {
        self.pending.set_mask(signals)?;
        while let Ok(Some(sent)) = self.pending.read_signal() {
            RequestSignal::note(sent.ssi_signo.cast_signed());
        }
        Ok(self.pending.set_mask(&self.blocked)?)
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // What is still pending was meant for the job, which is over.
        while let Ok(Some(_)) = self.pending.read_signal() {}
        _ = self.original_mask.thread_set_mask();
    }
}

/// Which signal this is. `None` for a real-time one, for which nix has no name.
pub fn signal_of(sent: &siginfo) -> Option<Signal> {
    Signal::try_from(sent.ssi_signo.cast_signed()).ok()
}

/// Whether users and schedulers end a job with this signal. Under `nohup`, a hang-up does not.
pub fn asks_to_end(sent: &siginfo) -> bool {
    match signal_of(sent) {
        Some(Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM) => true,
        Some(Signal::SIGHUP) => !is_ignored(Signal::SIGHUP),
        _ => false,
    }
}

fn is_ignored(signal: Signal) -> bool {
    let stat = Process::myself().and_then(|process| process.stat());
    stat.is_ok_and(|stat| is_in_mask(signal, stat.sigignore))
}

/// Whether a signal is in one of the masks of `/proc`.
pub fn is_in_mask(signal: Signal, mask: u64) -> bool {
    mask >> (signal as i32 - 1) & 1 != 0
}
