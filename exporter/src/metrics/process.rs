//! What the meter keeps about one process.

use foldhash::HashMap;
use rocspan_collector::record::{Agent, AgentId, Anchor, Fields, Nanos, Process};

use super::gpu_id;
use super::owners::Owners;
use super::pending::Queue;
use super::series::{Key, Series};

/// More than any machine has.
const MAX_AGENTS: usize = 256;

#[derive(Default)]
pub struct ProcessState {
    /// The labels that all its series have.
    pub owner: Fields,
    /// Those of its busy time, which processes that inherit one rank have in common.
    pub busy_owner: Fields,
    /// Its ID, until it ends.
    pub living_pid: Option<u32>,
    pub anchor: Option<Anchor>,
    pub start: Nanos,
    /// Whether its source says when it has pending work.
    pub reports_pending: bool,
    /// By `gpu_id`.
    pub pending: HashMap<u32, Queue>,
    agents: Vec<Agent>,
    gpu_ids: HashMap<AgentId, Option<u32>>,
    /// Its share of each memory gauge, which processes with the same labels add up in.
    held: HashMap<Key, u64>,
}

impl ProcessState {
    pub fn new(owner: Fields, busy_owner: Fields, process: &Process) -> Self {
        Self {
            owner,
            busy_owner,
            living_pid: Some(process.pid),
            start: process.start,
            reports_pending: process.source.as_str() == "runtime",
            ..Self::default()
        }
    }

    pub fn add_agent(&mut self, agent: &Agent) {
        self.agents.retain(|known| known.id != agent.id);
        if self.agents.len() < MAX_AGENTS {
            let Agent { id, kind, ordinal, .. } = *agent;
            let pci_address = agent.pci_address.clone();
            self.agents.push(Agent { id, kind, ordinal, pci_address, ..Agent::default() });
        }
        self.gpu_ids.clear();
    }

    pub fn unix_ns(&self, time: Nanos) -> u64 {
        self.anchor.map_or(time, |anchor| anchor.to_unix(time))
    }

    #[inline]
    pub fn gpu(&mut self, agent: AgentId, on_host: &[String], owners: &mut Owners) -> Option<u32> {
        if self.gpu_ids.len() > MAX_AGENTS {
            self.gpu_ids.clear();
        }
        *self.gpu_ids.entry(agent).or_insert_with(|| {
            gpu_id::of(agent, &self.agents, on_host)
                .filter(|gpu| owners.admit_gpu(&self.owner, *gpu))
        })
    }

    /// Sets its share of what is in use on a GPU.
    pub fn hold(&mut self, key: Key, bytes: u64, series: &mut Series) {
        let before = self.held.insert(key.clone(), bytes).unwrap_or(0);
        series.at(key).subtract(before).add(bytes);
    }

    /// The driver takes back what a process held when it ends.
    pub fn release_memory(&mut self, series: &mut Series) {
        for (key, bytes) in self.held.drain() {
            series.at(key).subtract(bytes);
        }
    }
}
