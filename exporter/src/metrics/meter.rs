//! Turns records into values.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use opentelemetry::{SpanId, TraceId};
use rocspan_collector::classify::is_synchronisation;
use rocspan_collector::record::{
    Candidate, Event, Fields, Links, Operation, Pool, Process, ProcessKey, RangeKind, Record,
    StepTime, Text, Undecided, Work,
};

use super::catalogue::Metric;
use super::histogram::Exemplar;
use super::names::Table;
use super::owners::{Owner, Owners};
use super::pending::Queue;
use super::process::ProcessState;
use super::readings::{self, Measurer};
use super::series::{Key, Point};
use super::{Options, collectives, gpu_id, labels, steps};
use crate::busy::Busy;
use crate::otlp::Backlog;

/// The most living processes that are told from others with their labels. Further ones share series.
const MAX_WORKERS: usize = 128;

pub struct Meter {
    pub options: Options,
    pub owners: Owners,
    pub processes: HashMap<ProcessKey, ProcessState>,
    pub queues: Vec<(Text, Backlog)>,
    /// The labels of the recorded processes so far.
    recorded: HashSet<Fields>,
    measurer: Measurer,
    gpus_on_host: Vec<String>,
    /// Each with its owner and its name.
    steps: Undecided<(Fields, Text, StepTime)>,
    /// The labels of the metrics about rocspan's own queues: the node's, or the first process's.
    own_labels: Option<Fields>,
}

