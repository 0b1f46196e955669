//! Turns the records of one process into spans: range > call > GPU work.

mod code;
mod collectives;
mod draft;
mod gpu;
mod graphs;
mod host;
mod ids;
mod launches;
mod layout;
mod part;
mod ranges;
mod samples;
mod shared;
mod untimed;

use std::collections::VecDeque;
use std::time::SystemTime;

use draft::{Moment, Unit};
use ids::Seed;
use launches::Launches;
use layout::Layout;
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use part::Out;
use rocspan_collector::record::{
    Anchor, AnchorOrigin, Call, Event, GpuTotals, Interval, Links, Nanos, Pool, Process,
    ProcessEnd, RangeKind, Record, RecordId, Role, Unreported, Work,
};
use samples::Samples;
pub use shared::{Observer, Shared};

use super::batch::Batch;
use super::budget::Verdict;
use crate::otlp::range_text::RangeText;

/// What becomes a span.
// The numbers go into the spans' IDs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Detail {
    /// Each step, with the totals of its GPU work; a slow step in full, as for `gpu`
    Steps = 3,
    /// Each annotation and operator, with the totals of its GPU work
    Ranges = 0,
    /// Also each kernel and copy, under the call that launched it
    #[default]
    Gpu,
    /// Also every other call, and Python frames
    All,
}

impl Detail {
    /// Whether a call becomes a span, if it is among the records that do.
    pub(super) fn shows(self, call: &Call, links: &Links) -> bool {
        match self {
            Self::Ranges => false,
            Self::Steps | Self::Gpu => links.expected_work > 0 || holds_launches(call),
            Self::All => true,
        }
    }
}

/// How many `Ready` items may wait for a kernel to end, and their encoded size.
const MAX_READY: usize = 4096;
const MAX_READY_BYTES: usize = 4 << 20;

/// What is ready to go into a trace, in order.
enum Ready {
    /// It waits `until` its last kernel ends, since PC samples come until then.
    Unit {
        unit: Unit,
        until: Nanos,
        bytes: usize,
    },
    Summary(Box<Record>, Verdict),
}

pub struct ProcessSpans {
    pub batch: Batch,
    pub process: Process,
    /// Its resource, apart from the origin of the wall clock, which can change.
    pub described: Resource,
    start: Nanos,
    /// The start of the latest record or of its launch, or `None` before the first.
    now: Option<Nanos>,
    totals: GpuTotals,
    threads: host::Threads,
    agents: gpu::Agents,
    samples: Samples,
    thread_traces: untimed::ThreadTraces,
    launches: Launches,
    ready: VecDeque<Ready>,
    ready_bytes: usize,
    layout: Layout,
}

