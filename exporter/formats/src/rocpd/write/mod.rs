//! Writes rocpd databases of schema 3, as rocprofv3 does.

// From the bottom up: `tables` and `views` are the schema, `batch` and `file` bring rows to SQLite,
// and `catalogue`, `records` and `process` make the rows.
mod batch;
mod catalogue;
mod file;
mod process;
mod records;
mod tables;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use file::Closed;
use indicatif::DecimalBytes;
use process::ProcessDatabase;
use rocspan_collector::kernel_name::KernelNames;
use rocspan_collector::record::{Event, Process, ProcessEnd, ProcessKey, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use crate::left_out::LeftOut;
use crate::naming::{Placing, Template};
use crate::rocprofv3::files::{note_of_renaming, prefixes_to_try};
use crate::rocprofv3::rows::gives_a_timed_row;
use crate::rocprofv3::{DATABASE_ENDING, Style, with_ending};

/// Writes a rocpd database for each process, since their IDs mean nothing across processes. What
/// has been flushed to a live one opens even if this process is killed afterwards.
///
/// ```
/// use rocspan_formats::RocpdSink;
/// use rocspan_formats::naming::{Placing, Template};
/// use rocspan_formats::recording::Recording;
/// use rocspan_collector::sink::Sink;
///
/// let folder = tempfile::tempdir()?;
/// let name = Template::new(&folder.path().join("app"), &[]);
/// let mut sink = Box::new(RocpdSink::new(name, Placing::AtOnce)?);
/// Recording::open(&["../../examples/recording"])?.play(&mut *sink)?;
/// assert!(sink.finish()?.written[0].contains("app_results.db"));
/// # Ok::<(), rocspan_collector::sink::SinkError>(())
/// ```
pub struct RocpdSink {
    name: Template,
    placing: Placing,
    style: Style,
    kernel_names: KernelNames,
    /// The processes that have nothing to show yet, and so have taken no name.
    silent: BTreeMap<ProcessKey, Silent>,
    running: BTreeMap<ProcessKey, ProcessDatabase>,
    /// That of the process that ended last. It stays marked as unfinished until another one is,
    /// since more processes may follow.
    last_ended: Option<ProcessDatabase>,
    /// An export's databases take their places together, once all are whole.
    closed: Vec<Closed>,
    prefixes: BTreeSet<PathBuf>,
    renamed: u64,
    left_out: LeftOut,
    /// How many records with an interval have come, and how many of them were in a database that
    /// could not be closed.
    taken: u64,
    dropped: u64,
}

#[derive(Default)]
struct Silent {
    process: Process,
    /// The names of its threads, and its first clock.
    held: Vec<Record>,
}

impl RocpdSink {
    /// `name` is what the names of the databases start with.
    pub fn new(name: Template, placing: Placing) -> io::Result<Self> {
        name.scratch_file()?;
        let (kernel_names, silent, running, closed, prefixes, left_out) = Default::default();
        let (renamed, taken, dropped) = Default::default();
        Ok(Self {
            name,
            placing,
            style: Style::default(),
            kernel_names,
            silent,
            running,
            last_ended: None,
            closed,
            prefixes,
            renamed,
            left_out,
            taken,
            dropped,
        })
    }

    /// One that names kernels in this way. A database has all the numbers of each agent.
    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn write_record(&mut self, record: &Record) -> io::Result<()> {
        let key = record.process;
        let database = match (&record.event, self.running.get_mut(&key)) {
            (Event::Process(process), _) => {
                self.silent.entry(key).or_default().process = (**process).clone();
                return Ok(());
            }
            (Event::ProcessEnd(end), _) => return self.end(key, end),
            (Event::Pending(_) | Event::ThreadEnd(_), _) => return Ok(()),
            (_, Some(database)) => database,
            (event @ (Event::Thread(_) | Event::Clock(_)), None) => {
                let held = &mut self.silent.entry(key).or_default().held;
                let is_clock = |event: &Event| matches!(event, Event::Clock(_));
                if !is_clock(event) || !held.iter().any(|it| is_clock(&it.event)) {
                    held.push(record.clone());
                }
                return Ok(());
            }
            (event @ (Event::Pause(_) | Event::Wait(_)), None) => {
                self.left_out.count(event);
                return Ok(());
            }
            (_, None) => {
                let database = self.start(key)?;
                self.running.entry(key).or_insert(database)
            }
        };
        let is_timed = gives_a_timed_row(&record.event);
        self.taken += u64::from(is_timed);
        database.uncommitted += u64::from(is_timed);
        database.take(record, &mut self.kernel_names)
    }

    fn start(&mut self, key: ProcessKey) -> io::Result<ProcessDatabase> {
        let Silent { process, held } = self.silent.remove(&key).unwrap_or_default();
        let asked = self.name.fill(&process);
        let mut names = prefixes_to_try(&asked, process.pid);
        let prefix = names.find(|name| self.prefixes.insert(name.clone())).unwrap_or_default();
        self.renamed += u64::from(prefix != asked);
        let path = with_ending(&prefix, DATABASE_ENDING);
        let mut database = ProcessDatabase::create(&path, &self.placing, process, self.style)?;
        held.iter().try_for_each(|record| database.take(record, &mut self.kernel_names))?;
        self.close_last_ended()?;
        Ok(database)
    }

    fn end(&mut self, key: ProcessKey, end: &ProcessEnd) -> io::Result<()> {
        self.silent.remove(&key);
        let Some(mut database) = self.running.remove(&key) else { return Ok(()) };
        self.left_out.add(&database.left_out);
        database.end(end).inspect_err(|_| self.dropped += database.uncommitted)?;
        self.last_ended = Some(database);
        if self.running.is_empty() { Ok(()) } else { self.close_last_ended() }
    }

    fn close_last_ended(&mut self) -> io::Result<()> {
        self.closed.extend(self.last_ended.take().map(ProcessDatabase::close).transpose()?);
        Ok(())
    }
}

impl Sink for RocpdSink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        Ok(records.iter().try_for_each(|record| self.write_record(record))?)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        Ok(self.running.values_mut().try_for_each(ProcessDatabase::flush)?)
    }

    fn stored(&self) -> Option<u64> {
        let uncommitted: u64 = self.running.values().map(|it| it.uncommitted).sum();
        let is_live = matches!(self.placing, Placing::AtOnce);
        Some(if is_live { self.taken - uncommitted - self.dropped } else { 0 })
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        while let Some(&key) = self.running.keys().next() {
            self.end(key, &ProcessEnd::default())?;
        }
        self.close_last_ended()?;
        let mut report = Report::default();
        let size = DecimalBytes(self.closed.iter().map(|database| database.bytes).sum());
        report.written.extend(self.closed.first().map(|first| match self.closed.len() {
            1 => format!("{} ({size})", first.path.display()),
            count => {
                format!("{} and the like for {count} processes ({size})", first.path.display())
            }
        }));
        for database in self.closed {
            let path = database.path.clone();
            report.notes.extend(database.commit()?.map(|earlier| {
                format!("the earlier {} is now {}", path.display(), earlier.display())
            }));
        }
        report.notes.extend(note_of_renaming(self.renamed));
        report.notes.extend(self.left_out.note("a rocpd database has"));
        Ok(report)
    }
}
