//! The requests that wait to be sent: in memory, and in a live run also on disk.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::unsent::Unsent;
use crate::otlp::failures::Failures;
use crate::otlp::signal::{EncodedRequest, Encoding, Signal};

const MAX_MEMORY_BYTES: u64 = 8 << 20;
const MAX_DISK_BYTES: u64 = 2 << 30;
/// The queue on disk is split into files, so that space is freed while it drains.
const MAX_FILE_BYTES: u64 = 64 << 20;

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
    Memory(EncodedRequest),
    Disk { file: Arc<File>, offset: u64, bytes: u64, items: u64, encoding: Encoding },
}

impl Entry {
    fn read(&self) -> io::Result<EncodedRequest> {
        match self {
            Self::Memory(request) => Ok(request.clone()),
            Self::Disk { file, offset, bytes, items, encoding } => {
                let mut body = vec![0; *bytes as usize];
                file.read_exact_at(&mut body, *offset)?;
                Ok(EncodedRequest { body: body.into(), items: *items, encoding: *encoding })
            }
        }
    }

    fn items(&self) -> u64 {
        let (Self::Memory(EncodedRequest { items, .. }) | Self::Disk { items, .. }) = self;
        *items
    }
}

/// A copy of the queue that outlives the process. It is removed whenever all has been sent.
struct Backup {
    file: Unsent,
    keep: fn(&mut Unsent, &EncodedRequest),
}

#[derive(Default)]
struct State {
    entries: VecDeque<Entry>,
    in_memory: u64,
    on_disk: u64,
    /// The file that is being filled, and its length. It is unlinked, so it is freed with its
    /// last entry.
    filling: Option<(Arc<File>, u64)>,
    backup: Option<Backup>,
    closed: bool,
    failures: Failures,
}

#[derive(Default)]
pub struct Queue {
    pub backlog: Backlog,
    spills: bool,
    state: Mutex<State>,
    /// Wakes `push`.
    has_room: Condvar,
    /// Wakes `pop`.
    has_request: Notify,
}

/// The producer's or the consumer's handle. Dropping either closes the queue, so that the other
/// does not wait for ever.
pub struct QueueHandle(Arc<Queue>);

impl QueueHandle {
    /// A reference that does not close the queue when it is dropped.
    pub fn shared(&self) -> Arc<Queue> {
        self.0.clone()
    }
}

impl Deref for QueueHandle {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}

impl Drop for QueueHandle {
    fn drop(&mut self) {
        self.close();
    }
}

impl Queue {
    /// When its memory is full, a queue that `spills` uses the disk; any other makes `push` wait.
    pub fn new(spills: bool) -> Self {
        Self { spills, ..Self::default() }
    }

    pub fn handles(self) -> [QueueHandle; 2] {
        let shared = Arc::new(self);
        [QueueHandle(shared.clone()), QueueHandle(shared)]
    }

    pub fn push(&self, request: EncodedRequest) {
        let items = request.items;
        self.backlog.0.waiting.fetch_add(items, Relaxed);
        let must_wait =
            |it: &mut State| it.in_memory >= MAX_MEMORY_BYTES && !self.spills && !it.closed;
        let state = self.has_room.wait_while(self.state(), must_wait);
        let stored = state.unwrap_or_else(PoisonError::into_inner).store(request);
        if let Err(error) = stored {
            self.fail(items, format!("cannot queue on disk: {error}"));
        }
        self.has_request.notify_one();
    }

    /// The oldest request, or `None` once the queue is closed and empty.
    pub async fn pop(&self) -> Option<EncodedRequest> {
        loop {
            let (oldest, closed) = {
                let mut state = self.state();
                (state.take(), state.closed)
            };
            self.has_room.notify_one();
            match oldest {
                Some(entry) => match entry.read() {
                    Ok(request) => return Some(request),
                    Err(error) => {
                        self.fail(entry.items(), format!("cannot read the queue: {error}"))
                    }
                },
                None if closed => return None,
                None => self.has_request.notified().await,
            }
        }
    }

    /// The size of the requests that wait.
    pub fn bytes(&self) -> u64 {
        let state = self.state();
        state.in_memory + state.on_disk
    }

