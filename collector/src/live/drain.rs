//! The thread that empties the rings. It only copies bytes, so it keeps up when the sink does not.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use foldhash::HashSet;
use rocspan_wire::escape::{Escape, Listener};
use rocspan_wire::segment::{Chunk, Reader};

use super::schedule::{Pauses, Schedule};
use super::system;
use crate::record::Nanos;

/// With this many bytes waiting for the sink, sweeping stops. The rings then fill up, and the probe
/// drops records and counts them.
const MAX_BACKLOG: usize = 1 << 30;
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
const IDLE_INTERVAL: Duration = Duration::from_millis(4);

/// A process's ID, and the time of its first record.
pub type ProcessId = (u32, Nanos);

pub fn process_of(chunk: &Chunk) -> ProcessId {
    (chunk.owner.pid, chunk.owner.process_start)
}

/// One sweep over the rings.
#[derive(Default)]
pub struct Batch {
    pub time: Nanos,
    pub chunks: Vec<Chunk>,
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
        size_of::<Self>() + self.chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>()
    }
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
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
    pub fn start(reader: Reader, schedule: Schedule) -> io::Result<(Self, Batches)> {
        let (shared, (sender, receiver)) = (Arc::<Shared>::default(), mpsc::channel());
        // Without sockets, as under some seccomp filters, the rest still works.
        let listener = Listener::bind(reader.segment().address()).ok();
        let mut sweeper = Sweeper {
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
        self.shared.stop.store(true, Release);
        self.thread.thread().unpark();
    }
}

/// The batches in their order. Empty ones come too, so they also mark the passing of time.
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
    reader: Reader,
    listener: Option<Listener>,
    schedule: Schedule,
    /// The threads that hold rings, for each process that has not ended.
    threads: BTreeMap<ProcessId, HashSet<u32>>,
    shared: Arc<Shared>,
}

impl Sweeper {
    fn run(&mut self, batches: &mpsc::Sender<Batch>) {
        loop {
            let last = self.shared.stop.load(Acquire);
            let mut interval = IDLE_INTERVAL;
            if last || self.shared.backlog.load(Relaxed) < MAX_BACKLOG {
                let batch = self.sweep();
                interval = if batch.chunks.is_empty() { IDLE_INTERVAL } else { BUSY_INTERVAL };
                self.shared.backlog.fetch_add(batch.bytes(), Relaxed);
                if batches.send(batch).is_err() || last {
                    return;
                }
            }
            thread::park_timeout(interval.min(self.schedule.follow(self.reader.segment())));
        }
    }

    fn sweep(&mut self) -> Batch {
        // Checked before the sweep, so that the sweep finds all that an ended process wrote.
        let is_gone = |(id, threads): (&ProcessId, &HashSet<u32>)| {
            (threads.is_empty() && !system::exists(id.0)).then_some(*id)
        };
        let mut ended: Vec<_> = self.threads.iter().filter_map(is_gone).collect();
        let chunks = self.reader.sweep();
        for chunk in &chunks {
            let threads = self.threads.entry(process_of(chunk)).or_default();
            if chunk.last {
                threads.remove(&chunk.owner.thread);
            } else {
                threads.insert(chunk.owner.thread);
            }
        }
        ended.retain(|id| self.threads[id].is_empty() && self.threads.remove(id).is_some());
        let pauses = self.schedule.take_pauses();
        let mut escapes = std::mem::take(&mut *self.shared.escapes());
        escapes.extend(self.listener.iter().flat_map(Listener::take));
        Batch {
            time: rocspan_wire::now(),
            pauses,
            escapes,
            chunks,
            dropped_no_ring: self.reader.take_dropped_no_ring(),
            ended,
        }
    }
}
