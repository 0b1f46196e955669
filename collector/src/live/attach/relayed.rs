//! Attaches to processes that an agent or `rocspan run` is tracing. A probe has one session at a
//! time, so that rocspan sends a copy of its trace through the session's outlet.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rocspan_wire::mailbox::State;
use rocspan_wire::outlet::{self, Outlet};

use super::connect::claim_in;
use super::{DRAIN_TIMEOUT, Error, RESPONSE_TIMEOUT, Refusal, wait_for};
use crate::live::process::{Mapping, Process, has_probe, has_rocm};
use crate::live::{Capture, ipc};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// An outlet's IPC namespace and ID.
type Place = (u64, i32);

/// The copies of the traces of a process tree. Each is a Perfetto file.
pub struct Relayed {
    root: Process,
    /// The processes that are in a copy, and those that never will be.
    settled: BTreeSet<Process>,
    copies: BTreeMap<Place, Copy>,
    processes: usize,
    notes: Vec<String>,
}

struct Copy {
    /// The first process that it was asked for.
    process: Process,
    outlet: Arc<Outlet>,
    /// Set at the end. The traced user can write to the outlet, and could keep it going for ever.
    deadline: Arc<OnceLock<Instant>>,
    /// Starts the thread, which receives until the copy is over.
    start: Option<std::sync::mpsc::Sender<File>>,
    thread: JoinHandle<io::Result<()>>,
}

impl Relayed {
    /// Connects to the rocspans that trace the process or its descendants. `None` if there is none.
    pub fn prepare(pid: u32) -> Result<Option<Self>, Error> {
        let root = Process::find(pid).ok_or(Error { pid, why: Refusal::NoSuchProcess })?;
        let (settled, copies, notes) = Default::default();
        let mut this = Self { root, settled, copies, processes: 0, notes };
        let refusal = this.scan_tree().into_iter().flatten().next();
        match refusal {
            Some(refusal) if this.copies.is_empty() => Err(refusal),
            _ => Ok((!this.copies.is_empty()).then_some(this)),
        }
    }

    /// The name of the tree's first process.
    pub fn name(&self) -> Option<String> {
        self.root.status_field("Name")
    }

    /// How many processes are attached.
    pub fn processes(&self) -> usize {
        self.processes
    }

    /// Takes in the tree's new processes, and starts each new copy in a file from `new_file`. Says
    /// whether there can be more to copy.
    pub fn follow(
        &mut self,
        kinds: Capture,
        mut new_file: impl FnMut() -> io::Result<File>,
    ) -> io::Result<bool> {
        let is_alive = self.scan_tree().is_some();
        let mut called = Vec::new();
        for copy in self.copies.values_mut() {
            if let Some(start) = copy.start.take() {
                let file = new_file()?;
                copy.outlet.mailbox().call("", kinds);
                _ = start.send(file);
                called.push(&*copy);
            }
        }
        let is_waiting = |it: &Copy| it.outlet.mailbox().is(State::Called);
        let is_over = || called.iter().all(|it| !is_waiting(it) || it.thread.is_finished());
        wait_for(RESPONSE_TIMEOUT, || is_over().then_some(()));
        for copy in called {
            let asked = kinds.without(Capture::EARLY_KERNELS | Capture::WHOLE_GRAPHS);
            let offered = copy.outlet.offered();
            let problem = if is_waiting(copy) {
                "does not answer"
            } else if asked.without(offered) != Capture::NOTHING {
                "records fewer kinds than were asked for, and the trace has only those"
            } else if offered.without(kinds).any(Capture::WHOLE_GRAPHS) {
                "times only whole graphs"
            } else {
                continue;
            };
            let pid = copy.process.pid;
            self.notes.push(format!("the rocspan that traces process {pid} {problem}"));
        }
        let mut copies = self.copies.values();
        if copies.clone().all(|copy| copy.thread.is_finished())
            && let Some(Copy { process, .. }) = copies.find(|copy| copy.process.is_alive())
        {
            self.notes.push(format!("the rocspan that traced process {} has stopped", process.pid));
            return Ok(false);
        }
        Ok(is_alive)
    }

