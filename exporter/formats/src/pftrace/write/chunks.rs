//! Compresses packets a chunk at a time, on a thread of its own.
//!
//! Perfetto opens a file of chunks up to the last whole one. A file that is gzipped whole does not
//! open at all once it is cut off.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::Message;
use rocspan_protos::{Trace, TracePacket};

use crate::import::pieces::PieceEnd;
use crate::output_file::OutputFile;
use crate::pftrace::index::Index;
use crate::pftrace::schema::signature::{Bracket, export_mark, signature_of};

/// Perfetto wants a compressed packet to stay under 512 KB.
const CHUNK_BYTES: usize = 400 << 10;
/// zlib's level. The next takes 70% longer, for 6% fewer bytes.
const LEVEL: u32 = 2;

enum Job {
    /// Packets, and the number of records that the file holds once they are in it.
    Chunk(Vec<u8>, u64),
    /// Notes where the next chunk starts.
    Mark,
    /// Asks for the file's size once all earlier chunks are written.
    Confirm(SyncSender<u64>),
}

/// The file, and the places that were marked in it.
type Written = (OutputFile, Vec<u64>);

pub struct Chunks {
    jobs: SyncSender<Job>,
    worker: Option<JoinHandle<io::Result<Written>>>,
    /// How many records with a time have been encoded. The sink counts them.
    pub records_encoded: u64,
    stored: Arc<AtomicU64>,
    /// The file is no larger: its size at the last flush, plus the uncompressed chunks since.
    pub size_bound: u64,
    /// The bytes of the packets that were taken since the last mark.
    pub since_mark: usize,
}

impl Chunks {
    pub fn new(mut file: OutputFile, generation: u32, version: u32) -> io::Result<Self> {
        file.write_all(&signature_of(version).encode_to_vec())?;
        if generation > 0 {
            file.write_all(&export_mark(generation).encode_to_vec())?;
        }
        file.write_all(&Bracket::Begin.packet().encode_to_vec())?;
        let (jobs, queue) = sync_channel(4);
        let worker = std::thread::Builder::new().name("compress".into());
        let stored = Arc::<AtomicU64>::default();
        let count = stored.clone();
        let worker = Some(worker.spawn(move || compress(queue, file, &count))?);
        Ok(Self { jobs, worker, records_encoded: 0, stored, size_bound: 0, since_mark: 0 })
    }

    /// How many of the encoded records would be left in the file if it were never finished.
    pub fn stored(&self) -> u64 {
        self.stored.load(Ordering::Relaxed)
    }

    /// Takes the packets if they make a chunk, and says whether it has.
    #[inline]
    pub fn offer(&mut self, packets: &mut Vec<u8>) -> io::Result<bool> {
        if packets.len() < CHUNK_BYTES {
            return Ok(false);
        }
        self.size_bound += packets.len() as u64;
        // A copy, so that the next packets go into memory that this core has in its cache.
        let chunk = packets.clone();
        packets.clear();
        self.send_chunk(chunk).map(|()| true)
    }

    pub fn mark(&mut self) -> io::Result<()> {
        self.since_mark = 0;
        self.send(Job::Mark)
    }

    /// Takes the packets, and waits until they are in the file.
    pub fn flush(&mut self, packets: &mut Vec<u8>) -> io::Result<()> {
        if !packets.is_empty() {
            self.send_chunk(std::mem::take(packets))?;
        }
        let (answer, answered) = sync_channel(1);
        self.send(Job::Confirm(answer))?;
        self.size_bound = answered.recv().map_err(|_| self.failure())?;
        Ok(())
    }

    /// Ends the file with the index that is made of its marks, and with the sign that it is whole.
    pub fn finish(
        self,
        piece: Option<PieceEnd>,
        index: impl FnOnce(&[u64]) -> Option<Index>,
    ) -> io::Result<OutputFile> {
        drop(self.jobs);
        let (mut file, marks) = join(self.worker)?;
        if let Some(index) = index(&marks) {
            file.write_all(&index.packet(file.size())?)?;
        }
        file.write_all(&Bracket::End(piece).packet().encode_to_vec())?;
        Ok(file)
    }

    fn send_chunk(&mut self, packets: Vec<u8>) -> io::Result<()> {
        self.since_mark += packets.len();
        self.send(Job::Chunk(packets, self.records_encoded))
    }

    fn send(&mut self, job: Job) -> io::Result<()> {
        self.jobs.send(job).map_err(|_| self.failure())
    }

    /// Why the worker has stopped.
    fn failure(&mut self) -> io::Error {
        join(self.worker.take()).err().unwrap_or_else(stopped)
    }
}

fn join(worker: Option<JoinHandle<io::Result<Written>>>) -> io::Result<Written> {
    worker.and_then(|worker| worker.join().ok()).ok_or_else(stopped)?
}

fn stopped() -> io::Error {
    io::Error::other("the Perfetto file's writer has stopped")
}

fn compress(jobs: Receiver<Job>, mut file: OutputFile, stored: &AtomicU64) -> io::Result<Written> {
    let mut marks = Vec::new();
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(LEVEL));
    for job in jobs {
        match job {
            Job::Chunk(packets, records) => {
                encoder.write_all(&packets)?;
                let compressed_packets = Some(encoder.reset(Vec::new())?);
                let packet = vec![TracePacket { compressed_packets, ..Default::default() }];
                file.write_all(&Trace { packet }.encode_to_vec())?;
                stored.store(if file.is_staged() { 0 } else { records }, Ordering::Relaxed);
            }
            Job::Mark => marks.push(file.size()),
            Job::Confirm(answer) => _ = answer.send(file.size()),
        }
    }
    Ok((file, marks))
}
