//! The `gpu_id` of AMD's device-metrics-exporter, which is AMD SMI's index: a GPU's place among
//! all of its host's, in the order of their PCI addresses. HIP's ordinal is another number, and
//! changes with the devices that a process may see.

use rocspan_collector::record::{Agent, AgentId, AgentKind};

/// The PCI addresses of this host's AMD GPUs. Containers see them too.
pub fn on_this_host() -> Vec<String> {
    let entries = std::fs::read_dir("/sys/bus/pci/drivers/amdgpu").into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name.contains(':')).collect()
}

/// `None` if the agent is no GPU. `agents` are those that the process reported, and `on_host`
/// the addresses from [`on_this_host`].
pub fn of(id: AgentId, agents: &[Agent], on_host: &[String]) -> Option<u32> {
    let Some(agent) = agents.iter().find(|agent| agent.id == id) else { return Some(id.0) };
    let gpus = || agents.iter().filter(|agent| agent.kind == AgentKind::Gpu);
    let cpus = agents.iter().filter(|agent| agent.kind == AgentKind::Cpu).count() as u32;
    let listed: Vec<_> = gpus().filter_map(|gpu| gpu.pci_address.as_deref()).collect();
    let on_host: Vec<_> = on_host.iter().map(String::as_str).collect();
    // The driver numbers its nodes without gaps, so a gap is a GPU that was hidden.
    let is_whole = gpus().all(|gpu| (gpu.id.0 as usize) < cpus as usize + listed.len());
    let all = if listed.iter().all(|address| on_host.contains(address)) {
        Some(on_host)
    } else {
        is_whole.then_some(listed)
    };
    let place = agent.pci_address.as_deref().zip(all);
    let place = place.map(|(own, all)| all.iter().filter(|other| **other < own).count() as u32);
    let by_node =
        if cpus > 0 && agent.pci_address.is_some() { id.0.checked_sub(cpus) } else { None };
    (agent.kind == AgentKind::Gpu).then(|| place.or(by_node).unwrap_or(agent.ordinal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_numbered_by_address_whichever_are_visible() {
        let cpu = Agent { kind: AgentKind::Cpu, ..Agent::default() };
        let gpu = |node, address: &str| Agent {
            id: AgentId(node),
            pci_address: Some(address.into()),
            ..Agent::default()
        };
        let all = [cpu.clone(), gpu(1, "0000:c1:00.0"), gpu(2, "0000:05:00.0")];
        assert_eq!([0, 1, 2].map(|id| of(AgentId(id), &all, &[])), [None, Some(1), Some(0)]);

        let only = [cpu, gpu(3, "0000:c1:00.0")];
        let on_host = ["0000:e5:00.0", "0000:c1:00.0", "0000:05:00.0"].map(String::from);
        assert_eq!(of(AgentId(3), &only, &on_host), Some(1));
        assert_eq!(of(AgentId(3), &only, &[]), Some(2));
    }
}
