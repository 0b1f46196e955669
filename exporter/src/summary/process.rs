//! One process's steps, and its use of its GPUs.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::classify::{Activities, Activity};
use rocspan_collector::record::{
    Agent, AgentId, AgentKind, Event, GpuTotals, Links, Process, RangeKind, Record, RecordCounts,
    Work,
};

use super::GAPS;
use super::gaps::{Gap, Next};
use super::graphs::GraphTable;
use super::host_log::HostLog;
use super::idle::{GpuTime, Host};
use super::model::{
    Gpu, HostActivity, IdleCause, IdleGap, Place, ProcessTitle, Straggler, Summary,
};
use super::steps::StepTable;
use super::stuck::StuckTable;
use super::trust::Evidence;
use super::usage::Usage;

#[derive(Default)]
pub struct ProcessState {
    process: Process,
    /// Only the busy time is wanted.
    is_brief: bool,
    agents: HashMap<AgentId, Agent>,
    gpus: BTreeMap<AgentId, (Usage, GpuTime)>,
    /// A GPU that has run nothing, and has only been through the pauses.
    unused: Usage,
    calls: HostLog,
    ranges: HostLog,
    host: Host,
    steps: StepTable,
    graphs: GraphTable,
    work: GpuTotals,
    lateness: Straggler,
    stuck: StuckTable,
    activities: Activities,
    evidence: Evidence,
    /// Whether it has ranges, and whether work has been tied to a launch or a range.
    has_ranges: bool,
    has_tied_work: bool,
}

impl ProcessState {
    pub fn brief() -> Self {
        Self { unused: Usage::live(), is_brief: true, ..Self::default() }
    }

    pub fn take(&mut self, Record { event, links, .. }: &Record) {
        self.evidence.take(event, links);
        match event {
            Event::Process(process) => self.process = (**process).clone(),
            Event::Thread(thread) => _ = self.process.rename(thread),
            Event::Agent(agent) => _ = self.agents.insert(agent.id, (**agent).clone()),
            Event::Work(work) => self.work(work, links),
            Event::Wait(wait) => self.stuck.add(wait),
            Event::Pause(pause) if pause.time.duration() > 0 => {
                let gpus = self.gpus.values_mut().map(|(usage, _)| usage);
                gpus.chain([&mut self.unused]).for_each(|it| it.pause(pause.time));
            }
            _ => {}
        }
        if !self.is_brief {
            self.take_host(event, links);
        }
    }

    /// Whether the work of its ranges is known, so that one without any has none.
    pub fn knows_work_of_ranges(&self, account: &RecordCounts) -> bool {
        !self.has_ranges || self.has_tied_work && self.evidence.has_kernels_traced(account)
    }

    fn take_host(&mut self, event: &Event, links: &Links) {
        self.host.take(event, links);
        let gaps = self.gpus.values().map(|(gpu, _)| &gpu.gaps);
        match event {
            Event::Call(call) if links.caller.is_none() => {
                self.calls.add((call.thread, call.time, &call.name), gaps);
            }
            Event::RangeSummary(range) if range.kind() != RangeKind::Frame => {
                self.has_ranges = true;
                if range.kind() != RangeKind::Replay && !range.owner.is_replayed {
                    self.ranges.add((range.owner.thread, range.time, &range.name), gaps);
                }
                self.steps.range(range);
            }
            _ => {}
        }
        if let Some(collective) = &links.collective {
            let late_ns = if collective.came_last { collective.late_ns } else { 0 };
            self.lateness.collectives += 1;
            self.lateness.came_last += u64::from(late_ns > 0);
            self.lateness.late_ns = self.lateness.late_ns.saturating_add(late_ns);
        }
    }

    fn work(&mut self, work: &Work, links: &Links) {
        if !self.is_brief {
            self.steps.work(work, links);
            self.graphs.work(work, links);
            self.work += GpuTotals::of(work);
            self.has_tied_work |= links.launch.is_some() || links.owners.innermost().is_some();
        }
        if work.time.start == 0 || work.time.duration() == 0 {
            return;
        }
        let activity = self.activities.of(&work.operation);
        let next =
            links.launch.as_ref().map(|it| Next { thread: it.thread, launched: it.time.end });
        let new = || (self.unused.clone(), GpuTime::default());
        let (usage, time) = self.gpus.entry(work.placement.agent).or_insert_with(new);
        usage.work(work.time, activity == Activity::Collective, next);
        if !self.is_brief {
            time.work(work, links, activity, &self.host);
        }
    }

