//! The tables that others refer to: processes, threads and agents.

use foldhash::{HashMap, HashSet};
use rocspan_collector::identity;
use rocspan_collector::record::{AgentId, Event, Process, ProcessKey, Text, Thread, Tid};
use serde_json::Value;

use super::database::{Fault, Tables};
use crate::import::InputError;
use crate::import::importer::{Importer, InputFile};
use crate::rocprofv3::agent;

/// Each by the ID of its row.
#[derive(Default)]
pub struct Info {
    processes: HashMap<u64, ProcessKey>,
    threads: HashMap<u64, Tid>,
    agents: HashMap<u64, AgentId>,
}

impl Info {
    pub fn read(
        tables: &Tables,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> Result<Self, InputError> {
        let mut info = Self::default();
        let sql = "SELECT p.id, p.pid, p.command, n.hostname, p.environment
            FROM {rocpd_info_process} p LEFT JOIN {rocpd_info_node} n ON n.id = p.nid";
        tables.each_row(sql, |row| {
            let command = row.text(2);
            let program = command.split_whitespace().next().and_then(|p| p.rsplit('/').next());
            let environment = serde_json::from_slice(row.bytes(4)).unwrap_or(Value::Null);
            let process = Process {
                pid: row.whole(1)?,
                name: program.and_then(filled),
                host: filled(&row.text(3)),
                source: "rocpd".into(),
                job: identity::job(|name| environment[name].as_str()),
                properties: identity::visible_devices(|name| environment[name].as_str()),
                ..Process::default()
            };
            info.processes.insert(row.whole(0)?, importer.add_process(process, file));
            Ok(())
        })?;

        tables.each_row("SELECT id, pid, tid, name FROM {rocpd_info_thread}", |row| {
            let tid = row.whole(2)?;
            info.threads.insert(row.whole(0)?, tid);
            if let Some(name) = filled(&row.text(3)) {
                importer.push(info.process(row.whole(1)?)?, Event::Thread(Thread { tid, name }))?;
            }
            Ok(())
        })?;

        let sql = "SELECT id, pid, coalesce(logical_index, absolute_index, id), type, type_index,
            name, product_name, extdata FROM {rocpd_info_agent}
            ORDER BY type NOT IN ('CPU', 'GPU'), id";
        let mut taken = HashSet::default();
        tables.each_row(sql, |row| {
            let (mut id, kind) = (AgentId(row.whole(2)?), agent::kind(&row.text(3)));
            // A network card is no node of the driver's, and may be numbered from 0 again.
            if !taken.insert((row.whole::<u64>(1)?, id)) {
                id = AgentId(agent::UNLISTED.saturating_add(row.whole(0)?));
            }
            let json = serde_json::from_slice(row.bytes(7)).unwrap_or(Value::Null);
            let mut agent = agent::from_json(id, kind, row.maybe(4)?.unwrap_or(0), &json);
            (agent.name, agent.product) = ((*row.text(5)).into(), (*row.text(6)).into());
            info.agents.insert(row.whole(0)?, id);
            Ok(importer.push(info.process(row.whole(1)?)?, Event::Agent(Box::new(agent)))?)
        })?;
        Ok(info)
    }

    pub fn process(&self, id: u64) -> Result<ProcessKey, Fault> {
        let missing = || format!("process {id} is not in rocpd_info_process").into();
        self.processes.get(&id).copied().ok_or_else(missing)
    }

    pub fn any_process(&self) -> Option<ProcessKey> {
        self.processes.values().min().copied()
    }

    /// rocprofv3 gives a thread's row the thread's own ID, so a missing row costs nothing.
    pub fn thread(&self, id: Option<u64>) -> Tid {
        id.map_or(0, |id| self.threads.get(&id).copied().unwrap_or(id as Tid))
    }

    /// The same holds for agents.
    pub fn agent(&self, id: Option<u64>) -> Option<AgentId> {
        id.map(|id| self.agents.get(&id).copied().unwrap_or(AgentId(id as u32)))
    }
}

fn filled(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| text.into())
}
