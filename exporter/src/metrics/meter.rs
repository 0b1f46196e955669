//! Turns records into values.

use foldhash::{HashMap, HashSet};
use opentelemetry::{SpanId, TraceId};
use rocspan_collector::classify::is_synchronisation;
use rocspan_collector::record::{
    Candidate, Event, Fields, JobIdentity, Operation, Process, ProcessKey, RangeKind, Record,
    StepTime, Text, Undecided,
};

use super::catalogue::Metric;
use super::names::{self, NameLimiter};
use super::process::ProcessState;
use super::readings::Measurer;
use super::series::{Exemplar, Key, Series};
use super::{Options, collectives, steps};
use crate::busy::Busy;
use crate::otlp::Backlog;

/// The most distinct sets of process labels in a live run. Further processes have only `hostname`.
const MAX_OWNERS: usize = 256;
/// The most that a live run tells from others of their rank. Further ones share the rank's series.
const MAX_WORKERS: usize = 128;
/// The limit on distinct values of the labels `function`, `collective` and `cause` together.
const MAX_WORDS: usize = 128;

pub struct Meter {
    pub live: bool,
    pub series: Series,
    pub processes: HashMap<ProcessKey, ProcessState>,
    pub queues: Vec<(Text, Backlog)>,
    /// The label sets of the processes so far.
    owners: HashSet<Fields>,
    /// How many have been told from others of their rank.
    workers: usize,
    busy: HashMap<Key, Busy>,
    measurer: Measurer,
    steps: Undecided<(Key, StepTime)>,
    /// The labels of the metrics about rocspan's own queues: those of the first process.
    own_labels: Option<Fields>,
    /// Limits the values of the labels `function`, `collective` and `cause`.
    words: NameLimiter,
    /// Stands for the values beyond that limit.
    other: Text,
}

impl Meter {
    pub fn new(options: Options) -> Self {
        let series = Series::default();
        Self {
            live: options.live,
            processes: HashMap::default(),
            queues: Vec::new(),
            owners: HashSet::default(),
            workers: 0,
            busy: HashMap::default(),
            measurer: Measurer::new(options, series.other.clone()),
            steps: Undecided::default(),
            other: series.other.clone(),
            series,
            own_labels: None,
            words: NameLimiter::new(MAX_WORDS),
        }
    }

    #[inline]
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn count(&mut self, record: &Record) {
        let Self { series, measurer, words, other, .. } = self;
        let state = self.processes.entry(record.process).or_default();
        let mut word = |word: &Text| {
            Some(if words.count(word, 0) { names::shortened(word) } else { other.clone() })
        };
        if record.event.interval().is_some() || record.event.is_untimed() {
            series.at(state.key(Metric::Records, None, None)).add(1);
        }
        let links = &record.links;
        match &record.event {
            Event::Process(process) => self.add_process(record.process, process),
            Event::Call(call) if is_synchronisation(call, links) => {
                let Some(time) = call.time.usable_duration() else { return };
                series.at(state.key(Metric::SyncDuration, None, word(&call.name))).add(time);
            }
            Event::Work(work) => {
                let readings = measurer.work(state, work, links, true);
                let Some((key @ Key { gpu, name, .. }, ns)) = &readings[0] else { return };
                for share in work.context.collectives.iter().flat_map(|all| all.shares(*ns)) {
                    collectives::count(key, word(share.name), &share, *ns, series);
                }
                if gpu.is_some() {
                    let owner = state.busy_owner.clone();
                    let key = Key { metric: Metric::Busy, owner, gpu: *gpu, name: None };
                    let new = if self.live { Busy::live } else { Busy::default };
                    series
                        .at(key.clone())
                        .add(self.busy.entry(key).or_insert_with(new).add(work.time));
                }
                if let Operation::Transfer(copy) = &work.operation
                    && let Some(bytes) = copy.bytes
                {
                    series.at(state.key(Metric::CopySize, *gpu, name.clone())).add(bytes);
                }
                readings.into_iter().flatten().for_each(|(key, value)| series.at(key).add(value));
            }
            Event::RangeSummary(range) if range.kind() != RangeKind::Frame => {
                let (key, value) = measurer.range(state, range, true);
                if range.is_known {
                    let on_gpu = range.of_family.work.ns();
                    series.at(Key { metric: Metric::RangeGpuTime, ..key.clone() }).add(on_gpu);
                }
                if let (Some(candidate), Some(step)) = (&range.owner.candidate, &range.step) {
                    self.steps.push(candidate, (key.clone(), step.clone()), count_steps(series));
                }
                if !range.owner.is_nested {
                    series.at(key).add(value);
                }
            }
            Event::Memory(memory) => state.set_memory_usage(memory, series, &measurer.gpus_on_host),
            Event::Loss(loss) => {
                series.at(state.key(Metric::Lost, None, word(&loss.cause))).add(loss.count);
            }
            Event::Unreported(missing) => {
                series.at(state.key(Metric::Unreported, None, None)).add(missing.count.into());
            }
            Event::Agent(agent) => state.add_agent(agent),
            Event::Clock(anchor) => state.anchor = Some(*anchor),
            Event::ProcessEnd(_) => {
                state.living_pid = None;
                self.steps.release(count_steps(series));
                if self.live {
                    state.release_memory(series);
                }
            }
            // These count at most as records. A range is measured from its summary.
            Event::Call(_)
            | Event::Thread(_)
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
            | Event::Pending(_)
            | Event::HostCallback(_)
            | Event::Barrier(_)
            | Event::RangeSummary(_) => {}
        }
    }

