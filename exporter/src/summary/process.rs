//! One process's use of its GPUs.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::classify::CollectiveKernels;
use rocspan_collector::record::{
    Agent, AgentId, AgentKind, Event, Links, Operation, Process, Record, RecordCounts, RecordId,
    Tid, Work,
};

use super::GAPS;
use super::gaps::{Gap, Next};
use super::host_log::HostLog;
use super::model::{Gpu, HostActivity, IdleGap, Place, Summary};
use super::trust::Launches;
use super::usage::Usage;

#[derive(Default)]
pub struct ProcessState {
    process: Process,
    agents: HashMap<AgentId, Agent>,
    gpus: BTreeMap<AgentId, Usage>,
    /// A GPU that has run nothing, and has only been through the pauses.
    unused: Usage,
    calls: HostLog,
    ranges: HostLog,
    /// The threads of the ranges that are not yet summed up.
    range_threads: HashMap<RecordId, Tid>,
    collectives: CollectiveKernels,
    launches: Launches,
}

impl ProcessState {
    pub fn live() -> Self {
        Self { unused: Usage::live(), ..Self::default() }
    }

    pub fn take(&mut self, Record { event, links, .. }: &Record) {
        let gaps = self.gpus.values().map(|gpu| &gpu.gaps);
        match event {
            Event::Process(process) => self.process = (**process).clone(),
            Event::Agent(agent) => _ = self.agents.insert(agent.id, (**agent).clone()),
            Event::Call(call) if links.caller.is_none() => {
                self.launches.call(call, links);
                self.calls.add((call.thread, call.time, &call.name), gaps);
            }
            Event::Range(range) => _ = self.range_threads.insert(links.id, range.thread),
            Event::RangeSummary(range) => {
                let thread = links.range.and_then(|id| self.range_threads.remove(&id));
                self.ranges.add((thread.unwrap_or(0), range.time, &range.name), gaps);
            }
            Event::Work(work) => self.work(work, links),
            Event::Pause(pause) if pause.time.duration() > 0 => {
                self.gpus
                    .values_mut()
                    .chain([&mut self.unused])
                    .for_each(|it| it.pause(pause.time));
            }
            _ => {}
        }
    }

    fn work(&mut self, work: &Work, links: &Links) {
        if work.time.start == 0 || work.time.duration() == 0 {
            return;
        }
        let is_collective = match &work.operation {
            Operation::Kernel(kernel) => self.collectives.contains(&kernel.name),
            Operation::Transfer(_) => false,
        };
        let next =
            links.launch.as_ref().map(|it| Next { thread: it.thread, launched: it.time.end });
        let gpu = self.gpus.entry(work.placement.agent).or_insert_with(|| self.unused.clone());
        gpu.work(work.time, is_collective, next);
    }

    /// Adds what is known of the process to `summary`.
    pub fn end(self, account: &RecordCounts, summary: &mut Summary) {
        let missing = summary.trust.add(&self.process, account, &self.launches);
        summary.trust.paused_ns =
            summary.trust.paused_ns.saturating_add(self.unused.busy_or_paused_ns());
        for (id, gpu) in &self.gpus {
            let agent = self.agents.get(id);
            if agent.is_some_and(|agent| agent.kind != AgentKind::Gpu) {
                continue;
            }
            let place = Place {
                host: self.process.node().map(Into::into),
                pid: self.process.pid,
                rank: self.process.job.rank,
                gpu: agent.map_or_else(|| format!("Agent {}", id.0), Agent::label),
            };
            let gaps = gpu.longest_gaps(GAPS);
            summary.idle_gaps.extend(gaps.map(|gap| self.explained(&gap, &place, account)));
            summary.gpus.push(Gpu {
                place,
                name: agent.map(|agent| agent.name.to_string()).filter(|name| !name.is_empty()),
                pci_address: agent.and_then(|agent| agent.pci_address.as_deref()).map(Into::into),
                span_ns: gpu.span_ns(),
                busy_ns: gpu.busy.total(),
                collective_ns: gpu.collectives.total(),
                incomplete: missing,
            });
        }
    }

    fn explained(&self, gap: &Gap, place: &Place, account: &RecordCounts) -> IdleGap {
        let host = match self.calls.longest_in(gap) {
            _ if gap.next.is_some_and(|next| next.launched <= gap.time.start) => {
                HostActivity::Ahead
            }
            Some(it) => HostActivity::InCall { call: it.name.to_string(), call_ns: it.covers(gap) },
            None if account.calls == 0 => HostActivity::NotTraced,
            None => HostActivity::NoLongCall,
        };
        IdleGap {
            place: place.clone(),
            start_ns: gap.time.start,
            offset_ns: gap.time.start.saturating_sub(self.process.start),
            duration_ns: gap.time.duration(),
            host,
            range: self.ranges.innermost_around(gap).map(|range| range.name.to_string()),
        }
    }
}
