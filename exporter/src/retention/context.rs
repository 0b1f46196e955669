//! What a file that begins in the middle of a process needs of all that came before.

use std::collections::BTreeMap;

use rocspan_collector::correlate::relink::Relinker;
use rocspan_collector::record::{AgentId, Event, Process, ProcessKey, Record, RecordId, Tid};

/// The names of further threads are not carried over.
const MAX_THREADS: usize = 1 << 16;
/// Nor are further reasons why the trace is not whole.
const MAX_GAPS: usize = 256;

/// The process, its clock, its agents, the names of its threads, and why it is not whole.
#[derive(Default)]
pub struct Metadata {
    pub process: Process,
    clock: Option<Record>,
    agents: BTreeMap<AgentId, Record>,
    threads: BTreeMap<Tid, Record>,
    pub gaps: Vec<Record>,
}

impl Metadata {
    /// Returns whether the record is one of these.
    pub fn take(&mut self, record: &Record) -> bool {
        match &record.event {
            Event::Process(process) => self.process = (**process).clone(),
            Event::Clock(_) => self.clock = Some(record.clone()),
            Event::Agent(agent) => _ = self.agents.insert(agent.id, record.clone()),
            Event::Thread(thread) if self.threads.len() < MAX_THREADS => {
                self.threads.insert(thread.tid, record.clone());
            }
            Event::ThreadEnd(tid) => _ = self.threads.remove(tid),
            Event::Gap(_) if self.gaps.len() < MAX_GAPS => self.gaps.push(record.clone()),
            _ => return false,
        }
        true
    }

    /// How many threads have names.
    pub fn threads(&self) -> usize {
        self.threads.len()
    }

    /// Begins the process in a relinker, where it is shown as `process`.
    pub fn introduce(&self, key: ProcessKey, process: Process, relinker: &mut Relinker) {
        relinker.keep(&Record::new(key, Event::Process(Box::new(process))));
        let metadata = self.clock.iter().chain(self.agents.values()).chain(self.threads.values());
        metadata.chain(&self.gaps).for_each(|record| relinker.keep(record));
    }
}

/// The ranges that are not yet summed up, the outer ones first, each with its end if that has come.
#[derive(Default)]
pub struct OpenRanges(pub BTreeMap<RecordId, (Record, Option<Record>)>);

impl OpenRanges {
    pub fn take(&mut self, record: &Record) {
        match (&record.event, record.links.range) {
            (Event::Range(_), _) => _ = self.0.insert(record.links.id, (record.clone(), None)),
            (Event::RangeEnd(_), Some(id)) => {
                self.0.entry(id).and_modify(|(_, end)| *end = Some(record.clone()));
            }
            (Event::RangeSummary(_), Some(id)) => _ = self.0.remove(&id),
            _ => {}
        }
    }
}
