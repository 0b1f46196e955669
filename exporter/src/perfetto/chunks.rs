//! Compresses packets a chunk at a time, on a thread of its own.
//!
//! Perfetto opens a file of chunks up to the last whole one. A file that is gzipped whole does not
//! open at all once it is cut off.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::Message;
use rocspan_protos::{Trace, TracePacket};

use crate::output_file::OutputFile;

/// Perfetto wants a compressed packet to stay under 512 KB.
const CHUNK_BYTES: usize = 400 << 10;
const LEVEL: u32 = 4;

enum Job {
    Chunk(Vec<u8>),
    /// Is answered when all before it are in the file.
    Confirm(SyncSender<()>),
}

pub struct Chunks {
    jobs: SyncSender<Job>,
    worker: Option<JoinHandle<io::Result<OutputFile>>>,
}

impl Chunks {
    pub fn new(mut file: OutputFile) -> io::Result<Self> {
        file.write_all(&rocspan_protos::signature().encode_to_vec())?;
        let (jobs, queue) = sync_channel(4);
        let worker = std::thread::Builder::new().name("compress".into());
        Ok(Self { jobs, worker: Some(worker.spawn(|| compress(queue, file))?) })
    }

    /// Takes the packets if they make a chunk.
    #[inline]
    pub fn offer(&mut self, packets: &mut Vec<u8>) -> io::Result<()> {
        if packets.len() < CHUNK_BYTES {
            return Ok(());
        }
        let room = Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 8);
        self.send(Job::Chunk(std::mem::replace(packets, room)))
    }

    /// Takes the packets, and waits until they are in the file.
    pub fn flush(&mut self, packets: &mut Vec<u8>) -> io::Result<()> {
        if !packets.is_empty() {
            self.send(Job::Chunk(std::mem::take(packets)))?;
        }
        let (answer, answered) = sync_channel(1);
        self.send(Job::Confirm(answer))?;
        answered.recv().map_err(|_| self.failure())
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

fn compress(jobs: Receiver<Job>, mut file: OutputFile) -> io::Result<OutputFile> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(LEVEL));
    for job in jobs {
        match job {
            Job::Chunk(packets) => {
                encoder.write_all(&packets)?;
                let compressed_packets = Some(encoder.reset(Vec::new())?);
                let packet = vec![TracePacket { compressed_packets, ..Default::default() }];
                file.write_all(&Trace { packet }.encode_to_vec())?;
            }
            Job::Confirm(answer) => _ = answer.send(()),
        }
    }
    Ok(file)
}
