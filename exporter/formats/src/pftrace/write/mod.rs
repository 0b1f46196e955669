//! Lays records out on tracks, and writes them as the schema describes them.

mod chunks;
mod flows;
mod gpu;
mod host;
mod indexer;
mod info;
mod job;
mod lanes;
mod overview;
mod process;
mod samples;
mod simple;
mod thread_trace;
mod tracks;

use std::collections::BTreeMap;
use std::io;

use chunks::Chunks;
use process::{ProcessWriter, Shared};
use rocspan_collector::record::{Event, Process, ProcessKey, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::Dialect;
use crate::import::pieces::PieceEnd;
use crate::output_file::{OutputFile, Sealed};

/// Writes a Perfetto file, for ui.perfetto.dev and the trace processor. Records are written as they
/// come, and what has been flushed opens even if the process is killed afterwards.
///
/// ```
/// use rocspan_formats::output_file::OutputFile;
/// use rocspan_formats::pftrace::PerfettoSink;
/// use rocspan_formats::recording::Recording;
/// use rocspan_collector::sink::Sink;
///
/// let folder = tempfile::tempdir()?;
/// let file = OutputFile::staged(&folder.path().join("app.pftrace"))?;
/// let mut sink = Box::new(PerfettoSink::new(file)?);
/// Recording::open(&["../../examples/recording"])?.play(&mut *sink)?;
/// assert!(sink.finish()?.written[0].contains("app.pftrace"));
/// # Ok::<(), rocspan_collector::sink::SinkError>(())
/// ```
pub struct PerfettoSink {
    chunks: Chunks,
    shared: Shared,
    processes: BTreeMap<ProcessKey, ProcessWriter>,
}

impl PerfettoSink {
    /// Starts a trace in `file`.
    pub fn new(file: OutputFile) -> io::Result<Self> {
        Self::of_generation(file, 0)
    }

    /// Starts an export, marked as such. `generation` is one more than the
    /// [`generation`](crate::recording::Inputs::generation) of its inputs.
    pub fn of_generation(file: OutputFile, generation: u32) -> io::Result<Self> {
        Self::in_dialect(file, generation, Dialect::Rocspan)
    }

    /// Starts a trace that has the names of `dialect`. `generation` is 0 unless it is an export.
    pub fn in_dialect(file: OutputFile, generation: u32, dialect: Dialect) -> io::Result<Self> {
        let chunks = Chunks::new(file, generation, dialect.version())?;
        let mut shared = Shared::new(dialect);
        shared.index.is_export = generation > 0;
        Ok(Self { chunks, shared, processes: BTreeMap::new() })
    }

    /// Whether the file has reached nine tenths of this size. Its compressed size is known only
    /// after a flush, so this flushes whenever the limit may be near: a few dozen times a file.
    pub fn is_near(&mut self, bytes: u64) -> io::Result<bool> {
        const BYTES_PER_PROJECTION: u64 = 24;
        let held: usize = self
            .processes
            .values()
            .map(|writer| writer.projections.len() + writer.overview.held())
            .sum();
        let bytes = bytes.saturating_sub(held as u64 * BYTES_PER_PROJECTION);
        let packets = &mut self.shared.packets.bytes;
        if self.chunks.size_bound + (packets.len() as u64) < bytes {
            return Ok(false);
        }
        self.chunks.flush(packets)?;
        Ok(self.chunks.size_bound >= bytes - bytes / 10)
    }

    /// Completes the file as a piece of a rotated trace, and leaves it to the caller to
    /// [`commit`](Sealed::commit) it.
    pub fn seal(mut self, piece: PieceEnd) -> Result<Sealed, SinkError> {
        self.flush()?;
        Ok(self.chunks.finish(Some(piece), |_| None)?.seal()?)
    }

    /// For when all packets so far are in chunks.
    fn end_section_if_due(&mut self) -> io::Result<()> {
        let Shared { packets, index, .. } = &mut self.shared;
        if !index.is_due(self.chunks.since_mark, packets.interned_bytes()) {
            return Ok(());
        }
        index.end_section(packets.restart());
        self.chunks.mark()
    }

    fn write_record(&mut self, record: &Record) {
        let shared = &mut self.shared;
        let writer = self.processes.entry(record.process).or_insert_with(|| match &record.event {
            Event::Process(process) => ProcessWriter::new(process, shared),
            event => {
                let start = event.interval().unwrap_or_default().start;
                ProcessWriter::new(&Process { start, ..Process::default() }, shared)
            }
        });
        shared.index.note(writer.tracks.process, record);
        writer.write(record, shared);
        if let Event::ProcessEnd(_) = record.event {
            self.processes.remove(&record.process);
        }
    }
}

impl Sink for PerfettoSink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for record in records {
            self.write_record(record);
            self.chunks.records_encoded += u64::from(record.event.interval().is_some());
            // Only between records, so that a file which is cut off has no half of one.
            if self.chunks.offer(&mut self.shared.packets.bytes)? {
                self.end_section_if_due()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.processes.values_mut().for_each(|writer| writer.flush(&mut self.shared));
        self.chunks.flush(&mut self.shared.packets.bytes)?;
        Ok(self.end_section_if_due()?)
    }

    fn stored(&self) -> Option<u64> {
        Some(self.chunks.stored())
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.flush()?;
        // The ranges of a process that has not ended have no ends.
        let index = Some(self.shared.index).filter(|_| self.processes.is_empty());
        let file = self.chunks.finish(None, |marks| index?.finish(marks))?;
        let path = file.path().display().to_string();
        let size = indicatif::DecimalBytes(file.commit()?);
        Ok(Report { written: vec![format!("{path} ({size})")], ..Report::default() })
    }
}
