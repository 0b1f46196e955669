//! CPUs and GPUs, numbered as HIP numbers them.

use std::borrow::Cow;

use rocspan_wire::records::{NO_AGENT, pairs};

use super::held::cut;
use crate::record::{Agent, AgentId, AgentKind, Fields};

/// Eight GPUs of eight partitions each, with their CPUs, are under a hundred nodes.
const MAX_NODES: u32 = 256;
/// An agent has no more facts than this, and none that is longer.
const MAX_FACTS: usize = 64;
const MAX_FACT_BYTES: usize = 256;

type Facts<'a> = [(&'a str, Cow<'a, str>)];

/// The agent with this node number, unless that is unknown or cannot be true.
#[inline]
pub fn agent(node: u32) -> Option<AgentId> {
    (node < MAX_NODES).then_some(AgentId(node))
}

/// The same for work, which has an agent in any case.
#[inline]
pub fn gpu(node: u32) -> AgentId {
    agent(node).unwrap_or(AgentId(NO_AGENT))
}

/// From the tail of [`rocspan_wire::records::Agents`].
pub fn read(tail: &[u8]) -> Vec<Agent> {
    let facts: Vec<_> = pairs(tail).collect();
    let mut groups = facts.chunk_by(|_, next| next.0 != "node");
    let visible = groups.next().unwrap_or_default().iter().find(|(_, list)| !list.is_empty());
    let mut agents: Vec<_> = groups.take(MAX_NODES as usize).map(describe).collect();
    agents.retain(|it| agent(it.id.0).is_some());
    for kind in [AgentKind::Cpu, AgentKind::Gpu, AgentKind::Other] {
        let mut of_kind: Vec<_> = agents.iter_mut().filter(|agent| agent.kind == kind).collect();
        let list = match visible {
            Some((_, list)) if kind == AgentKind::Gpu => list,
            _ => "",
        };
        let mut order = chosen(list, &of_kind);
        // HSA can still use the GPUs that HIP does not see. They come after the others.
        order.extend((0..of_kind.len()).filter(|index| !order.contains(index)).collect::<Vec<_>>());
        (0..).zip(order).for_each(|(ordinal, index)| of_kind[index].ordinal = ordinal);
    }
    agents
}

/// The indices of the GPUs that a list such as `HIP_VISIBLE_DEVICES` names. An entry is an index,
/// or part of a UUID. Like HIP, this stops at the first bad one.
fn chosen(list: &str, gpus: &[&mut Agent]) -> Vec<usize> {
    let index = |entry: &str| {
        let has_uuid = |gpu: &Agent| gpu.uuid.as_ref().is_some_and(|uuid| uuid.contains(entry));
        (0..gpus.len()).find(|&index| {
            entry == index.to_string() || entry.contains("GPU-") && has_uuid(gpus[index])
        })
    };
    let mut chosen = Vec::new();
    for index in list.split(',').take(MAX_NODES as usize).map_while(index) {
        if !chosen.contains(&index) {
            chosen.push(index);
        }
    }
    chosen
}

fn describe(facts: &Facts) -> Agent {
    let facts = facts
        .iter()
        .take(MAX_FACTS)
        .map(|(name, value)| (cut(name, MAX_FACT_BYTES), Cow::from(cut(value, MAX_FACT_BYTES))));
    let facts: Vec<_> = facts.collect();
    let text = |name| facts.iter().find(|fact| fact.0 == name).map(|fact| &*fact.1);
    let number = |name| text(name).and_then(|text| text.parse::<u32>().ok()).unwrap_or(0);
    let kind = match number("device") {
        0 => AgentKind::Cpu,
        1 => AgentKind::Gpu,
        _ => AgentKind::Other,
    };
    // HSA counts a CPU's cores as its compute units.
    let (cores, units) =
        if kind == AgentKind::Cpu { (number("cu_count"), 0) } else { (0, number("cu_count")) };
    let simds = number("simd_per_cu");
    let counts = [
        ("cpu_cores_count", cores),
        ("cu_count", units),
        ("simd_count", units.saturating_mul(simds)),
        ("max_waves_per_simd", number("max_waves_per_cu").checked_div(simds).unwrap_or(0)),
    ];
    let as_given =
        facts.iter().filter(|it| !["node", "device", "uuid", "cu_count"].contains(&it.0));
    let counts = counts.map(|(name, count)| (name, Cow::from(count.to_string())));
    let known: Vec<_> = counts.into_iter().chain(as_given.cloned()).collect();
    let topology = topology(number("node"), number("location_id"));
    let further = topology.lines().filter_map(|line| line.split_once(' '));
    let further = further.filter(|(name, _)| known.iter().all(|fact| fact.0 != *name));
    let properties: Fields =
        known.iter().map(|(name, value)| (*name, &**value)).chain(further).collect();
    // A GPU without a UUID has `GPU-XX`.
    let uuid = text("uuid").filter(|uuid| !uuid.ends_with("-XX")).map(Into::into);
    Agent { uuid, ..Agent::from_properties(AgentId(number("node")), kind, 0, properties) }
}

/// What the driver says of a node, as lines of a name and a value. HSA numbers only the nodes
/// that a process may use, so the lines count only if their PCI address is the agent's.
fn topology(node: u32, location: u32) -> String {
    let read = |file| {
        let path = format!("/sys/class/kfd/kfd/topology/nodes/{node}/{file}");
        std::fs::read_to_string(path).unwrap_or_default()
    };
    let lines = read("properties");
    if !lines.lines().any(|line| line == format!("location_id {location}")) {
        return String::new();
    }
    format!("{lines}gpu_id {}model_name {}", read("gpu_id"), read("name"))
}
