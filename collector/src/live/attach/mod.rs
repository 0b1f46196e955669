//! Records processes that are running already, for a while.
//!
//! ```no_run
//! use rocspan_collector::live::attach::Attachment;
//! use rocspan_collector::live::{Recorder, Settings};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut attachment = Attachment::prepare(4242)?;
//! let settings = Settings::default();
//! let kinds = settings.capture;
//! let recorder = Recorder::start(settings, Vec::new())?;
//! attachment.begin(&recorder, kinds)?;
//! std::thread::sleep(std::time::Duration::from_secs(5));
//! let (records, outcome) = attachment.end(recorder);
//! # Ok(())
//! # }
//! ```

#[cfg_attr(not(target_arch = "x86_64"), path = "inject/elsewhere.rs")]
mod inject;
mod process;
mod reach;
mod refusal;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use inject::ptrace_obstacle;
use process::Process;
use reach::{Reached, reach};
pub use refusal::{Error, Refusal};
use rocspan_wire::mailbox::{Mailbox, State};
use rocspan_wire::segment::Segment;

use super::{Capture, Outcome, Recorder, probe, system};
use crate::sink::Sink;

/// How long the end of an attachment waits for the work in flight.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);
/// How long the start of one waits for each process to have a thread that may be borrowed.
const LONGEST_UNREST: Duration = Duration::from_secs(5);
/// How long a process may take over a step that needs no more than some CPU time.
const PATIENCE: Duration = Duration::from_secs(20);

/// Sets a command up so that it and its descendants can be attached to without ptrace.
pub fn make_dormant(command: &mut Command) -> Result<&mut Command, super::Error> {
    probe::preload(command, None)?;
    super::signals::pass_on_sigpipe(command);
    Ok(command)
}

/// The probe's file, which does the same in `LD_PRELOAD`.
pub fn probe_path() -> Result<PathBuf, super::Error> {
    probe::path()
}

/// A hold on the processes of a tree. Dropping it, or dying, sends their probes back to sleep.
pub struct Attachment {
    root: Process,
    members: BTreeMap<Process, Mailbox>,
    /// The processes whose probes will listen once they use ROCm.
    awaited: BTreeSet<Process>,
    /// The processes that had no thread to borrow at the last try.
    restless: BTreeSet<Process>,
    /// The processes that cannot be traced, and are not tried again.
    passed_over: BTreeSet<Process>,
    refusals: Vec<Error>,
    notes: Vec<String>,
    kinds: Capture,
    /// The one other user whom root has let into the session.
    guest: Option<u32>,
}

impl Attachment {
    /// Gets hold of the process and its descendants, and loads the probe into those that use ROCm
    /// and lack it. It fails if none of them can be traced. Nothing is recorded yet.
    pub fn prepare(pid: u32) -> Result<Self, Error> {
        let root = Process::find(pid).ok_or(Error { pid, why: Refusal::Absent })?;
        let (members, awaited, restless, passed_over, refusals, notes) = Default::default();
        let (kinds, guest) = (Capture::NOTHING, None);
        let mut this =
            Self { root, members, awaited, restless, passed_over, refusals, notes, kinds, guest };
        wait_for(LONGEST_UNREST, || (!this.gather() || this.restless.is_empty()).then_some(()));
        if this.members.is_empty() {
            this.give_up_on_restless();
        }
        if this.members.is_empty() && (this.awaited.is_empty() || !this.refusals.is_empty()) {
            return Err(this.first_refusal());
        }
        Ok(this)
    }

    /// The name of the tree's first process.
    pub fn name(&self) -> Option<String> {
        self.root.status("Name")
    }

    /// How many processes are held.
    pub fn processes(&self) -> usize {
        self.members.len()
    }

    /// Starts recording. `kinds` is all that the recorder may come to ask for.
    pub fn begin<S>(&mut self, recorder: &Recorder<S>, kinds: Capture) -> Result<(), Error> {
        self.kinds = kinds;
        let had_members = !self.members.is_empty();
        self.wake(&recorder.segment);
        if had_members && self.members.is_empty() { Err(self.first_refusal()) } else { Ok(()) }
    }

    /// Takes in the processes that have started, or begun to use ROCm, since the last call. Says
    /// whether any process of the tree still lives.
    pub fn follow<S>(&mut self, recorder: &Recorder<S>) -> bool {
        let is_alive = self.gather();
        self.wake(&recorder.segment);
        is_alive
    }

    /// What the user should know, and has not been told by an earlier call.
    pub fn take_notes(&mut self) -> Vec<String> {
        let refusals = self.refusals.drain(..).map(|refusal| refusal.to_string());
        self.notes.drain(..).chain(refusals).collect()
    }

