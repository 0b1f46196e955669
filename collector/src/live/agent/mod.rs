//! Follows every process of a node that has the dormant probe, and feeds one sink with them all.
//!
//! Each process gets a session of its own, in its own IPC namespace and open to its own user. So
//! what a process writes can change only its own trace, and can fill only its own backlog.

mod discovery;
mod door;
mod follower;
mod injection;
mod origin;
mod shared_sink;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use discovery::Discovery;
use door::Door;

use super::{Error, Outcome, Settings, TRIM_INTERVAL, probe, system};
use crate::record::RecordCounts;
use crate::sink::{Sink, SinkError};

/// How an agent finds processes.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where it keeps the probe and its socket. With `None`, beside the user's other probes.
    pub probe_folder: Option<PathBuf>,
    /// It loads the probe into the processes that use ROCm and lack it.
    pub ptrace: bool,
    /// Takes each line of its log, on any thread.
    pub say: fn(String),
}

/// What the agent's threads share.
struct Shared<S> {
    settings: Settings,
    say: fn(String),
    is_stopping: AtomicBool,
    /// `None` once the agent has stopped.
    sink: Mutex<Option<S>>,
    /// Of the processes that have ended.
    account: Mutex<RecordCounts>,
}

/// The agent of a node.
pub struct NodeAgent<S> {
    shared: Arc<Shared<S>>,
    probe: PathBuf,
    threads: Vec<JoinHandle<()>>,
    flushed: Instant,
    trimmed: Instant,
}

impl<S: Sink + 'static> NodeAgent<S> {
    /// Stores the probe, makes the sink, and starts to follow processes. Each one's session has
    /// these `settings`.
    pub fn start<E: From<Error>>(
        settings: Settings,
        options: &Options,
        sink: impl FnOnce() -> Result<S, E>,
    ) -> Result<Self, E> {
        let usual = || Ok::<_, Error>(probe::path()?.with_file_name(""));
        let door = Door::open(&options.probe_folder.clone().map_or_else(usual, Ok)?)?;
        let probe = door.probe.clone();
        let shared = Arc::new(Shared {
            settings,
            say: options.say,
            is_stopping: false.into(),
            sink: Mutex::new(Some(sink()?)),
            account: Mutex::default(),
        });
        let named = |name: &str| thread::Builder::new().name(name.into());
        let discovery = Discovery::new(shared.clone());
        let mut threads = vec![named("rocspan-find").spawn(move || discovery.run(&door))];
        if options.ptrace {
            let shared = shared.clone();
            threads.push(named("rocspan-ptrace").spawn(move || injection::run(&shared)));
        }
        let threads = threads.into_iter().collect::<Result<_, _>>().map_err(Error::Thread)?;
        Ok(Self { shared, probe, threads, flushed: Instant::now(), trimmed: Instant::now() })
    }

    /// The probe's file, for `LD_PRELOAD`. A process that loads it waits for the agent's call.
    pub fn probe(&self) -> &Path {
        &self.probe
    }

    /// Flushes the sink if that is due. Call it often.
    pub fn tend(&mut self) -> Result<(), SinkError> {
        if self.threads.iter().any(JoinHandle::is_finished) {
            return Err("the search for processes has stopped".into());
        }
        if self.trimmed.elapsed() >= TRIM_INTERVAL {
            self.trimmed = Instant::now();
            system::return_free_memory();
        }
        if self.flushed.elapsed() >= self.shared.settings.flush_interval {
            self.flushed = Instant::now();
            lock(&self.shared.sink).iter_mut().try_for_each(Sink::flush)?;
        }
        Ok(())
    }

    /// Puts the probes back to sleep, and gives the sink all that they have recorded. The sink is
    /// still to be finished.
    pub fn stop(self) -> (S, Outcome) {
        self.shared.is_stopping.store(true, Relaxed);
        rocspan_wire::knock::knock(&self.probe);
        for thread in self.threads {
            thread.thread().unpark();
            _ = thread.join();
        }
        let mut sink = lock(&self.shared.sink).take().expect("only this takes the sink");
        let account = std::mem::take(&mut *lock(&self.shared.account));
        let failure = sink.flush().err();
        (sink, Outcome { account, failure, ..Outcome::default() })
    }
}

impl<S> Shared<S> {
    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }
}

/// A panic ends the session of one process, and the others go on.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