impl ProcessSpans {
    pub fn new(process: &Process, described: Resource) -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let unix_ns = since_1970.as_nanos() as u64;
        let guess = Anchor { time: process.start, unix_ns, origin: AnchorOrigin::Estimated };
        let seed = Seed::default().with(process.host.as_deref().unwrap_or_default());
        let seed = seed.with(&process.source).with_numbers([process.pid.into(), process.start]);
        // A filtered export has other spans than the whole, so it must have other IDs.
        let seed = seed.with(process.properties.get(Process::FILTER).unwrap_or_default());
        let layout = Layout::new(process.name.as_deref().unwrap_or("GPU run"), seed, guess);
        Self {
            batch: Batch::default(),
            process: process.clone(),
            described,
            start: process.start,
            now: None,
            totals: GpuTotals::default(),
            threads: host::Threads::default(),
            agents: gpu::Agents::default(),
            samples: Samples::default(),
            thread_traces: untimed::ThreadTraces::default(),
            launches: Launches::default(),
            ready: VecDeque::new(),
            ready_bytes: 0,
            layout,
        }
    }

    /// The process's resource, with where its wall clock came from.
    pub fn resource(&self) -> Resource {
        let described =
            self.described.iter().map(|(key, it)| KeyValue::new(key.clone(), it.clone()));
        let clock = KeyValue::new("rocspan.wall_clock", self.layout.anchor.origin.as_str());
        Resource::builder_empty().with_attribute(clock).with_attributes(described).build()
    }

    /// For a range's summary, `verdict` is what the budget did with that range.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn push(&mut self, record: &Record, verdict: Verdict, shared: &mut Shared) {
        if let Some(time) = record.event.interval() {
            self.begin(time, shared);
            // A recording has work right after its launch, long before the samples of earlier work.
            self.now = Some(record.links.launch.as_ref().map_or(time, |it| it.time).start);
        }
        let (links, detail) = (&record.links, shared.detail);
        let has_gpu_detail = detail != Detail::Ranges;
        match &record.event {
            Event::Thread(thread) => self.threads.name(thread),
            Event::Agent(agent) => self.agents.add(agent),
            Event::Clock(anchor) => self.layout.anchor = *anchor,
            Event::Range(range) if range.kind == RangeKind::Frame && detail != Detail::All => {
                self.omit(record, shared);
            }
            Event::RangeSummary(range)
                if range.kind() == RangeKind::Frame && detail != Detail::All => {}
            Event::Range(range) if range.kind == RangeKind::Replay => {
                let draft = graphs::replay(range, self.threads.on(range.thread, 0), links);
                self.layout.ranges.open(links.id, links.range, range.thread, draft, None);
            }
            Event::Range(range) => {
                let text = RangeText::new(&range.name);
                let draft = self.threads.range(range, &text, links);
                let request = if text.single { text.requests.into_iter().next() } else { None };
                self.layout.ranges.open(links.id, links.range, range.thread, draft, request);
            }
            Event::RangeEnd(end) => {
                if let Some(range) = links.range.and_then(|id| self.layout.ranges.0.get_mut(&id)) {
                    range.unfinished = end.unfinished;
                }
            }
            Event::RangeSummary(_) => {
                if let Some(id) = links.range
                    && let Some(range) = self.layout.ranges.0.get(&id)
                {
                    self.launches.leave(range.thread, id);
                }
                self.take_whole();
                self.ready.push_back(Ready::Summary(Box::new(record.clone()), verdict));
            }
            Event::Mark(mark) => self.add_event(self.threads.mark(mark), links.range),
            Event::Pause(pause) => self.add_event(host::pause(pause), None),
            Event::Loss(loss) => self.add_event(host::loss(loss), None),
            Event::Gap(gap) => self.add_event(host::gap(gap), None),
            Event::Wait(wait) => {
                self.begin(wait.time, shared);
                let spans = vec![self.threads.wait(wait, links)];
                self.launches.whole.push(Unit { spans, ..Unit::default() });
            }
            Event::HostCallback(callback) if has_gpu_detail => {
                let spans = vec![self.threads.host_callback(callback, links)];
                self.launches.whole.push(Unit { spans, ..Unit::default() });
            }
            Event::Work(work) if has_gpu_detail => self.add_work(work, record, shared),
            Event::Call(call) if detail.shows(call, links) => {
                let draft = self.threads.call(call, links);
                self.launches.add_call(draft, call.thread, links, detail == Detail::All);
            }
            Event::Unreported(missing) if has_gpu_detail => self.add_unreported(missing, links),
            Event::Memory(memory)
                if detail == Detail::All || (has_gpu_detail && memory.pool == Pool::Scratch) =>
            {
                let attributes = self.threads.on(memory.thread, memory.correlation);
                self.add_event(self.agents.memory(memory, attributes), links.range);
            }
            Event::UntimedKernel(work) if has_gpu_detail => self.add_untimed_kernel(work, shared),
            Event::SideFile(file) if has_gpu_detail => {
                self.add_event(untimed::side_file(file, self.start), None);
            }
            Event::ThreadTrace(trace) if has_gpu_detail => self.thread_traces.add(trace),
            Event::Sample(sample) if has_gpu_detail => {
                if let Some(event) = self.samples.add(sample) {
                    self.add_event(event, None);
                }
            }
            // These need a higher level of detail.
            Event::Work(_)
            | Event::Call(_)
            | Event::HostCallback(_)
            | Event::Barrier(_)
            | Event::Unreported(_)
            | Event::Memory(_)
            | Event::UntimedKernel(_)
            | Event::SideFile(_)
            | Event::Pending(_)
            | Event::ThreadEnd(_)
            | Event::ThreadTrace(_)
            | Event::Sample(_) => self.omit(record, shared),
            // Spans have no place for these.
            Event::CodeObject(_) | Event::Counter(_) => self.omit(record, shared),
            // The sink passes these to `new` and `finish`.
            Event::Process(_) | Event::ProcessEnd(_) => {}
        }
        self.place_ready(self.now.unwrap_or(0), shared);
    }

    /// Counts a record that gets no span or event. Work still adds to the process's totals.
    pub fn omit(&mut self, record: &Record, shared: &mut Shared) {
        shared.omitted += u64::from(record.event.interval().is_some());
        if let Event::Work(work) = &record.event {
            self.totals += GpuTotals::of(work);
        }
    }

    /// Makes spans of all that waits for no work, and closes the traces that are old enough.
    pub fn flush(&mut self, shared: &mut Shared) {
        self.launches.flush();
        self.place_ready(Nanos::MAX, shared);
        self.layout.flush(&mut Out { shared, batch: &mut self.batch });
    }

    /// The encoded size of the spans that wait for their work, or for its samples.
    pub fn held_bytes(&self) -> usize {
        self.launches.bytes + self.ready_bytes
    }

    /// Stops waiting for the older half of those, or more.
    pub fn shed(&mut self, shared: &mut Shared) {
        self.launches.release_older_half();
        self.place_ready(Nanos::MAX, shared);
    }

    /// Makes spans of everything. `last` is the process's end, where that is known.
    pub fn finish(mut self, last: Option<&ProcessEnd>, shared: &mut Shared) -> Batch {
        let end = last.map(|it| it.time).or(self.now).unwrap_or(self.start);
        self.begin(Interval::at(end), shared);
        self.launches.release_all();
        self.place_ready(Nanos::MAX, shared);
        while let Some(event) = self.samples.pop().or_else(|| self.thread_traces.pop(self.start)) {
            self.add_event(event, None);
        }
        self.place_ready(Nanos::MAX, shared);
        let start = Some(self.start).filter(|start| (1..end).contains(start)).unwrap_or(end);
        let out = &mut Out { shared, batch: &mut self.batch };
        self.layout.finish(Interval::new(start, end), out, |attributes| {
            host::add_totals(attributes, self.totals);
            if let Some(last) = last {
                host::add_record_counts(attributes, &last.account);
            }
        });
        self.batch
    }

    /// Before the first span: adds to the seed whatever else makes one export differ from another.
    fn begin(&mut self, first: Interval, shared: &mut Shared) {
        if self.now.is_some() {
            return;
        }
        self.now = Some(first.start);
        let Anchor { time, unix_ns, origin } = self.layout.anchor;
        let given = if origin == AnchorOrigin::Given { unix_ns.wrapping_sub(time) } else { 0 };
        let parent = shared.parent.as_ref().map(|it| it.span_id().to_string()).unwrap_or_default();
        let numbers = [first.start, first.end, given, shared.detail as u64];
        self.layout.seed = shared.unique(self.layout.seed.with(&parent).with_numbers(numbers));
    }

    fn add_work(&mut self, work: &Work, record: &Record, shared: &mut Shared) {
        let links = &record.links;
        self.totals += GpuTotals::of(work);
        let mut draft = self.agents.work(work, links, &mut shared.kernel_names);
        draft.observed = shared.observer.as_ref().map(|_| Box::new(record.clone()));
        let Some(launch) = &links.launch else {
            let unit = Unit { range: links.range, spans: vec![draft], events: Vec::new() };
            return self.launches.whole.push(unit);
        };
        self.launches
            .add_work(draft, launch, links.range, || self.threads.launch(launch, links.id));
    }

    /// The event goes on its launch if that is still held, and otherwise on the range.
    fn add_unreported(&mut self, missing: &Unreported, links: &Links) {
        let launched = links.launch.as_ref().map_or(missing.until, |launch| launch.time.start);
        let event = gpu::unreported(missing, launched);
        let unplaced = match &links.launch {
            Some(launch) => self.launches.give_up(launch, missing.count, event),
            None => Some(event),
        };
        if let Some(event) = unplaced {
            self.add_event(event, links.range);
        }
    }

    fn add_untimed_kernel(&mut self, work: &Work, shared: &mut Shared) {
        let time = Interval::at(self.now.unwrap_or(self.start));
        self.begin(time, shared);
        let mut kernel = self.agents.work(work, &Links::default(), &mut shared.kernel_names);
        kernel.attributes.flag("rocspan.untimed");
        self.add_event(Moment::new(&kernel.name, time.start, kernel.attributes), None);
    }

    fn add_event(&mut self, event: Moment, range: Option<RecordId>) {
        self.launches.whole.push(Unit { range, spans: Vec::new(), events: vec![event] });
    }

    /// Queues the launches that have all their work.
    fn take_whole(&mut self) {
        self.ready.extend(self.launches.whole.drain(..).map(|unit| {
            let kernels = unit.spans.iter().filter(|span| span.dispatch.is_some());
            let until = kernels.map(|kernel| kernel.time.end).max().unwrap_or(0);
            let bytes = unit.size().bytes;
            self.ready_bytes += bytes;
            Ready::Unit { unit, until, bytes }
        }));
    }

    fn place_ready(&mut self, now: Nanos, shared: &mut Shared) {
        self.take_whole();
        let out = &mut Out { shared, batch: &mut self.batch };
        while let Some(next) = self.ready.front()
            && (self.ready.len() > MAX_READY
                || self.ready_bytes > MAX_READY_BYTES
                || !matches!(next, Ready::Unit { until, .. } if *until > now))
        {
            match self.ready.pop_front() {
                Some(Ready::Unit { mut unit, bytes, .. }) => {
                    self.ready_bytes -= bytes;
                    unit.spans.iter_mut().for_each(|span| self.samples.attach(span));
                    self.layout.place(unit, out);
                }
                Some(Ready::Summary(record, verdict)) => {
                    close_range(record, verdict, &mut self.layout, out)
                }
                None => {}
            }
        }
    }
}

fn close_range(record: Box<Record>, verdict: Verdict, layout: &mut Layout, out: &mut Out) {
    let Some(id) = record.links.range else { return };
    layout.close_range(id, out, |draft, range| {
        if let Event::RangeSummary(summary) = &record.event {
            host::add_summary(draft, summary);
            graphs::extend_replay(draft, summary);
        }
        if range.unfinished {
            draft.attributes.flag("rocspan.unfinished");
        }
        if let Some(word) = verdict.word() {
            draft.attributes.word("rocspan.budget", word);
        }
        draft.observed = Some(record);
    });
}

/// The RCCL calls inside which HIP calls launch kernels. RCCL's kernels share a few names, so only
/// the enclosing call says what one does.
fn holds_launches(call: &Call) -> bool {
    matches!(call.role(), Role::Collective | Role::GroupEnd)
}
