//! What is known of a process that has not ended, and the rows that are made with that.

use std::sync::Arc;

use foldhash::HashMap;
use rocspan_collector::classify::Activities;
use rocspan_collector::kernel_name::KernelNames;
use rocspan_collector::record::{
    AgentId, AgentKind, Anchor, AnchorOrigin, Event, Operation, Process, Record, RecordCounts,
    Undecided, Work,
};

use super::columns::Row;
use super::pauses::Pauses;

/// What all processes' kernels are called, and what they do.
#[derive(Default)]
pub struct Names {
    kernels: KernelNames,
    activities: Activities,
}

#[derive(Default)]
pub struct ProcessState {
    process: Arc<Process>,
    ordinals: HashMap<AgentId, u32>,
    anchor: Option<Anchor>,
    /// So far. The process's end has the last word.
    pub counts: RecordCounts,
    pub pauses: Pauses,
    pub undecided: Undecided<Row>,
}

impl ProcessState {
    pub fn take(&mut self, record: &Record) {
        self.counts.count(record);
        match &record.event {
            Event::Process(process) => self.process = Arc::new((**process).clone()),
            Event::Thread(thread) if thread.tid == self.process.pid => {
                _ = Arc::make_mut(&mut self.process).rename(thread)
            }
            Event::Agent(agent) if agent.kind == AgentKind::Gpu => {
                self.ordinals.insert(agent.id, agent.ordinal);
            }
            Event::Clock(anchor) => {
                self.anchor = Some(*anchor).filter(|it| it.origin != AnchorOrigin::Estimated);
            }
            _ => {}
        }
    }

    pub fn row(&self, record: &Record, work: &Work, names: &mut Names) -> Row {
        let links = &record.links;
        let thread = links.launch.as_ref().map_or(work.thread, |launch| launch.thread);
        Row {
            key: record.process,
            process: self.process.clone(),
            gpu: self.ordinals.get(&work.placement.agent).copied(),
            anchor: self.anchor,
            work: work.clone(),
            is_timed: !record.event.is_untimed(),
            kernel_name: match &work.operation {
                Operation::Kernel(kernel) => Some(names.kernels.get(&kernel.name).clone()),
                Operation::Transfer(_) => None,
            },
            activity: names.activities.of(&work.operation),
            launch: links.launch.clone(),
            launch_delay: links.launch_delay(work),
            thread,
            operator: links.owners.operator(thread).cloned(),
            annotation: links.owners.annotation().cloned(),
            damage: links.damage,
        }
    }
}
