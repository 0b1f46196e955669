//! Waits for the command, and decides which of rocspan's signals are forwarded to it.

use std::collections::VecDeque;
use std::io;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use nix::libc::SI_KERNEL;
use nix::sys::signal::Signal;
use nix::sys::signalfd::siginfo;
use nix::unistd::{Pid, getpgid, getpgrp, getppid, getsid};
use rocspan::live::RequestSignal;

use super::sentinel::SignalSentinel;
use super::stops;
use crate::cli::bindings;
use crate::cli::ending::Ending;
use crate::cli::signals::{BlockedSignals, STOPS, is_in_mask, signal_of};

/// How long a sender is given to reach the rest of the job. Slurm and systemd signal its processes
/// one by one.
const FORWARD_DELAY: Duration = Duration::from_millis(50);
/// How often the sentinel is cleared, so that a signal which only it got hides no later one.
const TICK: Duration = Duration::from_millis(200);
/// A command that lives this long after SIGTERM may hang, and be killed together with rocspan.
const DUMP_DELAY: Duration = Duration::from_millis(500);

pub struct Supervisor<'a> {
    signals: &'a BlockedSignals,
    ending: &'a mut Ending,
    /// The ID stays the child's until it is reaped.
    pid: Pid,
    sentinel: SignalSentinel,
    /// The signals that are still to be forwarded, each with when.
    delayed: VecDeque<(Instant, siginfo)>,
    /// The process that woke us last.
    waker: Option<u32>,
    dump_at: Option<Instant>,
}

impl<'a> Supervisor<'a> {
    pub fn new(child: &Child, signals: &'a BlockedSignals, ending: &'a mut Ending) -> Self {
        let (pid, sentinel) = (Pid::from_raw(child.id().cast_signed()), SignalSentinel::start());
        Self {
            signals,
            ending,
            pid,
            sentinel,
            delayed: VecDeque::new(),
            waker: None,
            dump_at: None,
        }
    }

    /// Forwards signals until the child has ended, except those that it was sent as well. Calls
    /// `tick` a few times a second.
    pub fn wait(mut self, child: &mut Child, mut tick: impl FnMut()) -> io::Result<ExitStatus> {
        let mut next_tick = Instant::now() + TICK;
        loop {
            if let Some(status) = child.try_wait()? {
                self.receive(Duration::ZERO);
                self.delayed.retain(|(_, sent)| is_for_parent(sent, self.pid));
                self.forward_due(Instant::now() + FORWARD_DELAY);
                return Ok(status);
            }
            if let Some(signal) = stops::stopped_by(self.pid) {
                self.delayed.retain(|(_, sent)| !is_stop(sent));
                self.waker = stops::follow(self.pid, signal);
            }
            let due = self.delayed.front().map_or(next_tick, |(due, _)| next_tick.min(*due));
            self.receive(due.saturating_duration_since(Instant::now()));
            let now = Instant::now();
            if now >= due {
                self.forward_due(now);
            }
            if now >= next_tick {
                next_tick = now + TICK;
                tick();
            }
            if self.dump_at.take_if(|at| now >= *at).is_some() {
                RequestSignal::request();
            }
        }
    }

    fn receive(&mut self, timeout: Duration) {
        let received = self.signals.receive(timeout);
        self.ending.note(&received);
        for sent in received {
            // As in the kernel, a stop and a continuation each cancel the other.
            match signal_of(&sent) {
                Some(Signal::SIGCONT) => self.delayed.retain(|(_, it)| !is_stop(it)),
                Some(Signal::SIGTERM) => {
                    _ = self.dump_at.get_or_insert(Instant::now() + DUMP_DELAY)
                }
                _ if is_stop(&sent) => {
                    self.delayed.retain(|(_, it)| signal_of(it) != Some(Signal::SIGCONT))
                }
                _ => {}
            }
            if self.is_for_child(&sent) || is_for_parent(&sent, self.pid) {
                self.delayed.push_back((Instant::now() + FORWARD_DELAY, sent));
            }
        }
    }

    fn forward_due(&mut self, now: Instant) {
        let sent_to_job = self.sentinel.take();
        // A child that has left our process group may have missed what the sentinel got.
        let child_has = if getpgid(Some(self.pid)) == Ok(getpgrp()) { sent_to_job } else { 0 };
        // Our copy may still be pending, or pending again: `timeout` signals us, then the group.
        self.receive(Duration::ZERO);
        self.delayed.retain(|(_, sent)| {
            !is_in_mask(sent, if is_for_parent(sent, self.pid) { sent_to_job } else { child_has })
        });
        while let Some((_, sent)) = self.delayed.pop_front_if(|(due, _)| *due <= now) {
            bindings::forward(
                &sent,
                if is_for_parent(&sent, self.pid) { getppid() } else { self.pid },
            );
        }
    }

    /// It is, unless its kind or its sender shows otherwise.
    fn is_for_child(&self, sent: &siginfo) -> bool {
        let signal = signal_of(sent);
        if sent.ssi_code == SI_KERNEL {
            // A terminal signals its whole foreground group, so a child in ours has those already.
            // Only its hang-up goes to the leader of the session alone. An alarm outlives `exec`.
            let is_leader = getsid(None) == Ok(Pid::this());
            let has_left = getpgid(Some(self.pid)) != Ok(getpgrp()) && getpgrp() == Pid::this();
            return has_left && matches!(signal, Some(Signal::SIGINT | Signal::SIGQUIT))
                || signal == Some(Signal::SIGALRM)
                || is_leader && signal == Some(Signal::SIGHUP);
        }
        // Our own writes raise SIGPIPE and SIGXFSZ.
        let own = [Some(self.pid.as_raw().cast_unsigned()), Some(std::process::id()), self.waker];
        sent.ssi_code <= 0 && !own.contains(&Some(sent.ssi_pid))
    }
}

fn is_stop(sent: &siginfo) -> bool {
    signal_of(sent).is_some_and(|signal| STOPS.contains(&signal))
}

/// A program may tell its parent that it is ready, as Xvfb does.
fn is_for_parent(sent: &siginfo, child: Pid) -> bool {
    let is_for_users = matches!(signal_of(sent), Some(Signal::SIGUSR1 | Signal::SIGUSR2) | None);
    is_for_users && sent.ssi_code <= 0 && sent.ssi_pid == child.as_raw().cast_unsigned()
}
