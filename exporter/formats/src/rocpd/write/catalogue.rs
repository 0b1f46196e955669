//! The rows that others refer to: strings, threads, agents, queues, streams, kernels and counters.
//! Each is added when it is first needed.

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::{Agent, AgentId, AgentKind, CodeObject, Text, Tid};
use serde_json::json;

use super::batch::{Batch, row};
use super::tables::Table;
use crate::rocprofv3::agent::UNLISTED;
use crate::rocprofv3::rows::Dispatch;
use crate::rocprofv3::{NameForm, agents, truncated_descriptor, vocabulary};

/// So many strings or streams are remembered. One that is forgotten just gets its row again.
const REMEMBERED: usize = 1 << 16;
/// The host's end of a copy, in a recording that lists no CPU.
const UNLISTED_HOST: AgentId = AgentId(UNLISTED - 1);

pub struct Catalogue {
    pub batch: Batch,
    /// The IDs of the rows of the host and of the process.
    pub node: u32,
    pub pid: u32,
    form: NameForm,
    strings: HashMap<Box<str>, u64>,
    last_string: u64,
    threads: HashSet<Tid>,
    agents: HashMap<AgentId, AgentKind>,
    lines: HashSet<(Table, u64)>,
    /// By the ID that the source gave, and the name: the ID in this file.
    kernels: HashMap<(u64, Text), u64>,
    kernel_ids: HashSet<u64>,
    counters: HashMap<(Option<AgentId>, Text), u64>,
    tracks: HashMap<(Tid, u64), u64>,
}

impl Catalogue {
    pub fn new(batch: Batch, node: u32, pid: u32, form: NameForm) -> Self {
        let (strings, threads, agents, lines, kernels, kernel_ids, counters, tracks) =
            Default::default();
        let last_string = 0;
        Self {
            batch,
            node,
            pid,
            form,
            strings,
            last_string,
            threads,
            agents,
            lines,
            kernels,
            kernel_ids,
            counters,
            tracks,
        }
    }

    pub fn string(&mut self, text: &str) -> u64 {
        if let Some(id) = self.strings.get(text) {
            return *id;
        }
        if self.strings.len() == REMEMBERED {
            self.strings.clear();
        }
        self.last_string += 1;
        self.strings.insert(text.into(), self.last_string);
        row!(self.batch, String: self.last_string, text);
        self.last_string
    }

    pub fn thread(&mut self, tid: Tid) -> Tid {
        if !self.threads.contains(&tid) {
            self.name_thread(tid, None);
        }
        tid
    }

    pub fn name_thread(&mut self, tid: Tid, name: Option<&str>) {
        self.threads.insert(tid);
        row!(self.batch, Thread: tid, self.node, self.pid, tid, name);
    }

    pub fn describe_agent(&mut self, agent: &Agent) {
        self.agents.insert(agent.id, agent.kind);
        let number = |name| agent.properties.get(name).and_then(|it| it.parse::<u64>().ok());
        let text = |name| agent.properties.get(name).unwrap_or_default();
        let kind = (agent.kind != AgentKind::Other).then(|| vocabulary::agent_type(agent.kind));
        let (id, described) = (agent.id.0, agents::to_json(agent).to_string());
        row!(self.batch, Agent: id, self.node, self.pid, kind,
            number("node_id").unwrap_or(id.into()), id, agent.ordinal, number("device_id"),
            &*agent.name, text("model_name"), text("vendor_name"), &*agent.product, &*agent.product,
            &*described);
    }

    /// AMD's views drop a row whose agent is not listed, so one that was never introduced is implied.
    pub fn agent(&mut self, id: Option<AgentId>, kind: AgentKind) -> u32 {
        let id = id.unwrap_or(UNLISTED_HOST);
        if !self.agents.contains_key(&id) {
            let ordinal = self.agents.values().filter(|known| **known == kind).count() as u32;
            self.describe_agent(&Agent { id, kind, ordinal, ..Agent::default() });
        }
        id.0
    }

    pub fn queue(&mut self, id: Option<u64>) -> Option<u64> {
        if let Some(name) = self.new_line(Table::Queue, "Queue", id?) {
            row!(self.batch, Queue: id, self.node, self.pid, &*name);
        }
        id
    }

    pub fn stream(&mut self, id: Option<u64>) -> Option<u64> {
        if let Some(name) = self.new_line(Table::Stream, "Stream", id?) {
            row!(self.batch, Stream: id, self.node, self.pid, &*name);
        }
        id
    }

    /// The name of a queue or stream that needs a row.
    fn new_line(&mut self, table: Table, noun: &str, id: u64) -> Option<String> {
        if self.lines.len() == REMEMBERED {
            self.lines.clear();
        }
        let name = || if id == 0 { format!("Default {noun}") } else { format!("{noun} {id}") };
        self.lines.insert((table, id)).then(name)
    }

    /// The kernel's ID: the source's, unless another kernel has that.
    pub fn symbol(&mut self, dispatch: &Dispatch<'_>) -> u64 {
        let kernel = dispatch.kernel;
        let key = (dispatch.kernel_id, kernel.name.clone());
        if let Some(id) = self.kernels.get(&key) {
            return *id;
        }
        let spare = (1 << 32) + self.kernels.len() as u64..;
        let mut ids = std::iter::once(key.0).chain(spare);
        let id = ids.find(|id| self.kernel_ids.insert(*id)).unwrap_or_default();
        self.kernels.insert(key, id);
        let [symbol, shown] =
            [NameForm::Mangled, self.form].map(|form| form.of(&kernel.name, dispatch.name));
        let names = json!({
            "kernel_id": id, "formatted_kernel_name": &*shown,
            "truncated_kernel_name": truncated_descriptor(&dispatch.name.full),
            "demangled_kernel_name": vocabulary::descriptor(&dispatch.name.full),
        });
        let (shown, names) = (&*shown, names.to_string());
        let registers = kernel.registers;
        row!(self.batch, Symbol: id, self.node, self.pid, kernel.code_object_id, &*symbol, shown, registers.sgpr,
            registers.vgpr, registers.accum_vgpr, &*names);
        id
    }

    pub fn code_object(&mut self, code: &CodeObject) {
        let agent = code.agent.map(|agent| self.agent(Some(agent), AgentKind::Gpu));
        let mut schemes = [("file:", "FILE"), ("memory:", "MEMORY")].into_iter();
        let storage = schemes.find_map(|(scheme, it)| code.uri.starts_with(scheme).then_some(it));
        row!(self.batch, CodeObject: code.id, self.node, self.pid, agent, &*code.uri,
            code.load_address, code.load_bytes, storage);
    }

    pub fn counter(&mut self, agent: Option<AgentId>, name: &Text) -> u64 {
        let next = self.counters.len() as u64 + 1;
        let id = *self.counters.entry((agent, name.clone())).or_insert(next);
        if id == next {
            let agent = agent.map(|agent| self.agent(Some(agent), AgentKind::Gpu));
            row!(self.batch, Counter: id, self.node, self.pid, agent, agent.map(|_| "GPU"),
                &**name, &**name, "ABS");
        }
        id
    }

    /// Where a thread's samples of one name go.
    pub fn track(&mut self, thread: Tid, name: &str) -> u64 {
        let (thread, name) = (self.thread(thread), self.string(name));
        let next = self.tracks.len() as u64 + 1;
        let id = *self.tracks.entry((thread, name)).or_insert(next);
        if id == next {
            row!(self.batch, Track: id, self.node, self.pid, thread, name);
        }
        id
    }
}
