//! Cuts a trace into Perfetto files of one size.
//!
//! Work goes into the piece that has its launch, so that every flow has both its ends. A piece
//! that is full therefore stays open until its work has come.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::{io, slice};

use rocspan_collector::correlate::relink::Relinker;
use rocspan_collector::record::{Event, Nanos, Process, ProcessEnd, ProcessKey, Range, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::beside;
use super::context::{Metadata, OpenRanges};
use super::piece_sink::PieceSink;
use super::shelf::{Place, Shelf};
use crate::naming::Placing;
use crate::output_file::{OutputFile, set_aside};
use crate::perfetto::{Dialect, PerfettoSink, PieceEnd};

/// Beyond so many full pieces that wait for work, the oldest gives up.
const MAX_WAITING: usize = 64;
/// The room that is left in a piece for each launch whose work has not come.
const BYTES_PER_LAUNCH: u64 = 48;
/// A piece holds at least so many records, also if the names alone fill it.
const MIN_RECORDS: u64 = 64;

struct Piece {
    sink: PieceSink,
    relinker: Relinker,
    /// From 1.
    number: u32,
    place: Option<Place>,
    records: u64,
    /// It holds at least as many records as it repeats of earlier pieces. With more open ranges
    /// than fit, each piece would otherwise be a copy of those and little else.
    repeats: u64,
    /// When it was full.
    until: Nanos,
}

#[derive(Default)]
struct Running {
    metadata: Metadata,
    ranges: OpenRanges,
    /// The latest start of a call or range.
    now: Nanos,
}

/// Writes `train.pftrace`, then `train.0002.pftrace`, and so on. Each opens alone, and together
/// they read back as one recording.
pub struct Rotation {
    first: PathBuf,
    placing: Placing,
    generation: u32,
    dialect: Dialect,
    bytes: u64,
    /// Tells its pieces from another trace's. It comes from the first process.
    trace: Option<u64>,
    current: Piece,
    full: VecDeque<Piece>,
    closed: Shelf,
    keep: NonZeroU32,
    stored_in_closed: u64,
    processes: BTreeMap<ProcessKey, Running>,
}

impl Rotation {
    /// Starts with `file`, and keeps each piece within about so many `bytes`. For `generation`, see
    /// [`PerfettoSink::of_generation`].
    pub fn new(
        file: OutputFile,
        placing: Placing,
        generation: u32,
        bytes: u64,
    ) -> io::Result<Self> {
        Self::in_dialect(file, placing, generation, bytes, Dialect::Rocspan)
    }

    /// The same, with the names of `dialect` in each piece.
    pub fn in_dialect(
        file: OutputFile,
        placing: Placing,
        generation: u32,
        bytes: u64,
        dialect: Dialect,
    ) -> io::Result<Self> {
        let (first, current) = (file.path().into(), Piece::new(file, generation, dialect, 1)?);
        Ok(Self {
            first,
            placing,
            generation,
            dialect,
            bytes,
            trace: None,
            current,
            full: VecDeque::new(),
            closed: Shelf::default(),
            keep: NonZeroU32::MAX,
            stored_in_closed: 0,
            processes: BTreeMap::new(),
        })
    }

    /// Keeps only the newest so many pieces, the one that is being written included. It removes no
    /// file but those that it wrote, and that are still as it left them.
    pub fn keeping(self, pieces: NonZeroU32) -> Self {
        Self { keep: pieces, ..self }
    }

    /// The number of the oldest piece that stays.
    fn first_kept(&self) -> u32 {
        self.current.number.saturating_sub(self.keep.get()) + 1
    }

    fn take(&mut self, record: &Record) -> Result<(), SinkError> {
        let key = record.process;
        if let Some(piece) = self.full.iter_mut().find(|piece| piece.relinker.awaits(record)) {
            piece.relinker.keep(record);
            return Ok(());
        }
        if is_good_place_to_cut(record) && self.current.is_full(self.bytes)? {
            self.cut()?;
        }
        let running = self.processes.entry(key).or_default();
        running.metadata.take(record);
        running.ranges.take(record);
        match &record.event {
            Event::Process(process) => {
                self.trace.get_or_insert(process.start.wrapping_add(process.pid.into()));
                let process = as_piece(process, self.current.number, process.start);
                running.metadata.introduce(key, process, &mut self.current.relinker);
                return Ok(());
            }
            Event::Call(call) => running.now = running.now.max(call.time.start),
            Event::Range(range) => running.now = running.now.max(range.start),
            Event::RangeEnd(_) | Event::RangeSummary(_) => {
                let pieces = self.full.iter_mut().filter(|piece| piece.relinker.has(key));
                pieces.for_each(|piece| piece.relinker.keep(record));
            }
            Event::ProcessEnd(_) => {
                self.processes.remove(&key);
                for piece in &mut self.full {
                    piece
                        .relinker
                        .end(key, &ProcessEnd { time: piece.until, ..Default::default() });
                }
            }
            _ => {}
        }
        self.current.relinker.keep(record);
        self.current.records += 1;
        self.current.relinker.drain(&mut self.current.sink)
    }

    fn cut(&mut self) -> Result<(), SinkError> {
        let file = self.placing.open_in_existing_folder(&self.path_of(self.current.number + 1))?;
        let mut next = Piece::new(file, self.generation, self.dialect, self.current.number + 1)?;
        let now = self.processes.values().map(|running| running.now).max().unwrap_or(0);
        for (key, Running { metadata, ranges, .. }) in &mut self.processes {
            let process = as_piece(&metadata.process, self.current.number + 1, now);
            metadata.introduce(*key, process, &mut next.relinker);
            next.repeats += (metadata.threads() + ranges.0.len()) as u64;
            for (record, _) in ranges.0.values_mut().filter(|(_, end)| end.is_none()) {
                let Event::Range(range) = &mut record.event else { continue };
                mark_as_continued(range, self.current.number);
                // One that came whole may be long over, on a thread that has been idle since.
                match range.end {
                    Some(end) if end < now => next.relinker.defer(record),
                    _ => next.relinker.keep(record),
                }
            }
        }
        self.current.until = now;
        self.full.push_back(std::mem::replace(&mut self.current, next));
        self.close_full(MAX_WAITING)
    }

    /// Closes the full pieces whose work has come, and of the rest all but the newest `most`.
    fn close_full(&mut self, most: usize) -> Result<(), SinkError> {
        let (mut index, first_kept) = (0, self.first_kept());
        while index < self.full.len() {
            let newer = self.full.len() - index - 1;
            let piece = &mut self.full[index];
            if newer < most && piece.number >= first_kept && piece.relinker.launches_in_flight() > 0
            {
                piece.relinker.drain(&mut piece.sink)?;
                index += 1;
                continue;
            }
            // It stays in the list until it is written, so that a failure leaves it to be counted.
            piece.complete()?;
            if let Some(piece) = self.full.remove(index) {
                self.stored_in_closed += piece.sink.stored().unwrap_or(0);
                piece.seal(self.trace, false, &mut self.closed)?;
            }
        }
        self.closed.keep_from(first_kept);
        Ok(())
    }

    fn path_of(&self, number: u32) -> PathBuf {
        if number == 1 { self.first.clone() } else { beside(&self.first, &format!("{number:04}")) }
    }
}

impl Sink for Rotation {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        records.iter().try_for_each(|record| self.take(record))?;
        self.close_full(MAX_WAITING)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        let mut pieces = self.full.iter_mut().chain(slice::from_mut(&mut self.current));
        pieces.try_for_each(|piece| piece.relinker.flush(&mut piece.sink))
    }

    fn stored(&self) -> Option<u64> {
        let open = self.full.iter().chain([&self.current]).map(|piece| piece.sink.stored());
        open.chain([Some(self.stored_in_closed)]).sum()
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.close_full(0)?;
        let (oldest, newest) = (self.first_kept(), self.current.number);
        let [first, last] = [oldest, newest].map(|number| self.path_of(number));
        // An earlier trace of this name may have had more pieces, or those that an export dropped.
        let is_stale = |path: &PathBuf| path.exists() && self.placing.check(path).is_ok();
        let further = (newest + 1..u32::MAX).map(|it| self.path_of(it)).take_while(is_stale);
        let dropped = if matches!(self.placing, Placing::AtOnce) { 1..1 } else { 1..oldest };
        let stale: Vec<_> =
            dropped.map(|it| self.path_of(it)).filter(is_stale).chain(further).collect();
        self.current.complete()?;
        self.current.seal(self.trace, true, &mut self.closed)?;
        let notes = Vec::from_iter(self.closed.fault.take());
        let size = indicatif::DecimalBytes(self.closed.commit()?);
        let (first, last, count) = (first.display(), last.display(), newest - oldest + 1);
        let written = vec![match (oldest, count) {
            (1, 1) => format!("{first} ({size})"),
            (1, _) => format!("{count} pieces, from {first} to {last} ({size})"),
            (_, 1) => format!("the last of {newest} pieces, {last} ({size})"),
            _ => format!("the last {count} of {newest} pieces, from {first} to {last} ({size})"),
        }];
        stale.iter().try_for_each(|path| set_aside(path).map(drop))?;
        Ok(Report { written, notes, ..Report::default() })
    }
}

