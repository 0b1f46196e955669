//! The spans and events of what GPUs do.

use foldhash::HashMap;
use rocspan_collector::record::{
    Agent, AgentId, Kernel, Links, Memory, MemoryAction, Nanos, Operation, Pool, Registers,
    Transfer, Unreported, Work,
};

use super::draft::{Attributes, Draft, Moment, Role};
use super::host::{CATEGORY, CORRELATION, add_collective};
use super::{code, collectives, graphs};
use crate::kernel_name::KernelNames;

#[derive(Default)]
pub struct Agents(HashMap<AgentId, Agent>);

impl Agents {
    pub fn add(&mut self, agent: &Agent) {
        self.0.insert(agent.id, agent.clone());
    }

    pub fn work(&self, work: &Work, links: &Links, names: &mut KernelNames) -> Draft {
        let mut attributes = Attributes::with_capacity(22);
        let (name, dispatch) = match &work.operation {
            Operation::Kernel(kernel) => {
                let name = names.get(&kernel.name);
                attributes.word(CATEGORY, "kernel");
                attributes.text("rocm.kernel.name", &name.full);
                (name.short.as_str(), kernel.dispatch_id)
            }
            Operation::Transfer(transfer) => {
                attributes.word(CATEGORY, "copy");
                (transfer.direction.label(), None)
            }
        };
        self.add_agent(&mut attributes, work.placement.agent);
        attributes.known("rocm.stream", work.placement.stream);
        attributes.known("rocm.queue", work.placement.queue);
        attributes.known(CORRELATION, Some(work.correlation).filter(|it| *it != 0));
        attributes.known("rocm.launch_delay_ns", links.launch_delay(work));
        add_collective(&mut attributes, links);
        code::add(&mut attributes, work);
        collectives::add(&mut attributes, work);
        graphs::add_node(&mut attributes, work, links);
        let time = attributes.times(work.time, links.damage);
        match &work.operation {
            Operation::Kernel(kernel) => add_kernel(&mut attributes, kernel),
            Operation::Transfer(transfer) => self.add_transfer(&mut attributes, transfer),
        }
        Draft { dispatch, ..Draft::new(Role::Record(links.id), name, time, attributes) }
    }

    /// `attributes` are those of its thread.
    pub fn memory(&self, memory: &Memory, mut attributes: Attributes) -> Moment {
        let pool = if memory.pool == Pool::Scratch { "scratch" } else { "memory" };
        attributes.word(CATEGORY, pool);
        if let Some(agent) = memory.agent.or(memory.usage.map(|usage| usage.agent)) {
            attributes.text("rocm.memory.owner", &self.label(agent));
        }
        attributes.known("rocm.memory.bytes", memory.bytes);
        attributes.known("rocm.memory.in_use_bytes", memory.usage.map(|usage| usage.bytes));
        attributes.known("rocm.memory.flags", memory.flags);
        attributes.known("rocm.queue", memory.queue);
        attributes.number("rocm.duration_ns", memory.time.duration());
        let action = match memory.action {
            MemoryAction::Allocate => "Allocate",
            MemoryAction::Free => "Free",
            MemoryAction::Reclaim => "Reclaim",
        };
        Moment::new(&format!("{action} {pool}"), memory.time.start, attributes).standing_for(1)
    }

    fn add_agent(&self, attributes: &mut Attributes, id: AgentId) {
        let Some(agent) = self.0.get(&id) else { return attributes.number("rocm.agent", id.0) };
        attributes.number("rocm.gpu", agent.ordinal);
        if let Some(id) = agent.uuid.as_ref().or(agent.pci_address.as_ref()) {
            attributes.text("hw.id", id);
        }
        if let Some(model) = [&agent.product, &agent.name].iter().find(|it| !it.is_empty()) {
            attributes.text("hw.model", model);
        }
    }

    fn add_transfer(&self, attributes: &mut Attributes, transfer: &Transfer) {
        attributes.known("rocm.copy.bytes", transfer.bytes);
        for (key, agent) in
            [("rocm.copy.source", transfer.source), ("rocm.copy.destination", transfer.destination)]
        {
            if let Some(agent) = agent {
                attributes.text(key, &self.label(agent));
            }
        }
    }

    fn label(&self, id: AgentId) -> String {
        self.0.get(&id).map_or_else(|| format!("Agent {}", id.0), Agent::label)
    }
}

/// Names every field, so that a new one does not compile until it is handled here.
fn add_kernel(attributes: &mut Attributes, kernel: &Kernel) {
    const GRID: [&str; 3] = ["rocm.grid.x", "rocm.grid.y", "rocm.grid.z"];
    const WORKGROUP: [&str; 3] = ["rocm.workgroup.x", "rocm.workgroup.y", "rocm.workgroup.z"];
    let Kernel {
        name: _,           // the span has it demangled
        kernel_id: _,      // it means nothing outside its process
        code_object_id: _, // nor does this
        dispatch_id,
        grid,
        workgroup,
        lds_bytes,
        scratch_bytes,
        registers: Registers { vgpr, accum_vgpr, sgpr },
        counters,
    } = kernel;
    attributes.known("rocm.dispatch_id", *dispatch_id);
    for axis in 0..3 {
        attributes.known(GRID[axis], grid.map(|sizes| sizes[axis]));
        attributes.known(WORKGROUP[axis], workgroup.map(|sizes| sizes[axis]));
    }
    attributes.known("rocm.lds_bytes", *lds_bytes);
    attributes.known("rocm.scratch_bytes", *scratch_bytes);
    attributes.known("rocm.vgpr", *vgpr);
    attributes.known("rocm.accum_vgpr", *accum_vgpr);
    attributes.known("rocm.sgpr", *sgpr);
    for counter in counters {
        attributes.real(format!("rocm.counter.{}", counter.name), counter.value);
    }
}

pub fn unreported(missing: &Unreported, launched: Nanos) -> Moment {
    let mut attributes = Attributes::default();
    attributes.word(CATEGORY, "unreported");
    attributes.number(CORRELATION, missing.correlation);
    attributes.number("rocspan.count", missing.count);
    Moment::new("Work never reported", launched, attributes)
}