    fn add_process(&mut self, key: ProcessKey, process: &Process) {
        let host = || process.node().map(|node| ("hostname", node));
        let JobIdentity { job_id, namespace, pod, rank, .. } = &process.job;
        let rank = rank.map(|rank| rank.to_string());
        // But for the rank, device-metrics-exporter has the same labels, so that queries can join.
        let labels = [
            ("job_id", job_id.as_deref()),
            ("namespace", namespace.as_deref()),
            ("pod", pod.as_deref()),
            ("rank", rank.as_deref()),
        ];
        let given = labels.into_iter().filter_map(|(label, value)| Some((label, value?)));
        let mut owner: Fields = host().into_iter().chain(given).collect();
        if !self.live {
            // Recordings are played one after another, and a series cannot go back in time, so each
            // recorded process gets series of its own.
            let pid =
                |n| if n == 1 { process.pid.to_string() } else { format!("{}-{n}", process.pid) };
            let mut owners = (1..u32::MAX).map(|n| owner.with("pid", pid(n)));
            owner = owners.find(|owner| !self.owners.contains(owner)).unwrap_or_default();
        } else if self.owners.len() >= MAX_OWNERS && !self.owners.contains(&owner) {
            owner = host().into_iter().collect();
        }
        self.owners.insert(owner.clone());
        self.own_labels.get_or_insert_with(|| owner.clone());
        let is_other = |it: &ProcessState| {
            it.owner == owner && it.living_pid.is_some_and(|pid| pid != process.pid)
        };
        let is_worker = self.live
            && rank.is_some()
            && self.workers < MAX_WORKERS
            && self.processes.values().any(is_other);
        self.workers += usize::from(is_worker);
        let own =
            if is_worker { owner.with("pid", process.pid.to_string()) } else { owner.clone() };
        let state = ProcessState::new(own, owner, process);
        // An alert on losses needs a zero to rise from.
        self.series.at(state.key(Metric::Lost, None, Some("ring full".into())));
        self.series.at(state.key(Metric::Unreported, None, None));
        self.processes.insert(key, state);
    }

    /// Forgets a process that has ended. Its values stay.
    pub fn remove_process(&mut self, key: ProcessKey) -> Option<ProcessState> {
        let state = self.processes.remove(&key)?;
        if !self.live {
            self.busy.retain(|key, _| key.owner != state.owner);
        }
        Some(state)
    }

    /// Makes the span of a record that was counted the exemplar of its buckets.
    pub fn add_exemplar(&mut self, record: &Record, trace: TraceId, span: SpanId) {
        let Some(state) = self.processes.get_mut(&record.process) else { return };
        let (readings, end) = match &record.event {
            Event::Work(work) => {
                (self.measurer.work(state, work, &record.links, false), work.time.end)
            }
            Event::RangeSummary(range) => {
                ([Some(self.measurer.range(state, range, false)), None, None], range.time.end)
            }
            _ => return, // an observer is shown no other kind
        };
        let unix_ns = state.unix_ns(end);
        for (key, value) in readings.into_iter().flatten() {
            if let Some(bucket) = self.series.existing(&key).and_then(|it| it.bucket(value)) {
                bucket.exemplar = Some(Exemplar { value, unix_ns, trace, span, is_pushed: false });
            }
        }
    }

    /// The series, after updating those of the queues.
    pub fn current(&mut self) -> &mut Series {
        self.steps.release(count_steps(&mut self.series));
        let (true, Some(owner)) = (self.live, &self.own_labels) else { return &mut self.series };
        for (signal, backlog) in &self.queues {
            let values =
                [(Metric::Queued, backlog.waiting()), (Metric::Undelivered, backlog.failed())];
            for (metric, value) in values {
                let key =
                    Key { metric, owner: owner.clone(), gpu: None, name: Some(signal.clone()) };
                self.series.at(key).total = value;
            }
        }
        &mut self.series
    }
}

fn count_steps(series: &mut Series) -> impl FnMut((Key, StepTime), &Candidate, Option<&Candidate>) {
    |(key, time), own, step| {
        if own.is(step) {
            steps::count(&key, &time, series);
        }
    }
}
