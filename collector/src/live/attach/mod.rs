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

pub(super) mod connect;
#[cfg_attr(not(target_arch = "x86_64"), path = "inject/elsewhere.rs")]
mod inject;
mod refusal;
mod relayed;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use connect::{Connection, connect, dismiss};
pub use inject::ptrace_obstacle;
pub use refusal::{Error, LoadFailure, PtraceObstacle, Refusal};
pub use relayed::Relayed;
use rocspan_wire::escape::Escape;
use rocspan_wire::mailbox::{Mailbox, State};
use rocspan_wire::segment::Segment;

use super::process::Process;
use super::{Capture, Outcome, Recorder, ipc, probe, system};
use crate::sink::Sink;

/// How long the end of an attachment waits for the work in flight.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the start of an attachment waits for each process to have a thread that is safe to use.
const SAFE_THREAD_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a process may take over a step that needs no more than some CPU time.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);

/// Sets a command up so that it and its descendants can be attached to without ptrace.
pub fn make_dormant(command: &mut Command) -> Result<&mut Command, super::Error> {
    probe::preload(command, None)?;
    Ok(command)
}

/// The probe's file. Naming it in `LD_PRELOAD` has the effect of [`make_dormant`].
pub fn probe_path() -> Result<PathBuf, super::Error> {
    probe::path()
}

/// The connection to the probes of a process tree. They go dormant again when this is dropped, or
/// when the calling process dies.
pub struct Attachment {
    root: Process,
    attached: BTreeMap<Process, Mailbox>,
    /// The processes whose probes will listen once they use ROCm.
    awaited: BTreeSet<Process>,
    /// The processes that had no thread that was safe to use at the last try.
    no_safe_thread: BTreeSet<Process>,
    /// The processes that cannot be traced, and are not tried again.
    skipped: BTreeSet<Process>,
    refusals: Vec<Error>,
    /// The same processes, until the trace names them.
    escapes: Vec<Escape>,
    notes: Vec<String>,
    kinds: Capture,
    /// The one other user with whom root has shared the rings.
    other_user: Option<u32>,
}

impl Attachment {
    /// Connects to the process and its descendants, and loads the probe into those that use ROCm
    /// and lack it. It fails if none of them can be traced. Nothing is recorded yet.
    pub fn prepare(pid: u32) -> Result<Self, Error> {
        if probe::PROBE.is_empty() {
            return Err(Error { pid, why: Refusal::NoProbe });
        }
        let root = Process::find(pid).ok_or(Error { pid, why: Refusal::NoSuchProcess })?;
        let mut this = Self {
            root,
            attached: BTreeMap::new(),
            awaited: BTreeSet::new(),
            no_safe_thread: BTreeSet::new(),
            skipped: BTreeSet::new(),
            refusals: Vec::new(),
            escapes: Vec::new(),
            notes: Vec::new(),
            kinds: Capture::NOTHING,
            other_user: None,
        };
        wait_for(SAFE_THREAD_TIMEOUT, || {
            (!this.scan_tree() || this.no_safe_thread.is_empty()).then_some(())
        });
        if this.attached.is_empty() {
            this.skip_those_without_safe_thread();
        }
        if this.attached.is_empty() && (this.awaited.is_empty() || !this.refusals.is_empty()) {
            return Err(this.first_refusal());
        }
        Ok(this)
    }

    /// The name of the tree's first process.
    pub fn name(&self) -> Option<String> {
        self.root.status_field("Name")
    }

    /// How many processes are attached.
    pub fn processes(&self) -> usize {
        self.attached.len()
    }

    /// Starts recording. `kinds` is all that the recorder may come to ask for.
    pub fn begin<S>(&mut self, recorder: &Recorder<S>, kinds: Capture) -> Result<(), Error> {
        self.kinds = kinds;
        let had_any = !self.attached.is_empty();
        self.wake(&recorder.segment);
        if had_any && self.attached.is_empty() { Err(self.first_refusal()) } else { Ok(()) }
    }

    /// Takes in the processes that have started, or begun to use ROCm, since the last call. Says
    /// whether any process of the tree still lives.
    pub fn follow<S>(&mut self, recorder: &Recorder<S>) -> bool {
        let is_alive = self.scan_tree();
        self.wake(&recorder.segment);
        self.report_escapes(recorder);
        is_alive
    }

    /// What the user should know, and has not been told by an earlier call.
    pub fn take_notes(&mut self) -> Vec<String> {
        let refusals = self.refusals.drain(..).map(|refusal| refusal.to_string());
        self.notes.drain(..).chain(refusals).collect()
    }

