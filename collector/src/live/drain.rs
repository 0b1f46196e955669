//! The thread that empties the rings. It only copies bytes, so it keeps up when the sink does not.

mod guest;
mod pace;
mod shedding;

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use pace::Pace;
use rocspan_wire::escape::{Escape, Listener};
use rocspan_wire::segment::{Chunk, Reader, SLOTS};
use shedding::{Shed, Shedding};

use super::schedule::{Pauses, Schedule};
use super::{Settings, system};
use crate::record::Nanos;

const LONGEST_TICK: Duration = Duration::from_millis(125);
/// A sweep takes a backlog's worth at most, and so many empty the rings when the session ends.
const LAST_SWEEPS: usize = 4;
/// With more processes than this, those that hold no ring are taken to have ended.
const MAX_PROCESSES: usize = 2 * SLOTS;

/// How long the end of a guest's session waits for its backlog.
const LAST_DECODING: Duration = Duration::from_secs(10);

const OVERWRITTEN: &str = "the process has overwritten its rings, so its tracing was ended";
const NOT_EMPTIED: &str = "the rings held too much to be emptied when the tracing ended";

/// A process's ID, and the time of its first record.
pub type ProcessId = (u32, Nanos);

pub fn process_of(chunk: &Chunk) -> ProcessId {
    (chunk.owner.pid, chunk.owner.process_start)
}

/// When the decoding of a session is to be given up. It is set as the session ends.
#[derive(Clone, Default)]
pub struct Deadline(Option<Arc<OnceLock<Instant>>>);

impl Deadline {
    pub fn has_passed(&self) -> bool {
        self.0.as_ref().and_then(|it| it.get()).is_some_and(|it| *it <= Instant::now())
    }
}

/// One sweep over the rings.
#[derive(Default)]
pub struct Batch {
    pub time: Nanos,
    pub deadline: Deadline,
    pub chunks: Vec<Chunk>,
    /// The calls of a process that were dropped, since the backlog was nearly full.
    pub shed: Vec<(ProcessId, Shed)>,
    /// Why records of any process may be missing from here on.
    pub gap: Option<&'static str>,
    /// Records of threads that found no ring.
    pub dropped_no_ring: u64,
    pub pauses: Pauses,
    /// The processes that have turned out not to be traced.
    pub escapes: Vec<Escape>,
    /// The processes that have ended, and whose last records are in this batch or an earlier one.
    pub ended: Vec<ProcessId>,
}

impl Batch {
    fn bytes(&self) -> usize {
        let each = self.chunks.iter().map(|chunk| size_of::<Chunk>() + chunk.bytes.len());
        size_of::<Self>() + each.sum::<usize>()
    }

    fn has_news(&self) -> bool {
        let Self { chunks, dropped_no_ring, pauses, escapes, ended, gap, .. } = self;
        chunks.len() + pauses.over.len() + escapes.len() + ended.len() > 0
            || *dropped_no_ring > 0
            || gap.is_some()
    }
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    deadline: Deadline,
    backlog: AtomicUsize,
    escapes: Mutex<Vec<Escape>>,
}

impl Shared {
    fn escapes(&self) -> MutexGuard<'_, Vec<Escape>> {
        self.escapes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The thread. Dropping this stops it after one more sweep.
pub struct Drain {
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
}

impl Drain {
    pub fn start(
        reader: Reader,
        schedule: Schedule,
        settings: &Settings,
    ) -> io::Result<(Self, Batches)> {
        let deadline = Deadline(settings.guest.map(|_| Arc::default()));
        let shared = Arc::new(Shared { deadline, ..Shared::default() });
        let (sender, receiver) = mpsc::channel();
        // Without sockets, as under some seccomp filters, the rest still works.
        // A guest could report on any process through one.
        let listen = || Listener::bind(reader.segment().address()).ok();
        let listener = settings.guest.is_none().then(listen).flatten();
        let mut sweeper = Sweeper {
            guest: settings.guest.map(|pid| (pid, rocspan_wire::now())),
            backlog_bytes: settings.bounds().backlog_bytes,
            pace: Pace::new(reader.ring_bytes(), settings.guest.is_some()),
            tick: (settings.flush_interval / 8).min(LONGEST_TICK).as_nanos() as Nanos,
            reader,
            listener,
            schedule,
            threads: BTreeMap::new(),
            shared: shared.clone(),
        };
        let thread = thread::Builder::new().name("rocspan-drain".into());
        let thread = thread.spawn(move || sweeper.run(&sender))?;
        Ok((Self { shared: shared.clone(), thread }, Batches { receiver, shared }))
    }