    /// What the user should know, and has not been told by an earlier call.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    /// Waits for the work in flight, and until the files are whole.
    pub fn end(self) -> io::Result<()> {
        for copy in self.copies.values() {
            copy.deadline.get_or_init(|| Instant::now() + DRAIN_TIMEOUT + RESPONSE_TIMEOUT);
            let mailbox = copy.outlet.mailbox();
            _ = mailbox.advance(State::Called, State::Drained)
                || mailbox.advance(State::Awake, State::Dismissed);
        }
        self.copies.into_values().try_for_each(|Copy { start, thread, .. }| {
            drop(start);
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The processes that were refused, or `None` if the tree has no process.
    fn scan_tree(&mut self) -> Option<Vec<Error>> {
        let tree = Process::trees(self.settled.iter().copied().chain([self.root]));
        let mut refusals = Vec::new();
        for &process in &tree {
            if self.settled.contains(&process) {
                continue;
            }
            let (pid, maps) = (process.pid, process.maps().unwrap_or_default());
            let mapped: Vec<_> = maps.iter().filter_map(Mapping::shared_memory).collect();
            let place = (has_probe(&maps) && !mapped.is_empty()).then(|| find_outlet(pid, &mapped));
            match place.flatten().map(|place| self.add(process, place)) {
                Some(Ok(())) => {}
                Some(Err(why)) => {
                    let refusal = Error { pid, why };
                    self.notes.push(refusal.to_string());
                    refusals.push(refusal);
                }
                None if has_rocm(&maps) && !has_probe(&maps) => self.notes.push(format!(
                    "process {pid} is left out, since no rocspan traces it; attach to it by itself"
                )),
                None => continue,
            }
            self.settled.insert(process);
        }
        (!tree.is_empty()).then_some(refusals)
    }

    fn add(&mut self, process: Process, place: Place) -> Result<(), Refusal> {
        let copy = match self.copies.remove(&place) {
            Some(copy) => copy,
            None => in_namespace_of(process.pid, || Copy::claim(process, place.1))
                .ok_or(Refusal::NoSuchProcess)??,
        };
        copy.outlet.want(Some(process.inner_pid()));
        self.copies.insert(place, copy);
        self.processes += 1;
        Ok(())
    }
}

impl Copy {
    /// The calling thread must be in the outlet's namespace, so that the new one is too.
    fn claim(process: Process, id: i32) -> Result<Self, Refusal> {
        let outlet = claim_in(|| Outlet::open(id), Outlet::mailbox)?;
        let outlet = Arc::new(outlet.ok_or(Refusal::NoSuchProcess)?);
        outlet.want(None);
        let ((start, started), source) = (std::sync::mpsc::channel(), outlet.clone());
        let deadline = Arc::new(OnceLock::new());
        let until = deadline.clone();
        let thread = thread::Builder::new()
            .name("rocspan-copy".into())
            .spawn(move || started.recv().map_or(Ok(()), |file| receive(&source, file, &until)))
            .map_err(|error| Refusal::System("cannot start a thread", error))?;
        Ok(Self { process, outlet, deadline, start: Some(start), thread })
    }
}

/// A copy that ends early is a file that was cut off, and says so itself when it is read.
fn receive(outlet: &Outlet, mut file: File, deadline: &OnceLock<Instant>) -> io::Result<()> {
    let mailbox = outlet.mailbox();
    while deadline.get().is_none_or(|deadline| Instant::now() < *deadline) {
        // Read first, so that the last piece is not missed.
        let is_over = mailbox.is(State::Drained) || mailbox.peer_attached() != Some(true);
        // Until the answer, a piece of an earlier copy may lie there.
        if mailbox.is(State::Called) && !is_over {
            mailbox.wait_while(State::Called, Some(POLL_INTERVAL));
        } else if let Some(piece) = outlet.receive(POLL_INTERVAL) {
            file.write_all(&piece)?;
        } else if is_over {
            break;
        }
    }
    Ok(())
}

/// The outlet of the session whose table is among the segments that a process has mapped.
fn find_outlet(pid: u32, mapped: &[i32]) -> Option<Place> {
    let id = in_namespace_of(pid, || {
        let all = ipc::shared_memory();
        let mut outlets = all.iter().filter(|it| it.bytes == outlet::BYTES);
        let found = outlets.find(|outlet| {
            // Anyone can make an outlet that names a session, but not as that session's maker.
            let mut tables = all.iter().filter(|it| {
                (it.maker, it.user) == (outlet.maker, outlet.user) && mapped.contains(&it.id)
            });
            let opened = tables.clone().next().and_then(|_| Outlet::open(outlet.id).ok()?);
            opened.is_some_and(|opened| tables.any(|table| table.id == opened.session()))
        });
        found.map(|outlet| outlet.id)
    });
    Some((ipc::namespace(pid)?, id??))
}

/// `None` if we may not enter the process's IPC namespace.
fn in_namespace_of<T: Send>(pid: u32, work: impl FnOnce() -> T + Send) -> Option<T> {
    let enter_and_work = || ipc::enter_namespace(pid).ok().map(|_| work());
    thread::scope(|scope| scope.spawn(enter_and_work).join()).ok()?
}
