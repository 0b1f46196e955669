//! Makes rows of records, and decides when they are written.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use indicatif::{DecimalBytes, HumanCount};
use rocspan_collector::record::{Candidate, Event, Process, ProcessKey, Record, Step};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::account::Account;
use super::columns::Row;
use super::group::Group;
use super::process::{Names, ProcessState};
use super::table::Table;
use crate::output_file::OutputFile;

/// Writes a Parquet file with one row for each kernel, copy and fill.
///
/// ```
/// use rocspan_formats::output_file::OutputFile;
/// use rocspan_formats::parquet::ParquetSink;
/// use rocspan_formats::recording::Recording;
/// use rocspan_collector::sink::Sink;
///
/// let folder = tempfile::tempdir()?;
/// let file = OutputFile::staged(&folder.path().join("app.parquet"))?;
/// let mut sink = Box::new(ParquetSink::new(file)?);
/// Recording::open(&["../../examples/recording"])?.play(&mut *sink)?;
/// assert!(sink.finish()?.written[0].contains("app.parquet"));
/// # Ok::<(), rocspan_collector::sink::SinkError>(())
/// ```
pub struct ParquetSink {
    table: Table,
    running: BTreeMap<ProcessKey, ProcessState>,
    names: Names,
    rows: Rows,
    /// The records with an interval that have come, and the rows among them that are not written.
    taken: u64,
    unwritten: u64,
    opened: Instant,
    last_group: Instant,
}

/// The rows that know their step, on their way to the file.
#[derive(Default)]
struct Rows {
    /// The oldest first, each with how many of its rows are timed. Only the last may have room.
    groups: Vec<(Group, u64)>,
    count: u64,
    /// Those that could wait no longer for their step, and had no likely one.
    without_guess: u64,
    /// Without the records of running processes.
    account: Account,
}

impl Rows {
    fn push(&mut self, row: &Row, step: Option<&Candidate>) {
        let (mut group, timed) = self.groups.pop_if(|(it, _)| !it.is_full()).unwrap_or_default();
        self.account.numbers_too_large += group.push(row, step);
        self.groups.push((group, timed + u64::from(row.is_timed)));
        self.count += 1;
    }

    fn in_step(&mut self) -> impl FnMut(Row, &Candidate, Option<&Candidate>) {
        |row, candidate, step| {
            if candidate.step() == Step::Undecided {
                self.account.steps_guessed += 1;
                self.without_guess += u64::from(step.is_none());
            }
            self.push(&row, step);
        }
    }
}

impl ParquetSink {
    /// Starts a table in `file`. One that is in its place from the start can be read, up to its
    /// last row group, even if the process is killed.
    pub fn new(file: OutputFile) -> io::Result<Self> {
        let mut table = Table::new(file)?;
        table.append(Group::default(), Account::default().json(false))?;
        let (running, names, rows) = Default::default();
        let now = Instant::now();
        Ok(Self {
            table,
            running,
            names,
            rows,
            taken: 0,
            unwritten: 0,
            opened: now,
            last_group: now,
        })
    }

    fn take(&mut self, record: &Record) {
        self.taken += u64::from(record.event.interval().is_some());
        let state = self.running.entry(record.process).or_default();
        state.take(record);
        let account = &mut self.rows.account;
        match &record.event {
            Event::Process(process) => {
                account.filters.extend(process.properties.get(Process::FILTER).map(Into::into));
            }
            Event::Pause(pause) => {
                account.paused_ns = account.paused_ns.saturating_add(state.pauses.add(pause.time));
            }
            Event::Work(work) | Event::UntimedKernel(work) => {
                let row = state.row(record, work, &mut self.names);
                self.unwritten += u64::from(row.is_timed);
                match record.links.owners.candidate() {
                    Some(candidate) => state.undecided.push(candidate, row, self.rows.in_step()),
                    None => self.rows.push(&row, None),
                }
            }
            Event::ProcessEnd(end) => {
                account.records += &end.account;
                state.undecided.release(self.rows.in_step());
                self.running.remove(&record.process);
            }
            _ => {}
        }
    }

    fn release(&mut self) {
        self.running.values_mut().for_each(|state| state.undecided.release(self.rows.in_step()));
    }

    fn write_groups(&mut self, is_due: fn(&Group) -> bool) -> io::Result<()> {
        while self.rows.groups.first().is_some_and(|(group, _)| is_due(group)) {
            let (group, timed) = self.rows.groups.remove(0);
            self.table.append(group, self.account().json(false))?;
            self.unwritten -= timed;
            self.last_group = Instant::now();
        }
        Ok(())
    }

    fn account(&self) -> Account {
        let mut account = self.rows.account.clone();
        self.running.values().for_each(|state| account.records += &state.counts);
        account
    }
}

impl Sink for ParquetSink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for record in records {
            self.take(record);
            self.write_groups(Group::is_full)?;
        }
        Ok(())
    }

    /// Each row group costs memory until the end, so those that are not full come ever more rarely:
    /// some fifty in the first day.
    fn flush(&mut self) -> Result<(), SinkError> {
        if self.table.is_live() && self.last_group.elapsed() >= self.opened.elapsed() / 5 {
            self.release();
            self.write_groups(|_| true)?;
        }
        Ok(())
    }

    fn stored(&self) -> Option<u64> {
        Some(if self.table.is_live() { self.taken - self.unwritten } else { 0 })
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.release();
        self.write_groups(Group::is_full)?;
        let account = self.account();
        let (last, _) = self.rows.groups.pop().unwrap_or_default();
        let file = self.table.finish(last, account.json(self.running.is_empty()))?;
        let path = file.path().display().to_string();
        let (rows, size) = (HumanCount(self.rows.count), DecimalBytes(file.commit()?));
        let doubts = [
            ("numbers of 2^63 or more", account.numbers_too_large),
            ("steps that were not known in time", self.rows.without_guess),
        ];
        let notes = doubts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(what, count)| format!("{path} has null for {what}: {}", HumanCount(count)));
        Ok(Report {
            written: vec![format!("{path} ({rows} rows, {size})")],
            notes: notes.collect(),
            ..Report::default()
        })
    }
}