    /// Waits up to five seconds for the work in flight, stops the recorder, and lets go.
    pub fn end<S: Sink + 'static>(mut self, recorder: Recorder<S>) -> (S, Outcome) {
        recorder.set_capture(Capture::NOTHING);
        self.members.values().for_each(|it| _ = it.advance(State::Awake, State::Dismissed));
        let is_busy = |it: &Mailbox| it.is(State::Dismissed) && it.peer_attached() == Some(true);
        wait_for(LONGEST_DRAIN, || (!self.members.values().any(is_busy)).then_some(()));
        for (process, _) in self.members.iter().filter(|(_, mailbox)| is_busy(mailbox)) {
            let (pid, seconds) = (process.pid, LONGEST_DRAIN.as_secs());
            self.notes.push(format!("process {pid} still had work in flight after {seconds} s"));
        }
        self.give_up_on_restless();
        let has_woken_any = recorder.segment.joined() > 0;
        let (sink, mut outcome) = recorder.stop();
        if !has_woken_any {
            outcome.notes = vec![NEVER_WOKE.into()];
        }
        outcome.notes.extend(self.take_notes());
        (sink, outcome)
    }

    /// Says whether the tree has any process.
    fn gather(&mut self) -> bool {
        let pending = take(&mut self.awaited).into_iter().chain(take(&mut self.restless));
        let tree = Process::trees(self.members.keys().copied().chain(pending).chain([self.root]));
        // One that has called `exec` has another probe, or none.
        self.members.retain(|_, mailbox| mailbox.peer_attached() == Some(true));
        let mailboxes = process::mailboxes();
        for &process in &tree {
            if self.members.contains_key(&process) || self.passed_over.contains(&process) {
                continue;
            }
            match reach(process, &mailboxes) {
                Ok(Reached::Claimed(mailbox)) => _ = self.members.insert(process, mailbox),
                Ok(Reached::Injected(mailbox)) => {
                    self.members.insert(process, mailbox);
                    let pid = process.pid;
                    self.notes.push(format!("loaded the probe into process {pid} through ptrace"));
                }
                Ok(Reached::NotYet) => _ = self.awaited.insert(process),
                Ok(Reached::Unrelated) => {}
                Err(Refusal::Restless) => _ = self.restless.insert(process),
                Err(why) => self.pass_over(process, why),
            }
        }
        !tree.is_empty()
    }

    fn wake(&mut self, session: &Segment) {
        let claimed = self.members.iter().filter(|(_, mailbox)| mailbox.is(State::Claimed));
        let called: Vec<_> = claimed.map(|(process, _)| *process).collect();
        for &process in &called {
            let other = process.user().filter(|&user| user != system::user() && user != 0);
            if other.is_some_and(|user| *self.guest.get_or_insert(user) != user) {
                self.pass_over(process, Refusal::SecondUser);
            } else if let Some(Err(error)) = other.map(|user| session.admit(user)) {
                self.pass_over(process, Refusal::System("cannot share the rings with it", error));
            } else {
                self.members[&process].call(&session.address(), self.kinds);
            }
        }
        let is_silent = |it: &Mailbox| it.is(State::Called) && it.peer_attached() == Some(true);
        wait_for(PATIENCE, || (!self.members.values().any(is_silent)).then_some(()));
        for process in called {
            match self.members.get(&process) {
                Some(mailbox) if mailbox.is(State::Refused) => {
                    self.pass_over(process, Refusal::Declined)
                }
                Some(mailbox) if is_silent(mailbox) => self.pass_over(process, Refusal::Silent),
                _ => {}
            }
        }
    }

    fn pass_over(&mut self, process: Process, why: Refusal) {
        self.members.remove(&process);
        self.passed_over.insert(process);
        self.refusals.extend(process.is_alive().then_some(Error { pid: process.pid, why }));
    }

    fn give_up_on_restless(&mut self) {
        take(&mut self.restless).into_iter().for_each(|it| self.pass_over(it, Refusal::Restless));
    }

    fn first_refusal(&mut self) -> Error {
        let why = if self.root.is_alive() { Refusal::NoRocm } else { Refusal::Absent };
        self.refusals.drain(..).next().unwrap_or(Error { pid: self.root.pid, why })
    }
}

const NEVER_WOKE: &str = "the trace is empty because no process has started HSA or called ROCTx";

/// Asks until there is an answer or the time is up.
fn wait_for<T>(longest: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let answer = ask();
        if answer.is_some() || began.elapsed() >= longest {
            return answer;
        }
        std::thread::sleep(
            (began.elapsed() / 4).clamp(Duration::from_micros(50), Duration::from_millis(10)),
        );
    }
}
