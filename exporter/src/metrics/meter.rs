//! Turns records into values.

use foldhash::{HashMap, HashSet};
use opentelemetry::{SpanId, TraceId};
use rocspan_collector::classify::is_synchronisation;
use rocspan_collector::record::{Event, Fields, Operation, Process, ProcessKey, Record, Text};

use super::Options;
use super::catalogue::Metric;
use super::names::{
    Names, {self},
};
use super::reader::Reader;
use super::series::{Exemplar, Key, Series};
use super::subject::Subject;
use crate::busy::Busy;
use crate::otlp::Backlog;

/// The properties that become labels, under the names that device-metrics-exporter has for them.
const LABELS: [&str; 4] = ["job_id", "namespace", "pod", "rank"];
/// The most sets of those in one live run. Further processes are counted under their host alone.
const MAX_OWNERS: usize = 256;

pub struct Meter {
    pub live: bool,
    pub series: Series,
    pub subjects: HashMap<ProcessKey, Subject>,
    pub queues: Vec<(Text, Backlog)>,
    owners: HashSet<Fields>,
    busy: HashMap<Key, Busy>,
    reader: Reader,
    /// For what is said of rocspan itself. They are those of the first process.
    own_labels: Option<Fields>,
    /// For the labels that the runtimes' and our own words fill.
    words: Names,
}

impl Meter {
    pub fn new(options: Options) -> Self {
        let (subjects, queues, owners, busy, own_labels) = Default::default();
        let (live, series) = (options.live, Series::default());
        let reader = Reader::new(options, series.other.clone());
        Self {
            live,
            series,
            subjects,
            queues,
            owners,
            busy,
            reader,
            own_labels,
            words: Names::new(128),
        }
    }

    #[inline]
    pub fn count(&mut self, record: &Record) {
        if let Event::Process(process) = &record.event {
            return self.introduce(record.process, process);
        }
        let Self { series, reader, words, .. } = self;
        let subject = self.subjects.entry(record.process).or_default();
        let mut word = |word: &Text| {
            Some(if words.count(word, 0) { names::shortened(word) } else { reader.other.clone() })
        };
        if record.event.interval().is_some() || record.event.is_untimed() {
            series.at(subject.key(Metric::Records, None, None)).add(1);
        }
        let links = &record.links;
        match &record.event {
            Event::Call(call) if is_synchronisation(call, links) => {
                let Some(time) = call.time.usable_duration() else { return };
                series.at(subject.key(Metric::SyncDuration, None, word(&call.name))).add(time);
            }
            Event::Work(work) => {
                let readings = reader.work(subject, work, links, true);
                let Some((Key { gpu, name, .. }, _)) = &readings[0] else { return };
                if gpu.is_some() {
                    let key = subject.key(Metric::Busy, *gpu, None);
                    let new = if self.live { Busy::live } else { Busy::default };
                    series
                        .at(key.clone())
                        .add(self.busy.entry(key).or_insert_with(new).add(work.time));
                }
                if let Operation::Transfer(copy) = &work.operation
                    && let Some(bytes) = copy.bytes
                {
                    series.at(subject.key(Metric::CopySize, *gpu, name.clone())).add(bytes);
                }
                readings.into_iter().flatten().for_each(|(key, value)| series.at(key).add(value));
            }
            Event::RangeSummary(range) => {
                let (key, value) = reader.range(subject, range, true);
                let on_gpu = range.totals.kernel_ns.saturating_add(range.totals.copy_ns);
                series.at(Key { metric: Metric::RangeGpuTime, ..key.clone() }).add(on_gpu);
                series.at(key).add(value);
            }
            Event::Memory(memory) => subject.hold(memory, series, &reader.gpus_on_host),
            Event::Loss(loss) => {
                series.at(subject.key(Metric::Lost, None, word(&loss.cause))).add(loss.count);
            }
            Event::Unreported(missing) => {
                series.at(subject.key(Metric::Unreported, None, None)).add(missing.count.into());
            }
            Event::Agent(agent) => subject.add_agent(agent),
            Event::Clock(anchor) => subject.anchor = Some(*anchor),
            Event::ProcessEnd(_) if self.live => {
                subject.release(series);
            }
            _ => {}
        }
    }

    fn introduce(&mut self, key: ProcessKey, process: &Process) {
        let host = || process.node().map(|node| ("hostname", node));
        let published = process.published();
        let given = LABELS.iter().filter_map(|name| Some((*name, published.get(name)?)));
        let mut owner: Fields = host().into_iter().chain(given).collect();
        if !self.live {
            // Recordings are played one after another, and a series cannot go back in time.
            let pid =
                |n| if n == 1 { process.pid.to_string() } else { format!("{}-{n}", process.pid) };
            let mut owners = (1..u32::MAX).map(|n| owner.with("pid", pid(n)));
            owner = owners.find(|owner| !self.owners.contains(owner)).unwrap_or_default();
        } else if self.owners.len() >= MAX_OWNERS && !self.owners.contains(&owner) {
            owner = host().into_iter().collect();
        }
        self.owners.insert(owner.clone());
        self.own_labels.get_or_insert_with(|| owner.clone());
        let subject = Subject::new(owner, process.start);
        // An alert on losses needs a zero to rise from.
        self.series.at(subject.key(Metric::Lost, None, Some("ring full".into())));
        self.series.at(subject.key(Metric::Unreported, None, None));
        self.subjects.insert(key, subject);
    }

    /// Forgets a process that has ended. Its values stay.
    pub fn dismiss(&mut self, key: ProcessKey) -> Option<Subject> {
        let subject = self.subjects.remove(&key)?;
        if !self.live {
            self.busy.retain(|key, _| key.owner != subject.owner);
        }
        Some(subject)
    }

    /// Makes the span of a record that was counted the exemplar of its buckets.
    pub fn exemplify(&mut self, record: &Record, trace: TraceId, span: SpanId) {
        let Some(subject) = self.subjects.get_mut(&record.process) else { return };
        let (readings, end) = match &record.event {
            Event::Work(work) => {
                (self.reader.work(subject, work, &record.links, false), work.time.end)
            }
            Event::RangeSummary(range) => {
                ([Some(self.reader.range(subject, range, false)), None, None], range.time.end)
            }
            _ => return,
        };
        let unix_ns = subject.unix_ns(end);
        for (key, value) in readings.into_iter().flatten() {
            if let Some(bucket) = self.series.existing(&key).and_then(|it| it.bucket(value)) {
                bucket.exemplar = Some(Exemplar { value, unix_ns, trace, span, is_pushed: false });
            }
        }
    }

    /// The series, with the queues as they are now.
    pub fn current(&mut self) -> &mut Series {
        let Some(owner) = &self.own_labels else { return &mut self.series };
        for (signal, backlog) in self.queues.iter().filter(|_| self.live) {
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
