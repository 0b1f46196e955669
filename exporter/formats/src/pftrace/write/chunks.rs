//! Compresses packets a chunk at a time, on a thread of its own.
//!
//! Perfetto opens a file of chunks up to the last whole one. A file that is gzipped whole does not
//! open at all once it is cut off.

use std::io::{
    Write, {self},
};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::Message;
use rocspan_protos::{Trace, TracePacket};

use crate::output_file::OutputFile;

/// Perfetto wants a compressed packet to stay under 512 KB.
const CHUNK_BYTES: usize = 400 << 10;
/// The next level takes half as long again, for 3% fewer bytes.
const LEVEL: u32 = 3;

enum Job {
    /// With the number of records that the file holds once it has this.
    Chunk(Vec<u8>, u64),
    /// Is answered with the file's size when all before it are in the file.
    Confirm(SyncSender<u64>),
}

pub struct Chunks {
    jobs: SyncSender<Job>,
    worker: Option<JoinHandle<io::Result<OutputFile>>>,
    /// The records whose packets have been made, which the sink counts up.
    pub encoded: u64,
    stored: Arc<AtomicU64>,
    /// The file's size at the last flush, and the packets taken since as if they did not shrink.
    pub most_bytes: u64,
}

impl Chunks {
    pub fn new(mut file: OutputFile, generation: u32) -> io::Result<Self> {
        file.write_all(&rocspan_protos::signature().encode_to_vec())?;
        if generation > 0 {
            file.write_all(&rocspan_protos::export_mark(generation).encode_to_vec())?;
        }
        let (jobs, queue) = sync_channel(4);
        let worker = std::thread::Builder::new().name("compress".into());
        let stored = Arc::<AtomicU64>::default();
        let count = stored.clone();
        let worker = Some(worker.spawn(move || compress(queue, file, &count))?);
        Ok(Self { jobs, worker, encoded: 0, stored, most_bytes: 0 })
    }

    /// How many of the encoded records are in the file.
    pub fn stored(&self) -> u64 {
        self.stored.load(Ordering::Relaxed)
    }

    /// Takes the packets if they make a chunk.
    #[inline]
    pub fn offer(&mut self, packets: &mut Vec<u8>) -> io::Result<()> {
        if packets.len() < CHUNK_BYTES {
            return Ok(());
        }
        self.most_bytes += packets.len() as u64;
        // A copy, so that the next packets go into memory that this core has in its cache.
        let chunk = packets.clone();
        packets.clear();
        self.send(Job::Chunk(chunk, self.encoded))
    }

    /// Takes the packets, and waits until they are in the file.
    pub fn flush(&mut self, packets: &mut Vec<u8>) -> io::Result<()> {
        if !packets.is_empty() {
            self.send(Job::Chunk(std::mem::take(packets), self.encoded))?;
        }
        let (answer, answered) = sync_channel(1);
        self.send(Job::Confirm(answer))?;
        self.most_bytes = answered.recv().map_err(|_| self.failure())?;
        Ok(())
    }

    pub fn finish(self) -> io::Result<OutputFile> {
        drop(self.jobs);
        join(self.worker)
    }

    fn send(&mut self, job: Job) -> io::Result<()> {
        self.jobs.send(job).map_err(|_| self.failure())
    }

    /// Why the worker has stopped.
    fn failure(&mut self) -> io::Error {
        join(self.worker.take()).err().unwrap_or_else(stopped)
    }
}

fn join(worker: Option<JoinHandle<io::Result<OutputFile>>>) -> io::Result<OutputFile> {
    worker.and_then(|worker| worker.join().ok()).ok_or_else(stopped)?
}

fn stopped() -> io::Error {
    io::Error::other("the Perfetto file's writer has stopped")
}

fn compress(
    jobs: Receiver<Job>,
    mut file: OutputFile,
    stored: &AtomicU64,
) -> io::Result<OutputFile> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(LEVEL));
    for job in jobs {
        match job {
            Job::Chunk(packets, records) => {
                encoder.write_all(&packets)?;
                let compressed_packets = Some(encoder.reset(Vec::new())?);
                let packet = vec![TracePacket { compressed_packets, ..Default::default() }];
                file.write_all(&Trace { packet }.encode_to_vec())?;
                stored.store(records, Ordering::Relaxed);
            }
            Job::Confirm(answer) => _ = answer.send(file.size()),
        }
    }
    Ok(file)
}