impl Piece {
    fn new(file: OutputFile, generation: u32, dialect: Dialect, number: u32) -> io::Result<Self> {
        let (place, relinker) = (Place::of(&file), Relinker::of_whole_launches());
        let sink = PieceSink::new(PerfettoSink::in_dialect(file, generation, dialect)?);
        Ok(Self { sink, relinker, number, place, records: 0, repeats: 0, until: 0 })
    }

    fn is_full(&mut self, bytes: u64) -> Result<bool, SinkError> {
        let reserved = self.relinker.launches_in_flight() as u64 * BYTES_PER_LAUNCH;
        let has_enough = self.records >= MIN_RECORDS.max(self.repeats);
        Ok(has_enough && self.sink.file.is_near(bytes.saturating_sub(reserved))?)
    }

    fn seal(self, trace: Option<u64>, is_last: bool, onto: &mut Shelf) -> Result<(), SinkError> {
        let end = PieceEnd { trace: trace.unwrap_or(0), number: self.number, is_last };
        Ok(onto.add(self.number, self.sink.file.seal(end)?, self.place)?)
    }

    fn complete(&mut self) -> Result<(), SinkError> {
        self.relinker.end_all(|_| self.until);
        self.relinker.drain(&mut self.sink)?;
        self.sink.flush()
    }
}

fn is_good_place_to_cut(Record { event, links, .. }: &Record) -> bool {
    let is_in_launch =
        links.caller.is_some() || links.launch.is_some() || links.owners.replay().is_some();
    event.is_replay() || (event.interval().is_some() || event.is_untimed()) && !is_in_launch
}

/// It starts with the piece, so that a viewer opens there.
fn as_piece(process: &Process, number: u32, start: Nanos) -> Process {
    let properties = process.properties.with(Process::PIECE, number);
    let properties = properties.with(Process::PIECE_OF, process.start);
    Process { properties, start: process.start.max(start), ..process.clone() }
}

fn mark_as_continued(range: &mut Range, first_piece: u32) {
    if range.args.get(Range::FIRST_PIECE).is_none() {
        range.args = range.args.with(Range::FIRST_PIECE, first_piece);
    }
}