    /// Adds what is known of the process to `summary`.
    pub fn end(mut self, account: &RecordCounts, summary: &mut Summary) {
        let missing = summary.trust.add(&self.process, account, &self.evidence);
        summary.trust.paused_ns =
            summary.trust.paused_ns.saturating_add(self.unused.busy_or_paused_ns());
        let (host, pid, rank) =
            (self.process.node().map(String::from), self.process.pid, self.process.job.rank);
        if self.gpus.is_empty() {
            summary.stuck.extend(std::mem::take(&mut self.stuck).rows(&self.process));
        } else {
            let name = self.process.name.as_deref().map(Into::into);
            summary.processes.push(ProcessTitle { host: host.clone(), pid, rank, name });
        }
        let knows_work = self.knows_work_of_ranges(account);
        let steps = std::mem::take(&mut self.steps).rows(&self.process, knows_work);
        if let Some(in_steps) =
            steps.iter().filter_map(|it| it.total.gpu_ns).reduce(u64::saturating_add)
        {
            let outside = summary.outside_steps_ns.get_or_insert(0);
            *outside = outside.saturating_add(self.work.ns().saturating_sub(in_steps));
        }
        summary.steps.extend(steps);
        summary.graphs.extend(std::mem::take(&mut self.graphs).rows(&self.process));
        if self.lateness.came_last > 0 {
            summary.stragglers.push(Straggler {
                host: host.clone(),
                pid,
                rank,
                ..self.lateness.clone()
            });
        }
        let is_known = self.evidence.has_kernels_traced(account);
        for (id, (gpu, time)) in std::mem::take(&mut self.gpus) {
            let agent = self.agents.get(&id);
            if agent.is_some_and(|agent| agent.kind != AgentKind::Gpu) {
                continue;
            }
            let label = agent.map_or_else(|| format!("Agent {}", id.0), Agent::label);
            let place = Place { host: host.clone(), pid, rank, gpu: label };
            let time = (is_known && !self.is_brief).then(|| time.finish(&self.host));
            for (time, gap) in
                time.iter().flat_map(|time| gpu.longest_gaps(GAPS).map(move |gap| (time, gap)))
            {
                summary.idle_gaps.push(self.explained(
                    &gap,
                    time.cause_of(gap.time),
                    &place,
                    account,
                ));
            }
            let split = time.as_ref().map(|time| time.split);
            summary.gpus.push(Gpu {
                place,
                name: agent.map(|agent| agent.name.to_string()).filter(|name| !name.is_empty()),
                pci_address: agent.and_then(|agent| agent.pci_address.as_deref()).map(Into::into),
                span_ns: gpu.span_ns(),
                busy_ns: is_known.then(|| gpu.busy.total()),
                collective_ns: is_known.then(|| gpu.collectives.total()),
                compute_ns: split.map(|it| it.compute_ns),
                exposed_collective_ns: split.map(|it| it.exposed_collective_ns),
                exposed_copy_ns: split.map(|it| it.exposed_copy_ns),
                idle_by_cause: time.map(|time| time.idle_by_cause),
                incomplete: missing || !is_known,
            });
        }
    }

    fn explained(
        &self,
        gap: &Gap,
        cause: IdleCause,
        place: &Place,
        account: &RecordCounts,
    ) -> IdleGap {
        let host = match self.calls.longest_in(gap) {
            _ if gap.next.is_some_and(|next| next.launched <= gap.time.start) => {
                HostActivity::Ahead
            }
            _ if cause == IdleCause::HostCallback => HostActivity::HostCallback,
            Some(it) => HostActivity::InCall { call: it.name.to_string(), call_ns: it.covers(gap) },
            None if account.calls == 0 => HostActivity::NotTraced,
            None => HostActivity::NoLongCall,
        };
        IdleGap {
            place: place.clone(),
            start_ns: gap.time.start,
            offset_ns: gap.time.start.saturating_sub(self.process.start),
            duration_ns: gap.time.duration(),
            cause,
            host,
            range: self.ranges.innermost_around(gap).map(|range| range.name.to_string()),
        }
    }
}
