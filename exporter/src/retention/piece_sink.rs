//! The file of one piece of a rotated trace.

use rocspan_collector::record::{Event, Range, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use crate::perfetto::PerfettoSink;

/// Does not count as [`stored`](Sink::stored) the ranges that it repeats from earlier pieces.
pub struct PieceSink {
    pub file: PerfettoSink,
    written: u64,
    /// For each repeated range, how many records were written before it.
    repeats: Vec<u64>,
}

impl PieceSink {
    pub fn new(file: PerfettoSink) -> Self {
        Self { file, written: 0, repeats: Vec::new() }
    }
}

impl Sink for PieceSink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for Record { event, .. } in records.iter().filter(|it| it.event.interval().is_some()) {
            if matches!(event, Event::Range(range) if range.args.get(Range::FIRST_PIECE).is_some())
            {
                self.repeats.push(self.written);
            }
            self.written += 1;
        }
        self.file.write(records)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.file.flush()
    }

    fn stored(&self) -> Option<u64> {
        let stored = self.file.stored()?;
        Some(stored - self.repeats.partition_point(|before| *before < stored) as u64)
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Box::new(self.file).finish()
    }
}