    /// Copies `taken` and what waits to a file for `rocspan send`, and all that comes later too.
    pub fn back_up<S: Signal>(&self, taken: impl Iterator<Item = EncodedRequest>) {
        let (mut state, mut file) = (self.state(), Unsent::default());
        let queued = state.entries.iter().filter_map(|entry| entry.read().ok());
        taken.chain(queued).for_each(|it| file.keep::<S>(&it));
        state.backup = Some(Backup { file, keep: Unsent::keep::<S> });
    }

    /// For when nothing that was taken is on its way. The backup goes on with the next request.
    pub fn empty_backup_if_idle(&self) {
        let mut state = self.state();
        if state.entries.is_empty() {
            state.backup.iter_mut().for_each(|backup| backup.file.discard());
        }
    }

    /// For when all has arrived, or is kept elsewhere.
    pub fn discard_backup(&self) {
        self.state().backup.take().into_iter().for_each(|mut backup| backup.file.discard());
    }

    fn close(&self) {
        self.state().closed = true;
        self.has_request.notify_one();
        self.has_room.notify_all();
    }

    /// Takes items off the count of those that wait.
    pub fn settle(&self, items: u64) {
        self.backlog.0.waiting.fetch_sub(items, Relaxed);
    }

    /// Counts items that will not arrive.
    pub fn fail(&self, items: u64, cause: String) {
        self.settle(items);
        self.backlog.0.failed.fetch_add(items, Relaxed);
        self.state().failures.add(items, cause);
    }

    pub fn failures(&self) -> Failures {
        self.state().failures.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn store(&mut self, request: EncodedRequest) -> io::Result<()> {
        self.backup.iter_mut().for_each(|Backup { file, keep }| keep(file, &request));
        let bytes = request.body.len() as u64;
        if self.in_memory < MAX_MEMORY_BYTES {
            self.in_memory += bytes;
            self.entries.push_back(Entry::Memory(request));
            return Ok(());
        }
        if self.on_disk + bytes > MAX_DISK_BYTES {
            return Err(io::Error::other(format!(
                "{} GiB wait there already",
                MAX_DISK_BYTES >> 30
            )));
        }
        let (file, offset) = match self.filling.clone() {
            Some((file, length)) if length < MAX_FILE_BYTES => (file, length),
            _ => (Arc::new(tempfile::tempfile()?), 0),
        };
        file.write_all_at(&request.body, offset)?;
        self.on_disk += bytes;
        self.filling = Some((file.clone(), offset + bytes));
        let EncodedRequest { items, encoding, .. } = request;
        self.entries.push_back(Entry::Disk { file, offset, bytes, items, encoding });
        Ok(())
    }

    fn take(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        match &entry {
            Entry::Memory(request) => self.in_memory -= request.body.len() as u64,
            Entry::Disk { bytes, .. } => self.on_disk -= bytes,
        }
        if self.on_disk == 0 {
            self.filling = None;
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use futures_executor::block_on;

    use super::*;

    fn megabyte(of: u8) -> EncodedRequest {
        let body = vec![of; 1 << 20].into();
        EncodedRequest { body, items: of.into(), encoding: Encoding::Protobuf }
    }

    #[test]
    fn what_spills_comes_back_whole_and_in_order() {
        let queue = Queue::new(true);
        (0..80).for_each(|n| queue.push(megabyte(n)));
        assert_eq!(queue.state().in_memory, MAX_MEMORY_BYTES);
        assert_eq!(queue.backlog.waiting(), (0..80).sum::<u64>());
        queue.close();
        for n in 0..80 {
            let request = block_on(queue.pop()).unwrap();
            assert!(request.body == megabyte(n).body && request.items == u64::from(n));
        }
        assert!(block_on(queue.pop()).is_none() && queue.state().filling.is_none());
    }

    #[test]
    fn what_fits_nowhere_is_counted() {
        let queue = Queue::new(true);
        queue.state().in_memory = MAX_MEMORY_BYTES;
        queue.state().on_disk = MAX_DISK_BYTES;
        queue.push(megabyte(7));
        assert_eq!((queue.backlog.waiting(), queue.backlog.failed()), (0, 7));
    }
}