impl Meter {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            owners: Owners::new(options),
            processes: HashMap::default(),
            queues: Vec::new(),
            recorded: HashSet::default(),
            measurer: Measurer::default(),
            gpus_on_host: if options.live { gpu_id::on_this_host() } else { Vec::new() },
            steps: Undecided::default(),
            own_labels: options.whole_node.then(labels::of_this_node),
        }
    }

    #[inline]
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn count(&mut self, record: &Record) {
        let (links, owners) = (&record.links, &mut self.owners);
        let state = self.processes.entry(record.process).or_default();
        if record.event.interval().is_some() || record.event.is_untimed() {
            owners.at(&state.owner).series.at(Key::new(Metric::Records, None, None)).add(1);
        }
        match &record.event {
            Event::Process(process) => self.add_process(record.process, process),
            Event::Call(call) if is_synchronisation(call, links) => {
                let Some(time) = call.time.usable_duration() else { return };
                let Owner { series, names, .. } = owners.at(&state.owner);
                let name = names.count(Table::Functions, &call.name, time);
                series.at(Key::new(Metric::SyncDuration, None, Some(name))).add(time);
            }
            Event::Work(work) => {
                let gpu = state.gpu(work.placement.agent, &self.gpus_on_host, owners);
                count_work(work, links, gpu, &mut self.measurer, owners.at(&state.owner));
                if let Some(id) = gpu {
                    let Owner { series, busy, .. } = owners.at(&state.busy_owner);
                    let new = if self.options.live { Busy::live } else { Busy::default };
                    let growth = busy.entry(id).or_insert_with(new).add(work.time);
                    series.at(Key::new(Metric::Busy, gpu, None)).add(growth);
                }
            }
            Event::RangeSummary(range) if range.kind() != RangeKind::Frame => {
                let Owner { series, names, .. } = owners.at(&state.owner);
                let (key, value) =
                    readings::range(range, |table, name, time| names.count(table, name, time));
                if range.is_known {
                    let on_gpu = range.of_family.work.ns();
                    series.at(Key { metric: Metric::RangeGpuTime, ..key.clone() }).add(on_gpu);
                }
                if !range.owner.is_nested {
                    series.at(key).add(value);
                }
                if let (Some(candidate), Some(step)) = (&range.owner.candidate, &range.step) {
                    let step = (state.owner.clone(), range.owner.family.clone(), step.clone());
                    self.steps.push(candidate, step, count_steps(owners));
                }
            }
            Event::Memory(memory) => {
                let Some(usage) = memory.usage else { return };
                let gpu @ Some(_) = state.gpu(usage.agent, &self.gpus_on_host, owners) else {
                    return;
                };
                let metric =
                    if memory.pool == Pool::Scratch { Metric::Scratch } else { Metric::Memory };
                let series = &mut owners.at(&state.owner).series;
                state.hold(Key::new(metric, gpu, None), usage.bytes, series);
            }
            Event::Pending(report) => {
                let Some(gpu) = state.gpu(report.agent, &self.gpus_on_host, owners) else { return };
                let now = Instant::now();
                let queue = state.pending.entry(gpu).or_insert_with(|| Queue::empty(now));
                queue.update(report, &mut self.measurer.kernel_names, now);
            }
            Event::Loss(loss) => count_loss(&loss.cause, loss.count, owners.at(&state.owner)),
            Event::Unreported(missing) => {
                let key = Key::new(Metric::Unreported, None, None);
                owners.at(&state.owner).series.at(key).add(missing.count.into());
            }
            Event::Agent(agent) => state.add_agent(agent),
            Event::Clock(anchor) => state.anchor = Some(*anchor),
            Event::ProcessEnd(_) => self.end_process(record.process),
            // These count at most as records. A range is measured from its summary.
            Event::Call(_)
            | Event::Thread(_)
            | Event::ThreadEnd(_)
            | Event::Range(_)
            | Event::RangeEnd(_)
            | Event::Mark(_)
            | Event::CodeObject(_)
            | Event::Counter(_)
            | Event::Sample(_)
            | Event::UntimedKernel(_)
            | Event::ThreadTrace(_)
            | Event::SideFile(_)
            | Event::Pause(_)
            | Event::Gap(_)
            | Event::Wait(_)
            | Event::HostCallback(_)
            | Event::Barrier(_)
            | Event::RangeSummary(_) => {}
        }
    }

    fn living(&self) -> impl Iterator<Item = &ProcessState> {
        self.processes.values().filter(|state| state.living_pid.is_some())
    }

    fn add_process(&mut self, key: ProcessKey, process: &Process) {
        let node = self.own_labels.as_ref().filter(|_| self.options.whole_node);
        let given = labels::of_process(process, node);
        let (own, shared) = if self.options.live {
            self.live_owners(given, process)
        } else {
            // Recordings are played one after another, and a series cannot go back in time, so each
            // recorded process gets series of its own.
            let own = labels::with_pid(&given, process.pid, |it| self.recorded.contains(it));
            self.recorded.insert(own.clone());
            (own.clone(), own)
        };
        self.own_labels.get_or_insert_with(|| shared.clone());
        // An alert on losses needs a zero to rise from.
        count_loss(&"ring full".into(), 0, self.owners.at(&own));
        self.owners.at(&own).series.at(Key::new(Metric::Unreported, None, None));
        self.processes.insert(key, ProcessState::new(own, shared, process));
    }

    /// The owner of a live process's series, and that of its busy time.
    fn live_owners(&mut self, mut given: Fields, process: &Process) -> (Fields, Fields) {
        let (pid, whole_node) = (process.pid, self.options.whole_node);
        if whole_node && !labels::name_a_job(&given) {
            given = labels::with_pid(&given, pid, |it| self.owners.has(it));
        }
        let shared = self.owners.admit(given.clone());
        let alike = || self.living().filter(|other| other.busy_owner == given);
        let is_worker = (whole_node || process.job.rank.is_some())
            && alike().any(|other| other.owner == given && other.living_pid != Some(pid))
            && alike().filter(|other| other.owner != given).count() < MAX_WORKERS;
        if !is_worker {
            return (shared.clone(), shared);
        }
        let own = labels::with_pid(&given, pid, |it| self.owners.has(it));
        (self.owners.admit(own), shared)
    }

    fn end_process(&mut self, key: ProcessKey) {
        self.steps.release(count_steps(&mut self.owners));
        let Some(state) = self.processes.get_mut(&key) else { return };
        state.living_pid = None;
        if self.options.live {
            let series = &mut self.owners.at(&state.owner).series;
            state.release_memory(series);
        }
        for labels in [state.owner.clone(), state.busy_owner.clone()] {
            let is_ours = self.options.live && self.own_labels.as_ref() == Some(&labels);
            let is_used =
                |other: &ProcessState| other.owner == labels || other.busy_owner == labels;
            if !is_ours && !self.living().any(is_used) {
                self.owners.release(&labels, Instant::now());
            }
        }
    }

    /// Makes the span of a record that was counted the exemplar of its buckets.
    pub fn add_exemplar(&mut self, record: &Record, trace: TraceId, span: SpanId) {
        let state = self.processes.get_mut(&record.process);
        let Some(state) = state.filter(|state| self.owners.has(&state.owner)) else { return };
        let (readings, end) = match &record.event {
            Event::Work(work) => {
                let gpu = state.gpu(work.placement.agent, &self.gpus_on_host, &mut self.owners);
                let names = &self.owners.at(&state.owner).names;
                let label = |table, name: &Text, _| names.label(table, name);
                (self.measurer.work(work, &record.links, gpu, label), work.time.end)
            }
            Event::RangeSummary(range) => {
                let names = &self.owners.at(&state.owner).names;
                let reading = readings::range(range, |table, name, _| names.label(table, name));
                let step = range.step.as_ref().map(|step| {
                    let name = names.label(Table::Steps, &range.owner.family);
                    (Key::new(Metric::StepDuration, None, Some(name)), step.time.duration())
                });
                ([Some(reading), step, None], range.time.end)
            }
            _ => return, // an observer is shown no other kind
        };
        let (series, unix_ns) = (&mut self.owners.at(&state.owner).series, state.unix_ns(end));
        for (key, value) in readings.into_iter().flatten() {
            if let Some(histogram) = series.existing(&key).and_then(|it| it.histogram.as_mut()) {
                histogram.add_exemplar(Exemplar { value, unix_ns, trace, span, is_pushed: false });
            }
        }
    }

    /// In a live trace, forgets the series whose processes ended `linger` ago.
    pub fn expire(&mut self, now: Instant, linger: Duration) {
        if self.options.live {
            self.owners.expire(now, linger);
        }
    }

    /// All series, after updating those that no record does.
    pub fn current(&mut self, now: Instant) -> Vec<Point<'_>> {
        self.steps.release(count_steps(&mut self.owners));
        if self.options.live {
            self.set_pending(now);
            self.set_queues();
        }
        self.owners.points(None)
    }

    fn set_pending(&mut self, now: Instant) {
        self.owners.end_gauges();
        let mut all: HashMap<(&Fields, u32), Queue> = HashMap::default();
        let states = self.processes.values();
        for state in states.filter(|it| it.living_pid.is_some() && it.reports_pending) {
            // A GPU that has worked has nothing pending, unless that is reported.
            let worked = self.owners.at(&state.busy_owner).busy.keys();
            for gpu in worked.filter(|gpu| !state.pending.contains_key(gpu)) {
                all.entry((&state.owner, *gpu)).or_insert_with(|| Queue::empty(now));
            }
            for (gpu, queue) in state.pending.iter().filter(|(_, queue)| queue.is_known(now)) {
                all.entry((&state.owner, *gpu)).or_insert_with(|| Queue::empty(now)).join(queue);
            }
        }
        for ((owner, gpu), queue) in all {
            queue.set_gauges(gpu, &mut self.owners.at(owner).series);
        }
    }

    fn set_queues(&mut self) {
        let Some(labels) = &self.own_labels else { return };
        for (signal, backlog) in &self.queues {
            let series = &mut self.owners.at(labels).series;
            let key = |metric| Key::new(metric, None, Some(signal.clone()));
            series.at(key(Metric::Queued)).set(backlog.waiting());
            series.at(key(Metric::Undelivered)).set(backlog.failed());
        }
    }
}

