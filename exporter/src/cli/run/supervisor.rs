//! Waits for the command, and decides which of rocspan's signals are forwarded to it.

use std::io;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use nix::libc::{SI_KERNEL, SI_USER};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::siginfo;
use nix::unistd::{Pid, getpgid, getpgrp, getsid};

use super::sentinel::SignalSentinel;
use super::signals::{BlockedSignals, JOB_SIGNALS, signal_of};

/// How long a sender is given to reach the rest of the job. Slurm and systemd signal its processes
/// one by one.
const FORWARD_DELAY: Duration = Duration::from_millis(50);
/// How often the sentinel is cleared, so that a signal which only it got hides no later one.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(500);

/// Forwards signals until the child has ended, except those that it was sent as well.
pub fn wait(child: &mut Child, signals: &BlockedSignals) -> io::Result<ExitStatus> {
    // The ID stays the child's until `try_wait` has reaped it.
    let pid = Pid::from_raw(child.id().cast_signed());
    let mut sentinel = SignalSentinel::start();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let signal = signals.receive(SENTINEL_INTERVAL).and_then(|sent| to_forward(&sent, pid));
        if signal.is_some() {
            std::thread::sleep(FORWARD_DELAY);
        }
        let sent_to_job = sentinel.take();
        // A child that has left our process group may have missed what the sentinel got.
        let child_has =
            if getpgid(Some(pid)) == Ok(getpgrp()) { sent_to_job } else { SigSet::empty() };
        // Our copy may still be pending, or pending again: `timeout` signals us, then the group.
        signals.discard(&child_has)?;
        if let Some(signal) = signal
            && !child_has.contains(signal)
        {
            _ = kill(pid, signal);
        }
    }
}

/// The signal, unless its kind or its sender shows that it is not for the child.
fn to_forward(sent: &siginfo, child: Pid) -> Option<Signal> {
    let signal = signal_of(sent).filter(|signal| JOB_SIGNALS.contains(signal))?;
    let is_from_child = sent.ssi_code == SI_USER && sent.ssi_pid.cast_signed() == child.as_raw();
    // A terminal signals its whole foreground group, so the child has those already. Only its
    // hang-up goes to the leader of the session alone.
    let is_leaders_hang_up = signal == Signal::SIGHUP && getsid(None) == Ok(Pid::this());
    let is_sent_to_group = sent.ssi_code == SI_KERNEL && !is_leaders_hang_up;
    (!is_from_child && !is_sent_to_group).then_some(signal)
}