    /// Waits up to five seconds for the work in flight, stops the recorder, and detaches.
    pub fn end<S: Sink + 'static>(mut self, recorder: Recorder<S>) -> (S, Outcome) {
        recorder.set_capture(Capture::NOTHING);
        self.notes.extend(dismiss(self.attached.iter()));
        self.skip_those_without_safe_thread();
        self.report_escapes(&recorder);
        let has_woken_any = recorder.segment.joined() > 0;
        let (sink, mut outcome) = recorder.stop();
        if !has_woken_any {
            outcome.notes = vec![NEVER_WOKE.into()];
        }
        outcome.notes.extend(self.take_notes());
        (sink, outcome)
    }

    /// Connects to the tree's new processes. Says whether the tree has any process.
    fn scan_tree(&mut self) -> bool {
        let pending = take(&mut self.awaited).into_iter().chain(take(&mut self.no_safe_thread));
        let tree = Process::trees(self.attached.keys().copied().chain(pending).chain([self.root]));
        // A process that has called `exec` has another probe, or none.
        self.attached.retain(|_, mailbox| mailbox.peer_attached() == Some(true));
        let mailboxes = ipc::mailboxes();
        for &process in &tree {
            if self.attached.contains_key(&process) || self.skipped.contains(&process) {
                continue;
            }
            match connect(process, &mailboxes) {
                Ok(Connection::Claimed(mailbox)) => _ = self.attached.insert(process, mailbox),
                Ok(Connection::Injected(mailbox)) => {
                    self.attached.insert(process, mailbox);
                    let pid = process.pid;
                    self.notes.push(format!("loaded the probe into process {pid} through ptrace"));
                }
                Ok(Connection::NotYet) => _ = self.awaited.insert(process),
                Ok(Connection::Unrelated) => {}
                Err(Refusal::NoSafeThread) => _ = self.no_safe_thread.insert(process),
                Err(why) => self.skip(process, why),
            }
        }
        !tree.is_empty()
    }

    /// Has each newly connected probe join the session, and waits for the answers.
    fn wake(&mut self, session: &Segment) {
        let claimed = self.attached.iter().filter(|(_, mailbox)| mailbox.is(State::Claimed));
        let called: Vec<_> = claimed.map(|(process, _)| *process).collect();
        for &process in &called {
            let other = process.user().filter(|&user| user != system::user() && user != 0);
            if other.is_some_and(|user| *self.other_user.get_or_insert(user) != user) {
                self.skip(process, Refusal::SecondUser);
            } else if let Some(Err(error)) = other.map(|user| session.admit(user)) {
                self.skip(process, Refusal::System("cannot share the rings with it", error));
            } else {
                self.attached[&process].call(&session.address(), self.kinds);
            }
        }
        let is_unanswered = |it: &Mailbox| it.is(State::Called) && it.peer_attached() == Some(true);
        wait_for(RESPONSE_TIMEOUT, || (!self.attached.values().any(is_unanswered)).then_some(()));
        for process in called {
            match self.attached.get(&process) {
                Some(mailbox) if mailbox.is(State::Refused) => {
                    self.skip(process, Refusal::CannotJoin)
                }
                Some(mailbox) if is_unanswered(mailbox) => self.skip(process, Refusal::NoAnswer),
                _ => {}
            }
        }
    }

    fn skip(&mut self, process: Process, why: Refusal) {
        self.attached.remove(&process);
        self.skipped.insert(process);
        if let Some(name) = process.status_field("Name").filter(|_| process.is_alive()) {
            let pid = process.pid;
            self.escapes.push(Escape { pid, name, why: "it cannot be attached to".into() });
            self.refusals.push(Error { pid, why });
        }
    }

    fn report_escapes<S>(&mut self, recorder: &Recorder<S>) {
        self.escapes.drain(..).for_each(|escape| recorder.drain.report(escape));
    }

    fn skip_those_without_safe_thread(&mut self) {
        for process in take(&mut self.no_safe_thread) {
            self.skip(process, Refusal::NoSafeThread);
        }
    }

    fn first_refusal(&mut self) -> Error {
        let why = if self.root.is_alive() { Refusal::NoRocm } else { Refusal::NoSuchProcess };
        self.refusals.drain(..).next().unwrap_or(Error { pid: self.root.pid, why })
    }
}

const NEVER_WOKE: &str = "the trace is empty because no process has started HSA or called ROCTx";

/// Polls until there is an answer or the time is up, less often as time passes.
fn wait_for<T>(timeout: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let answer = ask();
        if answer.is_some() || began.elapsed() >= timeout {
            return answer;
        }
        std::thread::sleep(
            (began.elapsed() / 4).clamp(Duration::from_micros(50), Duration::from_millis(10)),
        );
    }
}