    /// Puts it into the next batch.
    pub fn report(&self, escape: Escape) {
        self.shared.escapes().push(escape);
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.shared.deadline.0.iter().for_each(|it| _ = it.set(Instant::now() + LAST_DECODING));
        self.shared.stop.store(true, Release);
        self.thread.thread().unpark();
    }
}

/// The batches in their order. An empty one follows the last that has news, and then comes now and
/// then to mark the passing of time.
pub struct Batches {
    receiver: mpsc::Receiver<Batch>,
    shared: Arc<Shared>,
}

impl Iterator for Batches {
    type Item = Batch;

    fn next(&mut self) -> Option<Batch> {
        let batch = self.receiver.recv().ok()?;
        self.shared.backlog.fetch_sub(batch.bytes(), Relaxed);
        Some(batch)
    }
}

struct Sweeper {
    /// The session's one process, if that is not trusted.
    guest: Option<ProcessId>,
    backlog_bytes: usize,
    pace: Pace,
    /// The time between empty batches.
    tick: Nanos,
    reader: Reader,
    listener: Option<Listener>,
    schedule: Schedule,
    /// The threads that hold rings, for each process that has not ended.
    threads: BTreeMap<ProcessId, HashSet<u32>>,
    shared: Arc<Shared>,
}

impl Sweeper {
    fn run(&mut self, batches: &mpsc::Sender<Batch>) {
        let (mut had_news, mut sent) = (false, 0);
        while !self.shared.stop.load(Acquire) {
            let backlog = self.shared.backlog.load(Relaxed);
            if backlog < self.backlog_bytes {
                let batch = self.sweep(Shedding::at(backlog, self.backlog_bytes));
                let follows_news = std::mem::replace(&mut had_news, batch.has_news());
                if had_news || follows_news || batch.time - sent >= self.tick {
                    sent = batch.time;
                    if !self.send(batch, batches) {
                        return;
                    }
                }
            }
            let switch = self.schedule.follow(self.reader.segment());
            thread::park_timeout(self.pace.interval.min(switch));
        }
        for left in (0..LAST_SWEEPS).rev() {
            let mut batch = self.sweep(None);
            batch.gap = batch.gap.or((left == 0 && self.reader.is_behind()).then_some(NOT_EMPTIED));
            if !self.send(batch, batches) || !self.reader.is_behind() {
                return;
            }
        }
    }

    /// Says whether more may follow.
    fn send(&self, batch: Batch, batches: &mpsc::Sender<Batch>) -> bool {
        self.shared.backlog.fetch_add(batch.bytes(), Relaxed);
        let goes_on = batch.gap.is_none();
        batches.send(batch).is_ok() && goes_on
    }

    fn sweep(&mut self, shedding: Option<Shedding>) -> Batch {
        // Checked before the sweep, so that the sweep finds all that an ended process wrote.
        let are_too_many = self.threads.len() > MAX_PROCESSES;
        let is_gone = |(id, threads): (&ProcessId, &HashSet<u32>)| {
            (threads.is_empty() && (are_too_many || !system::exists(id.0))).then_some(*id)
        };
        let mut ended: Vec<_> = self.threads.iter().filter_map(is_gone).collect();
        let slots = self.reader.slots_used();
        let mut chunks = self.reader.sweep_within(self.backlog_bytes);
        let bytes = chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        self.pace.follow(bytes, self.reader.slots_used() > slots);
        let mut gap = None;
        match self.guest {
            Some(id) => gap = (!guest::admit(&mut chunks, id)).then_some(OVERWRITTEN),
            None => self.note_threads(&chunks),
        }
        let is_whole = are_too_many || !self.reader.is_behind();
        ended.retain(|id| {
            is_whole && self.threads[id].is_empty() && self.threads.remove(id).is_some()
        });
        let shed = chunks
            .iter_mut()
            .map_while(|chunk| Some((process_of(chunk), shedding?.apply(&mut chunk.bytes))))
            .collect();
        let pauses = self.schedule.take_pauses();
        let mut escapes = std::mem::take(&mut *self.shared.escapes());
        escapes.extend(self.listener.iter().flat_map(Listener::take));
        Batch {
            time: rocspan_wire::now(),
            deadline: self.shared.deadline.clone(),
            pauses,
            escapes,
            chunks,
            shed,
            gap,
            dropped_no_ring: self.reader.take_dropped_no_ring(),
            ended,
        }
    }

    fn note_threads(&mut self, chunks: &[Chunk]) {
        for chunk in chunks {
            let threads = self.threads.entry(process_of(chunk)).or_default();
            if chunk.last {
                threads.remove(&chunk.owner.thread);
            } else {
                threads.insert(chunk.owner.thread);
            }
        }
    }
}
