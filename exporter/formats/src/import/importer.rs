//! Where readers put what they find, in any order.

use std::collections::VecDeque;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rocspan_collector::record::{
    Anchor, Event, Gap, Gradient, Interval, Loss, Nanos, Process, ProcessEnd, ProcessKey, Tid, Work,
};

use super::collectives::{Gatherer, Streams};
use super::coverage::Coverage;
use super::format::Format;
use super::order::{Order, is_ordered};
use super::pieces::Pieces;
use super::{InputError, Progress};

/// The latest time that Perfetto can hold.
pub const LATEST: u64 = i64::MAX.cast_unsigned();

/// A file to read.
#[derive(Clone)]
pub struct InputFile {
    pub path: PathBuf,
    pub bytes: u64,
    pub modified_unix_ns: u64,
}

impl InputFile {
    pub fn new(path: &Path, found: &Metadata) -> Self {
        let modified = found.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let modified_unix_ns = modified.map_or(0, |since| since.as_nanos() as u64);
        Self { path: path.into(), bytes: found.len(), modified_unix_ns }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
    }

    /// Without its folders, which an output should not give away.
    pub fn name(&self) -> impl std::fmt::Display {
        self.path.file_name().unwrap_or_default().display()
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> InputError {
        InputError::new(&self.path, cause)
    }
}

/// A process that a reader has found.
pub struct Traced {
    pub process: Process,
    /// The first file that told of it.
    pub file: InputFile,
    /// What has no place on the timeline: agents, threads' names, side files and losses.
    pub preamble: Vec<Event>,
    /// The wall clock, if the recording has it.
    pub anchor: Option<Anchor>,
    /// Where it was read again, in the order of time.
    pub later_anchors: VecDeque<Anchor>,
    /// What the recording says of the process's end.
    pub end: ProcessEnd,
    pub format: Format,
    pub coverage: Coverage,
    pub collectives: Streams,
}

impl Traced {
    /// Notes, once, that the process is not whole.
    pub fn add_gap(&mut self, gap: Gap) {
        if !self.gaps().any(|known| known.cause == gap.cause) {
            self.preamble.push(Event::Gap(gap));
        }
    }

    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.preamble
            .iter()
            .filter_map(|it| if let Event::Gap(gap) = it { Some(gap) } else { None })
    }
}

impl AsMut<Streams> for Traced {
    fn as_mut(&mut self) -> &mut Streams {
        &mut self.collectives
    }
}

/// All that an [`Importer`] was given.
pub struct Imported {
    pub processes: Vec<Traced>,
    pub order: Order,
    /// Lines for the user.
    pub notes: Vec<String>,
}

pub struct Importer<'a> {
    processes: Vec<Traced>,
    order: Order,
    gatherer: Gatherer,
    notes: Vec<String>,
    unknown_names: Vec<String>,
    pub pieces: Pieces,
    /// The format that is being read.
    pub format: Format,
    /// The records on the timeline are only looked at: they will be read again.
    pub only_surveys: bool,
    progress: Progress<'a>,
    bytes_done: u64,
    bytes_in_all: u64,
    records_read: u64,
}

impl<'a> Importer<'a> {
    pub fn new(bytes_in_all: u64, progress: Progress<'a>) -> Self {
        let (processes, order, gatherer, notes, pieces, format) = Default::default();
        Self {
            processes,
            order,
            gatherer,
            notes,
            unknown_names: Vec::new(),
            pieces,
            format,
            only_surveys: false,
            progress,
            bytes_done: 0,
            bytes_in_all,
            records_read: 0,
        }
    }

    /// Its `start`, if that is 0, is found from its records.
    pub fn add_process(&mut self, process: Process, file: &InputFile) -> ProcessKey {
        let (preamble, anchor, later_anchors, end, coverage, collectives) = Default::default();
        let (file, format) = (file.clone(), self.format);
        self.processes.push(Traced {
            process,
            file,
            preamble,
            anchor,
            later_anchors,
            end,
            format,
            coverage,
            collectives,
        });
        ProcessKey(self.processes.len() as u32 - 1)
    }

    /// If the newest process is a further piece of an earlier one, forgets it and returns that.
    pub fn join_piece(&mut self, key: ProcessKey) -> Option<ProcessKey> {
        let is_newest = key.0 as usize + 1 == self.processes.len();
        let newest =
            self.processes.last_mut().filter(|it| is_newest && it.coverage.count() == 0)?;
        let earlier = self.pieces.join(key, &mut newest.process)?;
        let start = self.processes.pop()?.process.start;
        let process = &mut self.traced(earlier).process;
        process.start = process.start.min(start);
        Some(earlier)
    }

