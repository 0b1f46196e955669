//! One process's database, and what it says of the process and of its own wholeness.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use flate2::Crc;
use rocspan_collector::kernel_name::KernelNames;
use rocspan_collector::record::{
    Anchor, AnchorOrigin, Event, Nanos, Placement, Process, ProcessEnd, Record,
};
use serde_json::Value;

use super::batch::{Batch, row};
use super::catalogue::Catalogue;
use super::file::{Closed, DatabaseFile};
use super::records::Records;
use super::tables::{Table, suffix};
use super::views;
use crate::left_out::LeftOut;
use crate::naming::Placing;
use crate::rocpd::own::OwnFacts;
use crate::rocprofv3::rows::{Row, Rows};
use crate::rocprofv3::{Style, doubts};

/// The ID of the loss that is there until the process has ended.
const UNFINISHED: u64 = 1;
/// The ID of the row of `rocpd_metadata` that is written again at each commit.
const ACCOUNT: u64 = 5;
/// `rocpd convert` needs a first word.
const NO_COMMAND: &str = "unknown";

pub struct ProcessDatabase {
    file: DatabaseFile,
    guid: String,
    process: Process,
    anchor: Option<Anchor>,
    rows: Rows,
    records: Records,
    last_loss: u64,
    pub left_out: LeftOut,
    /// The end of its last record so far.
    latest: Nanos,
    /// How many records with an interval have come since the last commit.
    pub uncommitted: u64,
}

impl ProcessDatabase {
    pub fn create(
        path: &Path,
        placing: &Placing,
        process: Process,
        style: Style,
    ) -> io::Result<Self> {
        let guid = guid(process.start);
        let tables: String = Table::ALL.iter().map(|table| table.definition(&guid)).collect();
        let file = DatabaseFile::create(path, placing, &(tables + &views::definitions()))?;
        let mut batch = Batch::new(&guid);
        let version = ("rocspan.version", env!("CARGO_PKG_VERSION"));
        let tags = [("schema_version", "3"), ("uuid", &suffix(&guid)), ("guid", &guid), version];
        (1..ACCOUNT).zip(tags).for_each(|(id, (tag, value))| row!(batch, Metadata: id, tag, value));
        // The host's name stands in for its machine ID, which is not for others to know.
        let (host, mut node) = (process.host.as_deref().unwrap_or_default(), Crc::new());
        node.update(host.as_bytes());
        row!(batch, Node: node.sum(), node.sum(), host, host);
        row!(batch, Lost: UNFINISHED, doubts::UNFINISHED, None::<u64>, process.start);
        let mut database = Self {
            file,
            guid,
            anchor: None,
            rows: Rows::new(style),
            records: Records::new(Catalogue::new(
                batch,
                node.sum(),
                process.pid,
                style.kernel_names,
            )),
            last_loss: UNFINISHED,
            left_out: LeftOut::default(),
            latest: process.start,
            uncommitted: 0,
            process,
        };
        database.describe(None);
        database.flush()?;
        Ok(database)
    }

    pub fn take(&mut self, record: &Record, names: &mut KernelNames) -> io::Result<()> {
        let Self { rows, records, .. } = self;
        let mut placement = Placement::default();
        match &record.event {
            Event::Thread(thread) => {
                records.catalogue.name_thread(thread.tid, Some(&thread.name));
                self.process.rename(thread);
            }
            Event::Clock(anchor) if anchor.origin != AnchorOrigin::Estimated => {
                self.anchor = self.anchor.or(Some(*anchor));
            }
            Event::Counter(counter) => records.reading(counter),
            Event::Work(work) => placement = work.placement,
            event => self.left_out.count(event),
        }
        match rows.of(record, names) {
            Some(Row::Agent(agent)) => records.catalogue.describe_agent(agent),
            Some(Row::Call { head, kind, call, .. }) => records.call(&head, &kind, call),
            Some(Row::Marker { head, operation, message }) => {
                records.marker(&head, operation, &message);
            }
            Some(Row::Dispatch(dispatch)) => records.dispatch(&dispatch),
            Some(Row::Copy { head, copy, .. }) => records.copy(&head, &copy, placement),
            Some(Row::Memory { head, memory }) => records.memory(&head, memory),
            Some(Row::CodeObject(code)) => records.catalogue.code_object(code),
            Some(Row::Loss { cause, count, time }) => self.lose(cause, count, time),
            Some(Row::Sample(_) | Row::SideFile(_)) | None => {}
        }
        self.latest = self.latest.max(record.event.interval().unwrap_or_default().end);
        let batch = &mut self.records.catalogue.batch;
        if batch.is_full() { self.file.insert(batch) } else { Ok(()) }
    }

    fn lose(&mut self, cause: &str, count: Option<u64>, time: Nanos) {
        self.last_loss += 1;
        row!(self.records.catalogue.batch, Lost: self.last_loss, cause, count, time);
    }

    /// Of the command line there is only the program's name, and there is no environment.
    fn describe(&mut self, end: Option<&ProcessEnd>) {
        let (process, it) = (&self.process, &mut self.records.catalogue);
        let own = OwnFacts::of(process, self.anchor).to_extdata();
        let until = end.map_or(self.latest, |end| end.time.max(self.latest));
        row!(it.batch, Process: it.pid, it.node, it.pid, process.start, until, process.start,
            until, process.name.as_deref().unwrap_or(NO_COMMAND), &*own);
        let counts = end.into_iter().flat_map(|end| end.account.counts());
        let mut account: Value = counts.collect();
        account["complete"] = end.is_some().into();
        account["left_out"] = self.left_out.counts().collect();
        let account = account.to_string();
        row!(it.batch, Metadata: ACCOUNT, "rocspan.account", &*account);
    }

    /// Makes what has come outlive this process, if the database is in its place.
    pub fn flush(&mut self) -> io::Result<()> {
        let is_idle = self.uncommitted == 0 && self.records.catalogue.batch.is_empty();
        if is_idle || !self.file.is_in_place() {
            return Ok(());
        }
        self.describe(None);
        self.file.insert(&mut self.records.catalogue.batch)?;
        self.file.commit()?;
        self.uncommitted = 0;
        Ok(())
    }

    /// Writes the last rows. It still says that it is unfinished.
    pub fn end(&mut self, end: &ProcessEnd) -> io::Result<()> {
        if end.account.evicted > 0 {
            self.lose(doubts::EVICTED, Some(end.account.evicted), end.time);
        }
        self.describe(Some(end));
        self.file.insert(&mut self.records.catalogue.batch)?;
        self.file.commit()
    }

    pub fn close(self) -> io::Result<Closed> {
        let (table, suffix) = (Table::Lost.name(), suffix(&self.guid));
        self.file.run(&format!("DELETE FROM {table}{suffix} WHERE id = {UNFINISHED}"))?;
        self.file.close()
    }
}

/// Tells the run from every other. Like rocprofv3's, it is a UUID of version 7 with the
/// milliseconds of the process's start.
fn guid(start: Nanos) -> String {
    let (time, random) = (start / 1_000_000, RandomState::new());
    let (high, low) = (random.hash_one(0), random.hash_one(1));
    let (version, variant) = (0x7000 | (high & 0xfff), 0x8000 | (high >> 50));
    format!("{:08x}-{:04x}-{version:x}-{variant:x}-{:012x}", time >> 16, time & 0xffff, low >> 16)
}
