//! The end of a live trace, and the signals that hurry it.
//!
//! A scheduler sends SIGTERM, and SIGKILL some seconds later. A user who presses Ctrl-C twice wants
//! the prompt back.

use std::process::ExitCode;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::sys::signalfd::siginfo;
use rocspan::filter::Filter;
use rocspan::live::Outcome;
use rocspan::otlp::ShutdownWait;

use super::closing;
use super::live_outputs::LiveOutputs;
use super::signals::{BlockedSignals, asks_to_end, signal_of};

/// Signals that come this close together are one request: `timeout` sends two.
const ONE_REQUEST: Duration = Duration::from_millis(250);
/// How long the outputs get after a second request.
const LAST_CHANCE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Counts the requests to end.
pub struct Ending {
    receivers: ShutdownWait,
    requests: u32,
    latest: Option<Instant>,
}

impl Ending {
    pub fn new(receivers: ShutdownWait) -> Self {
        Self { receivers, requests: 0, latest: None }
    }

    /// Says whether there is a new request among the signals.
    pub fn note(&mut self, signals: &[siginfo]) -> bool {
        let Some(sent) = signals.iter().find(|sent| asks_to_end(sent)) else { return false };
        if signal_of(sent) != Some(Signal::SIGINT) {
            self.receivers.expect_kill();
        }
        let is_new =
            self.latest.replace(Instant::now()).is_none_or(|it| it.elapsed() > ONE_REQUEST);
        self.requests += u32::from(is_new);
        is_new
    }

    pub fn is_asked_for(&self) -> bool {
        self.requests > 0
    }

    /// Has `stop` give the outputs all that is left, and closes them.
    pub fn finish(
        mut self,
        signals: &BlockedSignals,
        stop: impl FnOnce() -> (Filter<LiveOutputs>, Outcome) + Send + 'static,
    ) -> Closed {
        let Some((outputs, outcome)) = self.wait(thread::spawn(stop), signals, true) else {
            closing::say(
                "error: interrupted while records were still being written: the trace is cut off",
            );
            return Closed { is_written: false, has_refusals: false };
        };
        let has_refusals = !outcome.refusals.is_empty();
        let closing = thread::spawn(|| LiveOutputs::close(outputs, outcome));
        Closed { is_written: self.wait(closing, signals, false) == Some(true), has_refusals }
    }

    /// `None` if the step panicked, or if it `may_be_cut` and was.
    fn wait<T>(
        &mut self,
        step: JoinHandle<T>,
        signals: &BlockedSignals,
        may_be_cut: bool,
    ) -> Option<T> {
        let mut deadline = None;
        while !step.is_finished() {
            if self.note(&signals.receive(POLL_INTERVAL)) {
                self.receivers.interrupt();
                if may_be_cut && self.requests > 1 {
                    self.receivers.expect_kill();
                    deadline.get_or_insert(Instant::now() + LAST_CHANCE);
                }
            }
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return None;
            }
        }
        step.join().ok()
    }
}

/// How the outputs were closed.
pub struct Closed {
    /// None of them failed, and nothing was refused.
    is_written: bool,
    pub has_refusals: bool,
}

impl Closed {
    /// The exit status of a command that has no program's status to pass on.
    pub fn status(&self) -> ExitCode {
        if self.is_written { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
