//! The requests that wait to be sent: in memory, and in a live run also on disk.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::otlp::signal::Parcel;

const MEMORY_BYTES: u64 = 8 << 20;
const DISK_BYTES: u64 = 2 << 30;
/// The disk gets its room back a file at a time.
const FILE_BYTES: u64 = 64 << 20;

/// How far behind a delivery is.
#[derive(Clone, Debug, Default)]
pub struct Backlog(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    waiting: AtomicU64,
    failed: AtomicU64,
}

impl Backlog {
    /// The items that are queued or on their way.
    pub fn waiting(&self) -> u64 {
        self.0.waiting.load(Relaxed)
    }

    /// The items that will not arrive.
    pub fn failed(&self) -> u64 {
        self.0.failed.load(Relaxed)
    }
}

enum Entry {
    Memory(Parcel),
    Disk { file: Arc<File>, offset: u64, bytes: u64, items: u64 },
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    in_memory: u64,
    on_disk: u64,
    /// The file that is being filled, and its length. It has no name, and goes with its entries.
    filling: Option<(Arc<File>, u64)>,
    closed: bool,
    /// How many items will not arrive, by cause.
    failures: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Queue {
    pub backlog: Backlog,
    spills: bool,
    state: Mutex<State>,
    room: Condvar,
    news: Notify,
}

/// One of the two users of a queue. Once it is gone, the other does not wait for it.
pub struct End(Arc<Queue>);

impl Deref for End {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.close();
    }
}

impl Queue {
    /// When its memory is full, a queue that `spills` uses the disk; any other makes `push` wait.
    pub fn new(spills: bool) -> Self {
        Self { spills, ..Self::default() }
    }

    pub fn ends(self) -> [End; 2] {
        let shared = Arc::new(self);
        [End(shared.clone()), End(shared)]
    }

    pub fn push(&self, parcel: Parcel) {
        let items = parcel.items;
        self.backlog.0.waiting.fetch_add(items, Relaxed);
        let must_wait = |it: &mut State| it.in_memory >= MEMORY_BYTES && !self.spills && !it.closed;
        let state = self.room.wait_while(self.state(), must_wait);
        let stored = state.unwrap_or_else(PoisonError::into_inner).store(parcel);
        if let Err(error) = stored {
            self.fail(items, format!("cannot queue on disk: {error}"));
        }
        self.news.notify_one();
    }

    /// The oldest request, or `None` once the queue is closed and empty.
    pub async fn pop(&self) -> Option<Parcel> {
        loop {
            let (oldest, closed) = {
                let mut state = self.state();
                (state.take(), state.closed)
            };
            self.room.notify_one();
            match oldest {
                Some(Entry::Memory(parcel)) => return Some(parcel),
                Some(Entry::Disk { file, offset, bytes, items }) => {
                    let mut body = vec![0; bytes as usize];
                    match file.read_exact_at(&mut body, offset) {
                        Ok(()) => return Some(Parcel { body: body.into(), items }),
                        Err(error) => self.fail(items, format!("cannot read the queue: {error}")),
                    }
                }
                None if closed => return None,
                None => self.news.notified().await,
            }
        }
    }

    fn close(&self) {
        self.state().closed = true;
        self.news.notify_one();
        self.room.notify_all();
    }

    /// Counts items that have arrived.
    pub fn settle(&self, items: u64) {
        self.backlog.0.waiting.fetch_sub(items, Relaxed);
    }

    /// Counts items that will not arrive.
    pub fn fail(&self, items: u64, mut cause: String) {
        const MAX_CAUSES: usize = 4; // a receiver may word each refusal differently
        self.settle(items);
        self.backlog.0.failed.fetch_add(items, Relaxed);
        let failures = &mut self.state().failures;
        if failures.len() >= MAX_CAUSES && !failures.contains_key(&cause) {
            cause = "other causes".into();
        }
        *failures.entry(cause).or_default() += items;
    }

    pub fn failures(&self) -> BTreeMap<String, u64> {
        self.state().failures.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn store(&mut self, parcel: Parcel) -> io::Result<()> {
        let bytes = parcel.body.len() as u64;
        if self.in_memory < MEMORY_BYTES {
            self.in_memory += bytes;
            self.entries.push_back(Entry::Memory(parcel));
            return Ok(());
        }
        if self.on_disk + bytes > DISK_BYTES {
            return Err(io::Error::other(format!("{} GiB wait there already", DISK_BYTES >> 30)));
        }
        let (file, offset) = match self.filling.clone() {
            Some((file, length)) if length < FILE_BYTES => (file, length),
            _ => (Arc::new(tempfile::tempfile()?), 0),
        };
        file.write_all_at(&parcel.body, offset)?;
        self.on_disk += bytes;
        self.filling = Some((file.clone(), offset + bytes));
        self.entries.push_back(Entry::Disk { file, offset, bytes, items: parcel.items });
        Ok(())
    }

    fn take(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        match &entry {
            Entry::Memory(parcel) => self.in_memory -= parcel.body.len() as u64,
            Entry::Disk { bytes, .. } => self.on_disk -= bytes,
        }
        self.filling.take_if(|_| self.on_disk == 0);
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use futures_executor::block_on;

    use super::*;

    fn megabyte(of: u8) -> Parcel {
        Parcel { body: vec![of; 1 << 20].into(), items: of.into() }
    }

    #[test]
    fn what_spills_comes_back_whole_and_in_order() {
        let queue = Queue::new(true);
        (0..80).for_each(|n| queue.push(megabyte(n)));
        assert_eq!(queue.state().in_memory, MEMORY_BYTES);
        assert_eq!(queue.backlog.waiting(), (0..80).sum::<u64>());
        queue.close();
        for n in 0..80 {
            let parcel = block_on(queue.pop()).unwrap();
            assert!(parcel.body == megabyte(n).body && parcel.items == u64::from(n));
        }
        assert!(block_on(queue.pop()).is_none() && queue.state().filling.is_none());
    }

    #[test]
    fn what_fits_nowhere_is_counted() {
        let queue = Queue::new(true);
        queue.state().in_memory = MEMORY_BYTES;
        queue.state().on_disk = DISK_BYTES;
        queue.push(megabyte(7));
        assert_eq!((queue.backlog.waiting(), queue.backlog.failed()), (0, 7));
    }
}