    /// Takes a process of another importer, whose records are to be pushed again.
    pub fn add_again(&mut self, old: Traced) -> ProcessKey {
        let key = self.add_process(old.process, &old.file);
        let new = self.traced(key);
        (new.preamble, new.anchor, new.later_anchors) =
            (old.preamble, old.anchor, old.later_anchors);
        (new.end, new.format) = (old.end, old.format);
        key
    }

    /// Tells the user, once.
    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// What a line for the user calls a category or type that we do not know. A damaged file may
    /// have millions, so only the first few are named.
    pub fn unknown(&mut self, name: &str) -> String {
        const MAX_NAMED: usize = 32;
        let name = format!("{:?}", format!("{name:.60}"));
        if !self.unknown_names.contains(&name) {
            if self.unknown_names.len() == MAX_NAMED {
                return "of some further records".into();
            }
            self.unknown_names.push(name.clone());
        }
        name
    }

    /// Counts a GPU's operation of a type that we do not know.
    pub fn lose_unknown(&mut self, key: ProcessKey, kind: &str) {
        let cause = format!("operations whose type {} is not known", self.unknown(kind));
        self.lose(key, &cause, 1);
    }

    pub fn traced(&mut self, key: ProcessKey) -> &mut Traced {
        &mut self.processes[key.0 as usize]
    }

    pub fn processes(&self) -> impl Iterator<Item = (ProcessKey, &Traced)> {
        (0..).map(ProcessKey).zip(&self.processes)
    }

    /// From the first start to the last end of the process's records so far.
    pub fn span(&self, key: ProcessKey) -> Option<Interval> {
        self.processes[key.0 as usize].coverage.whole()
    }

    /// Takes a record. A call's or range's `launched` is raised to the work that is found for it.
    pub fn push(&mut self, key: ProcessKey, event: Event) -> io::Result<()> {
        if !is_ordered(&event) {
            self.traced(key).preamble.push(event);
            return Ok(());
        }
        self.traced(key).coverage.cover(&event);
        self.gatherer.take(&event, key.0 as usize, &mut self.processes);
        if self.only_surveys { Ok(()) } else { self.order.push(key, event) }
    }

    /// Ties the operator that begins on this thread at this time to its partner in the other pass.
    pub fn push_gradient(
        &mut self,
        key: ProcessKey,
        at: (Tid, Nanos),
        gradient: Gradient,
    ) -> io::Result<()> {
        self.order.push_gradient(key, at, gradient)
    }

    /// Takes a kernel as a file of counters gives it. Its counters join the record of the same
    /// dispatch, and it stands in for that record where there is none.
    pub fn push_counted(&mut self, key: ProcessKey, kernel: Box<Work>) -> io::Result<()> {
        self.traced(key).coverage.cover_counted(&kernel);
        self.order.push_counted(key, kernel)
    }

    /// Counts records that cannot be used.
    pub fn lose(&mut self, key: ProcessKey, cause: &str, count: u64) {
        let preamble = &mut self.traced(key).preamble;
        match preamble.iter_mut().rfind(|e| matches!(e, Event::Loss(loss) if &*loss.cause == cause))
        {
            Some(Event::Loss(loss)) => loss.count = loss.count.saturating_add(count),
            _ if count > 0 => {
                preamble.push(Event::Loss(Loss { cause: cause.into(), count, time: 0 }))
            }
            _ => {}
        }
    }

    /// Says that the process lacks records that cannot be counted, after those that it has so far.
    pub fn gap(&mut self, key: ProcessKey, cause: &str) {
        let time = self.span(key).unwrap_or_default().end;
        self.traced(key).add_gap(Gap { cause: cause.into(), time });
    }

    /// Counts a record, and now and then asks what share of its file has been read.
    #[inline]
    pub fn count_read(&mut self, file: &InputFile, share: impl FnOnce() -> f64) {
        self.records_read += 1;
        if self.records_read.is_multiple_of(8192) {
            self.advance(file, share());
        }
    }

    /// Says that `share` of a file has been read.
    pub fn advance(&self, file: &InputFile, share: f64) {
        let bytes = self.bytes_done as f64 + file.bytes as f64 * share.min(1.0);
        (self.progress)(bytes / self.bytes_in_all.max(1) as f64);
    }

    pub fn done_with(&mut self, file: &InputFile) {
        self.advance(file, 1.0);
        self.bytes_done += file.bytes;
    }

    pub fn finish(mut self) -> io::Result<Imported> {
        for key in self.pieces.incomplete() {
            self.gap(key, "a piece of the rotated trace is missing");
        }
        for (key, event) in std::mem::take(&mut self.pieces).into_events() {
            self.push(key, event)?;
        }
        Ok(Imported { processes: self.processes, order: self.order, notes: self.notes })
    }
}