#[inline]
fn count_work(
    work: &Work,
    links: &Links,
    gpu: Option<u32>,
    measurer: &mut Measurer,
    Owner { series, names, .. }: &mut Owner,
) {
    let readings = measurer.work(work, links, gpu, |table, name, ns| names.count(table, name, ns));
    let Some((key, ns)) = &readings[0] else { return };
    for share in work.context.collectives.iter().flat_map(|all| all.shares(*ns)) {
        let name = names.count(Table::Collectives, share.name, share.ns);
        collectives::count(key, Some(name), &share, *ns, series);
    }
    if let Operation::Transfer(copy) = &work.operation
        && let Some(bytes) = copy.bytes
    {
        series.at(Key { metric: Metric::CopySize, ..key.clone() }).add(bytes);
    }
    readings.into_iter().flatten().for_each(|(key, value)| series.at(key).add(value));
}

fn count_loss(cause: &Text, count: u64, Owner { series, names, .. }: &mut Owner) {
    let cause = names.count(Table::Causes, cause, 0);
    series.at(Key::new(Metric::Lost, None, Some(cause))).add(count);
}

fn count_steps(
    owners: &mut Owners,
) -> impl FnMut((Fields, Text, StepTime), &Candidate, Option<&Candidate>) {
    |(labels, name, time), own, step| {
        if own.is(step) && owners.has(&labels) {
            let Owner { series, names, .. } = owners.at(&labels);
            let name = names.count(Table::Steps, &name, time.time.duration());
            steps::count(&Key::new(Metric::StepDuration, None, Some(name)), &time, series);
        }
    }
}
