//! Tells which process a row is of. Only the tables of calls and counters say.

use foldhash::HashMap;
use rocspan_collector::record::{Nanos, Process, ProcessKey, Tid};

use crate::import::importer::{Importer, InputFile};

/// How far outside a process's other records a row may lie and still be taken for its.
const SLACK: Nanos = 60 * 1_000_000_000;

pub struct Processes {
    /// The run's files have a prefix, so one rocprofv3 wrote them all.
    prefixed: bool,
    /// That prefix is the process ID, unless the user chose another.
    prefix_pid: Option<u32>,
    /// All rows have one `Guid`, so they come from one database.
    has_guid: bool,
    named: HashMap<u32, ProcessKey>,
    of_thread: HashMap<Tid, ProcessKey>,
    /// Holds the rows that cannot be placed, so that their IDs join nothing by accident.
    unknown: Option<ProcessKey>,
    pub all: Vec<ProcessKey>,
}

impl Processes {
    pub fn new(prefix: &str, has_guid: bool) -> Self {
        let prefix_pid = prefix.strip_suffix('_').and_then(|pid| pid.parse().ok());
        let (named, of_thread, unknown, all) = Default::default();
        Self { prefixed: !prefix.is_empty(), prefix_pid, has_guid, named, of_thread, unknown, all }
    }

    /// For a row that names its process.
    pub fn named(
        &mut self,
        (pid, thread): (u32, Tid),
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> ProcessKey {
        let key = *self.named.entry(pid).or_insert_with(|| {
            let key = add(pid, file, importer);
            self.all.push(key);
            key
        });
        if thread != 0 {
            self.of_thread.insert(thread, key);
        }
        key
    }

    /// For a row that names its thread at most.
    pub fn infer(
        &mut self,
        thread: Tid,
        time: Nanos,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> ProcessKey {
        if let Some(key) = self.of_thread.get(&thread) {
            return *key;
        }
        // A child that was given its parent's name replaces some of its files. Its threads' IDs
        // follow its own, which follows its parent's.
        let is_child = |pid: &u32| {
            thread >= *pid && self.named.keys().any(|parent| parent < pid || thread == *pid)
        };
        if let Some(pid) = self.prefix_pid.filter(|pid| *pid != 0).filter(is_child) {
            return self.named((pid, thread), file, importer);
        }
        let key = self.likely(time, importer).unwrap_or_else(|| {
            *self.unknown.get_or_insert_with(|| {
                let pid = self.prefix_pid.filter(|_| self.all.is_empty());
                let key = add(pid.unwrap_or(0), file, importer);
                self.all.push(key);
                key
            })
        });
        if thread != 0 {
            self.of_thread.insert(thread, key);
        }
        key
    }

    /// For a row that is about all the files of the run.
    pub fn first(&mut self, file: &InputFile, importer: &mut Importer<'_>) -> ProcessKey {
        self.all.first().copied().unwrap_or_else(|| self.infer(0, 0, file, importer))
    }

    fn likely(&self, time: Nanos, importer: &mut Importer<'_>) -> Option<ProcessKey> {
        if let Some(key) = self.prefix_pid.and_then(|pid| self.named.get(&pid)) {
            return Some(*key);
        }
        // Without calls, nothing can be joined wrongly.
        if let [only] = self.all[..]
            && (self.has_guid || self.prefixed && !importer.traced(only).coverage.has_calls())
        {
            return Some(only);
        }
        let is_near = |key: &&ProcessKey| {
            importer.span(**key).is_some_and(|span| {
                (span.start.saturating_sub(SLACK)..=span.end.saturating_add(SLACK)).contains(&time)
            })
        };
        let mut near = self.all.iter().filter(|key| Some(**key) != self.unknown).filter(is_near);
        near.next().filter(|_| near.next().is_none()).copied()
    }
}

fn add(pid: u32, file: &InputFile, importer: &mut Importer<'_>) -> ProcessKey {
    importer
        .add_process(Process { pid, source: "rocprofv3-csv".into(), ..Process::default() }, file)
}
