//! Gives each process its set of files.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use indicatif::HumanCount;
use rocspan_collector::kernel_name::KernelNames;
use rocspan_collector::record::{Event, Process, ProcessEnd, ProcessKey, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::csv::write::{Tables, unfinished_table};
use super::files::{Files, note_of_renaming, prefixes_to_try, with_ending};
use super::json::write::Document;
use super::rows::{Row, Rows, gives_a_timed_row};
use super::stats::{self, Stats};
use super::tables::{JSON_ENDING, Table};
use super::{Statistics, Style, doubts, spool};
use crate::left_out::LeftOut;
use crate::naming::{Placing, Template};
use crate::output_file::{OutputFile, make_folders_above, set_aside};

/// Which files to write.
#[derive(Clone, Copy, Debug, Default)]
pub struct Formats {
    /// `NAME_kernel_trace.csv` and its like.
    pub csv: bool,
    /// `NAME_results.json`.
    pub json: bool,
}

/// The summaries of further processes are not kept to be printed.
const PRINTED_BYTES: usize = 64 << 20;

type Printer = Box<dyn FnOnce(&str) + Send>;

/// Writes one set of files for each process, since their IDs mean nothing across processes.
pub struct Rocprofv3Sink {
    name: Template,
    formats: Formats,
    style: Style,
    statistics: Statistics,
    command: Vec<String>,
    print: Option<Printer>,
    /// The summaries that are still to be printed.
    texts: String,
    unprinted: u64,
    /// How many rows have times that the statistics could not count.
    uncounted: u64,
    files: Files,
    kernel_names: KernelNames,
    /// The processes that have nothing to show yet, and so have taken no name.
    silent: BTreeMap<ProcessKey, Process>,
    running: BTreeMap<ProcessKey, ProcessFiles>,
    prefixes: BTreeSet<PathBuf>,
    /// That of the process that ended last.
    last_mark: Option<OutputFile>,
    renamed: u64,
    left_out: LeftOut,
    /// How many records with an interval have come.
    taken: u64,
}

struct ProcessFiles {
    /// `None` if it has no files, and only its summary is printed.
    prefix: Option<PathBuf>,
    stats: Option<Stats>,
    rows: Rows,
    tables: Option<Tables>,
    document: Option<Document>,
    /// In a live run: the file that says that these are not finished.
    mark: Option<OutputFile>,
}

/// Marks the files of this name as unfinished, and sets those of an earlier run aside. `None` if
/// another rocspan is writing them.
fn claim(prefix: &Path, statistics: &Statistics) -> io::Result<Option<OutputFile>> {
    let path = with_ending(prefix, Table::Unfinished.csv_ending());
    make_folders_above(&path)?;
    let Some(mut mark) = OutputFile::claim(&path)? else { return Ok(None) };
    mark.write_whole(unfinished_table().as_bytes())?;
    let others = Tables::paths(prefix).into_iter().chain([with_ending(prefix, JSON_ENDING)]);
    let others = others.chain(stats::paths(prefix)).chain(statistics.text_path(prefix));
    others.filter(|other| *other != path).try_for_each(|old| set_aside(&old).map(drop))?;
    Ok(Some(mark))
}

impl Rocprofv3Sink {
    /// `name` is what the names of the files start with.
    pub fn new(name: Template, formats: Formats, placing: Placing) -> io::Result<Self> {
        Ok(Self {
            files: Files::new(name.scratch_file()?, placing),
            name,
            formats,
            style: Style::default(),
            statistics: Statistics::default(),
            command: Vec::new(),
            print: None,
            texts: String::new(),
            unprinted: 0,
            uncounted: 0,
            kernel_names: KernelNames::default(),
            silent: BTreeMap::new(),
            running: BTreeMap::new(),
            prefixes: BTreeSet::new(),
            last_mark: None,
            renamed: 0,
            left_out: LeftOut::default(),
            taken: 0,
        })
    }

    /// One that names kernels and agents in this way.
    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    /// One that writes these statistics for each process, when that ends.
    pub fn with_statistics(self, statistics: Statistics) -> Self {
        Self { statistics, ..self }
    }

    /// One whose JSON has this command line, and not only each program's name.
    pub fn with_command(self, command: Vec<String>) -> Self {
        Self { command, ..self }
    }

    /// One that gives `print` the summaries that go to no file, when it is finished.
    pub fn printing(self, print: impl FnOnce(&str) + Send + 'static) -> Self {
        Self { print: Some(Box::new(print)), ..self }
    }

    fn write_record(&mut self, record: &Record) -> io::Result<()> {
        let key = record.process;
        let is_timed = gives_a_timed_row(&record.event);
        self.taken += u64::from(is_timed);
        match &record.event {
            Event::Process(process) => drop(self.silent.insert(key, (**process).clone())),
            Event::Clock(_) | Event::Thread(_) | Event::Pending(_) | Event::ThreadEnd(_) => {}
            Event::Counter(_)
            | Event::ThreadTrace(_)
            | Event::Pause(_)
            | Event::Wait(_)
            | Event::HostCallback(_)
            | Event::Barrier(_) => self.left_out.count(&record.event),
            Event::ProcessEnd(end) => {
                self.silent.remove(&key);
                // It stays if it cannot be closed, so that its unwritten records are counted.
                self.close(key, end)?;
                // The last mark stays, since more processes may follow.
                if let Some(ended) = self.running.remove(&key) {
                    std::mem::replace(&mut self.last_mark, ended.mark)
                        .map_or(Ok(()), OutputFile::remove)?;
                }
            }
            Event::Agent(_)
            | Event::Call(_)
            | Event::Range(_)
            | Event::RangeEnd(_)
            | Event::RangeSummary(_)
            | Event::Mark(_)
            | Event::Work(_)
            | Event::UntimedKernel(_)
            | Event::Memory(_)
            | Event::Sample(_)
            | Event::CodeObject(_)
            | Event::SideFile(_)
            | Event::Loss(_)
            | Event::Gap(_)
            | Event::Unreported(_) => {
                // A run of polls has one row, and the statistics count each of them.
                if record.event.count() > 1 {
                    self.left_out.count(&record.event);
                }
                if !self.running.contains_key(&key) {
                    let files = self.start(key)?;
                    self.running.insert(key, files);
                }
                if let Some(files) = self.running.get_mut(&key)
                    && let Some(row) = files.rows.of(record, &mut self.kernel_names)
                {
                    files.tables.iter_mut().try_for_each(|tables| tables.add(&row, is_timed))?;
                    files.stats.iter_mut().for_each(|stats| stats.add(&row));
                    files
                        .document
                        .iter_mut()
                        .try_for_each(|document| document.add(&row, is_timed))?;
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, key: ProcessKey) -> io::Result<ProcessFiles> {
        let process = self.silent.remove(&key).unwrap_or_default();
        let (style, Formats { csv, json }) = (self.style, self.formats);
        let has_files = csv || json || self.statistics.has_files();
        let (prefix, mark) = has_files.then(|| self.take_name(&process)).transpose()?.unzip();
        Ok(ProcessFiles {
            rows: Rows::new(style),
            stats: self.statistics.is_on().then(Stats::default),
            tables: prefix.as_ref().filter(|_| csv).map(|it| Tables::new(it, process.pid, style)),
            document: prefix
                .as_ref()
                .filter(|_| json)
                .map(|it| Document::new(it, process, style, &self.statistics, &self.command)),
            mark: mark.flatten(),
            prefix,
        })
    }

    fn take_name(&mut self, process: &Process) -> io::Result<(PathBuf, Option<OutputFile>)> {
        let asked = self.name.fill(process);
        let mut names = prefixes_to_try(&asked, process.pid);
        let (prefix, mark) = loop {
            let prefix = names.find(|name| !self.prefixes.contains(name)).unwrap_or_default();
            if !self.files.is_live() {
                break (prefix, None);
            } else if let Some(mark) = claim(&prefix, &self.statistics)? {
                break (prefix, Some(mark));
            }
        };
        self.prefixes.insert(prefix.clone());
        self.renamed += u64::from(prefix != asked);
        Ok((prefix, mark))
    }

    fn close(&mut self, key: ProcessKey, end: &ProcessEnd) -> io::Result<()> {
        let Some(ProcessFiles { prefix, stats, tables, document, .. }) = self.running.get_mut(&key)
        else {
            return Ok(());
        };
        if let (Some(tables), count @ 1..) = (&mut *tables, end.account.evicted) {
            let evicted = Row::Loss { cause: doubts::EVICTED, count: Some(count), time: end.time };
            tables.add(&evicted, false)?;
        }
        tables.iter_mut().try_for_each(|tables| tables.close(&mut self.files))?;
        document.iter_mut().try_for_each(|it| it.close(end, stats.as_ref(), &mut self.files))?;
        let Some(stats) = stats else { return Ok(()) };
        self.uncounted += stats.damaged;
        if let Some(prefix) = prefix.as_ref().filter(|_| self.statistics.files) {
            stats.write_files(prefix, &mut self.files)?;
        }
        let text = stats.text(&self.statistics);
        match prefix.as_ref().and_then(|prefix| self.statistics.text_path(prefix)) {
            Some(path) => self.files.replace(path, vec![text.into_bytes().into()])?,
            None if self.texts.len() < PRINTED_BYTES => self.texts += &text,
            None => self.unprinted += 1,
        }
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        notes.extend(note_of_renaming(self.renamed));
        if self.formats.csv || self.formats.json {
            notes.extend(self.left_out.note("rocprofv3's files have"));
        }
        if self.uncounted > 0 {
            let count = HumanCount(self.uncounted);
            notes.push(format!(
                "rows that the statistics leave out for want of true times: {count}"
            ));
        }
        if self.unprinted > 0 {
            notes.push(format!(
                "the summaries of {} more processes are not printed: --summary-output-file keeps all",
                self.unprinted
            ));
        }
        let prefixes = self.prefixes.iter().filter(|_| self.formats.csv);
        let mut tables =
            prefixes.flat_map(|it| Tables::paths(it).into_iter().chain(stats::paths(it)));
        if let Some(old) = tables.find(|path| path.exists() && !self.files.has_written(path)) {
            notes.push(format!("{} is left from an earlier run of this name", old.display()));
        }
        notes
    }
}

impl Sink for Rocprofv3Sink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        records.iter().try_for_each(|record| self.write_record(record))?;
        for ProcessFiles { tables, document, .. } in self.running.values_mut() {
            tables.iter_mut().try_for_each(|it| it.unload(spool::BUFFER, &mut self.files))?;
            document.iter_mut().try_for_each(|it| it.unload(spool::BUFFER, &mut self.files))?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        for ProcessFiles { tables, document, .. } in self.running.values_mut() {
            tables.iter_mut().try_for_each(|tables| tables.unload(1, &mut self.files))?;
            document.iter_mut().try_for_each(|document| document.preview(&mut self.files))?;
        }
        Ok(())
    }

    /// Of two formats, that which is further behind counts.
    fn stored(&self) -> Option<u64> {
        let unwritten = |files: &ProcessFiles| {
            let in_csv = files.tables.as_ref().map_or(0, Tables::unwritten);
            in_csv.max(files.document.as_ref().map_or(0, |document| document.unwritten))
        };
        let unwritten: u64 = self.running.values().map(unwritten).sum();
        Some(if self.files.is_live() { self.taken - unwritten } else { 0 })
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        while let Some(&key) = self.running.keys().next() {
            self.write_record(&Record::new(key, Event::ProcessEnd(Box::default())))?;
        }
        self.print.take().into_iter().for_each(|print| print(&self.texts));
        self.files.commit()?;
        self.last_mark.take().map_or(Ok(()), OutputFile::remove)?;
        let Some(first) = self.prefixes.first() else {
            return Ok(Report { notes: self.notes(), ..Report::default() });
        };
        let others = match self.prefixes.len() {
            1 => String::new(),
            count => format!(" and the like for {count} processes"),
        };
        let written = format!("{}_*{others} ({})", first.display(), self.files.tally());
        Ok(Report { written: vec![written], notes: self.notes(), ..Report::default() })
    }
}

#[cfg(test)]
mod tests {
    use rocspan_collector::record::{Interval, Pause, PauseCause, Unreported};

    use super::*;

    #[test]
    fn pauses_are_counted_as_left_out_and_unreported_work_as_lost() {
        let folder = tempfile::tempdir().unwrap();
        let name = Template::new(&folder.path().join("app"), &[]);
        let formats = Formats { csv: true, json: false };
        let mut sink = Box::new(Rocprofv3Sink::new(name, formats, Placing::AtOnce).unwrap());
        let pause = Event::Pause(Pause { time: Interval::new(1, 2), cause: PauseCause::Program });
        let missing =
            Event::Unreported(Box::new(Unreported { correlation: 1, count: 3, until: 2 }));
        sink.write(&[pause, missing].map(|event| Record::new(ProcessKey(0), event))).unwrap();
        let notes = sink.finish().unwrap().notes;
        assert!(notes[0].contains("no place for pauses (1):"), "{notes:?}");
        let lost = std::fs::read_to_string(folder.path().join("app_lost_records.csv")).unwrap();
        assert_eq!(lost.lines().nth(1), Some("\"launched and never reported\",3,2"));
    }
}
