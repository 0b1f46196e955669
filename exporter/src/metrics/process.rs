//! What the meter keeps about one process.

use foldhash::HashMap;
use rocspan_collector::record::{
    Agent, AgentId, Anchor, Fields, Memory, Nanos, Pool, Process, Text,
};

use super::catalogue::Metric;
use super::gpu_id;
use super::series::{Key, Series};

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
            ..Self::default()
        }
    }

    pub fn add_agent(&mut self, agent: &Agent) {
        self.agents.retain(|known| known.id != agent.id);
        self.agents.push(agent.clone());
        self.gpu_ids.clear();
    }

    pub fn unix_ns(&self, time: Nanos) -> u64 {
        self.anchor.map_or(time, |anchor| anchor.to_unix(time))
    }

    pub fn key(&self, metric: Metric, gpu: Option<u32>, name: Option<Text>) -> Key {
        Key { metric, owner: self.owner.clone(), gpu, name }
    }

    pub fn gpu(&mut self, agent: AgentId, on_host: &[String]) -> Option<u32> {
        *self.gpu_ids.entry(agent).or_insert_with(|| gpu_id::of(agent, &self.agents, on_host))
    }

    /// Sets its share of what is in use on a GPU.
    pub fn set_memory_usage(&mut self, memory: &Memory, series: &mut Series, on_host: &[String]) {
        let Some(usage) = memory.usage else { return };
        let Some(gpu) = self.gpu(usage.agent, on_host) else { return };
        let metric = if memory.pool == Pool::Scratch { Metric::Scratch } else { Metric::Memory };
        let key = self.key(metric, Some(gpu), None);
        let before = self.held.insert(key.clone(), usage.bytes).unwrap_or(0);
        series.at(key).subtract(before).add(usage.bytes);
    }

    /// The driver takes back what a process held when it ends.
    pub fn release_memory(&mut self, series: &mut Series) {
        for (key, bytes) in self.held.drain() {
            series.at(key).subtract(bytes);
        }
    }
}
