//! `rocpd convert` puts the rows of several databases into one table, each with its `Guid`.

use foldhash::HashMap;
use rocspan_collector::record::{Event, Nanos};

use super::agents::Agents;
use super::processes::Processes;
use super::table::{Column, Table};
use crate::import::InputError;
use crate::import::importer::Importer;
use crate::rocprofv3::csv::columns;

/// What the rows of one `Guid` share. Threads, agents and IDs mean nothing beyond it.
pub struct Source {
    pub agents: Agents,
    pub processes: Processes,
    /// By start and end, where the table of allocations has them.
    pub scratch_bytes: HashMap<(Nanos, Nanos), u64>,
}

pub struct Sources {
    prefix: String,
    /// The first is that of rows without a `Guid`.
    all: Vec<Source>,
    by_guid: HashMap<Vec<u8>, usize>,
    current: usize,
}

impl Sources {
    pub fn new(prefix: &str) -> Self {
        let (all, by_guid, current) = Default::default();
        let mut sources = Self { prefix: prefix.into(), all, by_guid, current };
        sources.add(Agents::default());
        sources
    }

    /// That of the latest row.
    pub fn current(&mut self) -> &mut Source {
        &mut self.all[self.current]
    }

    /// Turns to that of the table's current row.
    pub fn turn_to(&mut self, table: &Table<'_>, guid: Option<Column>) -> &mut Source {
        let guid = guid.map(|column| table.bytes(column).trim_ascii());
        self.current = match guid.filter(|guid| !guid.is_empty()) {
            None => 0,
            Some(guid) => self.by_guid.get(guid).copied().unwrap_or_else(|| {
                self.by_guid.insert(guid.into(), self.all.len());
                self.add(self.all[0].agents.clone())
            }),
        };
        self.current()
    }

    pub fn read_agents(&mut self, table: &mut Table<'_>) -> Result<(), InputError> {
        let guid = table.optional(columns::GUID);
        while table.next_row()? {
            self.turn_to(table, guid).agents.take(table)?;
        }
        self.all.iter_mut().for_each(|source| source.agents.number());
        Ok(())
    }

    pub fn finish(self, importer: &mut Importer<'_>) {
        for Source { agents, processes, .. } in self.all {
            for key in processes.all {
                let preamble = &mut importer.traced(key).preamble;
                preamble.extend(agents.0.iter().cloned().map(Box::new).map(Event::Agent));
            }
        }
    }

    fn add(&mut self, agents: Agents) -> usize {
        let processes = Processes::new(&self.prefix, !self.all.is_empty());
        self.all.push(Source { agents, processes, scratch_bytes: HashMap::default() });
        self.all.len() - 1
    }
}
