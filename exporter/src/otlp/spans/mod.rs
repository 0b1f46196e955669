//! Turns the records of one process into spans: range > call > GPU work.

mod draft;
mod gpu;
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
    ProcessEnd, Record, RecordId, Role, Work,
};
use samples::Samples;
pub use shared::{Observer, Shared};

use super::budget::Verdict;
use super::encode::Batch;
use crate::range_text::RangeText;

/// What becomes a span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Detail {
    /// Each ROCTx range, with the totals of its GPU work
    Ranges,
    /// Also each kernel and copy, under the call that launched it
    #[default]
    Gpu,
    /// Also every other call
    All,
}

/// How many steps of placing may wait for a kernel to end.
const MAX_LINGERING: usize = 4096;

/// What is ready to be placed. It lingers while its kernels run, since their samples come then.
enum Ready {
    Unit(Unit, Nanos),
    Summary(Box<Record>, Verdict),
}

pub struct ProcessSpans {
    pub batch: Batch,
    described: Resource,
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
    layout: Layout,
}

impl ProcessSpans {
    pub fn new(process: &Process, described: Resource) -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let unix_ns = since_1970.as_nanos() as u64;
        let guess = Anchor { time: process.start, unix_ns, origin: AnchorOrigin::Estimated };
        let seed = Seed::default().with(process.host.as_deref().unwrap_or_default());
        let seed = seed.with(&process.source).with_numbers([process.pid.into(), process.start]);
        // An excerpt has other spans than the whole, so it must have other IDs.
        let seed = seed.with(process.properties.get(Process::FILTER).unwrap_or_default());
        let layout = Layout::new(process.name.as_deref().unwrap_or("GPU run"), seed, guess);
        let (batch, now, totals, threads, agents, samples, launches, ready) = Default::default();
        let (start, thread_traces) = (process.start, Default::default());
        Self {
            batch,
            described,
            start,
            now,
            totals,
            threads,
            agents,
            samples,
            thread_traces,
            launches,
            ready,
            layout,
        }
    }

    /// The process, and how far its times can be trusted.
    pub fn resource(&self) -> Resource {
        let described =
            self.described.iter().map(|(key, it)| KeyValue::new(key.clone(), it.clone()));
        let clock = KeyValue::new("rocspan.wall_clock", self.layout.anchor.origin.as_str());
        Resource::builder_empty().with_attribute(clock).with_attributes(described).build()
    }

    /// `verdict` is what the budget made of the range that the record sums up, if it does.
    pub fn push(&mut self, record: &Record, verdict: Verdict, shared: &mut Shared) {
        if let Some(time) = record.event.interval() {
            self.begin(time, shared);
            // A recording has work right after its launch, long before the samples of earlier work.
            self.now = Some(record.links.launch.as_ref().map_or(time, |it| it.time).start);
        }
        let (links, detail) = (&record.links, shared.detail);
        match &record.event {
            Event::Thread(thread) => self.threads.name(thread),
            Event::Agent(agent) => self.agents.add(agent),
            Event::Clock(anchor) => self.layout.anchor = *anchor,
            Event::Range(range) => {
                let text = RangeText::new(&range.name);
                let draft = self.threads.range(range, &text, links);
                let request = text.requests.into_iter().next().filter(|_| text.single);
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
            Event::Work(work) => self.add_work(work, record, shared),
            _ if detail == Detail::Ranges => {}
            Event::Call(call)
                if detail == Detail::All || links.expected_work > 0 || holds_launches(call) =>
            {
                let draft = self.threads.call(call, links);
                self.launches.add_call(draft, call.thread, links, detail == Detail::All);
            }
            Event::Unreported(missing) => {
                let Links { launch, range, .. } = links;
                let event = gpu::unreported(
                    missing,
                    launch.as_ref().map_or(missing.until, |it| it.time.start),
                );
                let homeless = match launch {
                    Some(launch) => self.launches.give_up(launch, missing.count, event),
                    None => Some(event),
                };
                homeless.into_iter().for_each(|event| self.add_event(event, *range));
            }
            Event::Memory(memory) if detail == Detail::All || memory.pool == Pool::Scratch => {
                let attributes = self.threads.on(memory.thread, memory.correlation);
                self.add_event(self.agents.memory(memory, attributes), links.range);
            }
            Event::UntimedKernel(work) => {
                let time = Interval::at(self.now.unwrap_or(self.start));
                self.begin(time, shared);
                let mut kernel =
                    self.agents.work(work, &Links::default(), &mut shared.kernel_names);
                kernel.attributes.flag("rocspan.untimed");
                self.add_event(Moment::new(&kernel.name, time.start, kernel.attributes), None);
            }
            Event::SideFile(file) => self.add_event(untimed::side_file(file, self.start), None),
            Event::ThreadTrace(trace) => self.thread_traces.add(trace),
            Event::Sample(sample) => {
                self.samples.add(sample).into_iter().for_each(|event| self.add_event(event, None));
            }
            _ => {}
        }
        self.place_ready(self.now.unwrap_or(0), shared);
    }

    /// Counts work that the budget has left out.
    pub fn count(&mut self, work: &Work) {
        self.totals += GpuTotals::of(work);
    }

    /// Makes spans of all that waits for no work, and closes the traces that are old enough.
    pub fn flush(&mut self, shared: &mut Shared) {
        self.launches.flush();
        self.place_ready(Nanos::MAX, shared);
        self.layout.flush(&mut Out { shared, batch: &mut self.batch });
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
            last.into_iter().for_each(|last| host::add_account(attributes, &last.account));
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
        self.count(work);
        if shared.detail == Detail::Ranges {
            return;
        }
        let mut draft = self.agents.work(work, links, &mut shared.kernel_names);
        draft.observed = shared.observer.as_ref().map(|_| Box::new(record.clone()));
        let Some(launch) = &links.launch else {
            let unit = Unit { range: links.range, spans: vec![draft], events: Vec::new() };
            return self.launches.whole.push(unit);
        };
        self.launches
            .add_work(draft, launch, links.range, || self.threads.launch(launch, links.id));
    }

    fn add_event(&mut self, event: Moment, range: Option<RecordId>) {
        self.launches.whole.push(Unit { range, spans: Vec::new(), events: vec![event] });
    }

    fn take_whole(&mut self) {
        self.ready.extend(self.launches.whole.drain(..).map(|unit| {
            let kernels = unit.spans.iter().filter(|span| span.dispatch.is_some());
            let until = kernels.map(|kernel| kernel.time.end).max().unwrap_or(0);
            Ready::Unit(unit, until)
        }));
    }

    fn place_ready(&mut self, now: Nanos, shared: &mut Shared) {
        self.take_whole();
        let out = &mut Out { shared, batch: &mut self.batch };
        while let Some(next) = self.ready.front()
            && (self.ready.len() > MAX_LINGERING
                || !matches!(next, Ready::Unit(_, until) if *until > now))
        {
            match self.ready.pop_front() {
                Some(Ready::Unit(mut unit, _)) => {
                    unit.spans.iter_mut().for_each(|span| self.samples.attach(span));
                    self.layout.place(unit, out);
                }
                Some(Ready::Summary(record, verdict)) => {
                    sum_up(record, verdict, &mut self.layout, out)
                }
                None => {}
            }
        }
    }
}

fn sum_up(record: Box<Record>, verdict: Verdict, layout: &mut Layout, out: &mut Out) {
    let Some(id) = record.links.range else { return };
    layout.close_range(id, out, |draft, range| {
        if let Event::RangeSummary(summary) = &record.event {
            host::add_summary(draft, summary);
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

/// RCCL's kernels are launched by HIP calls inside these, and would be hard to tell apart without.
fn holds_launches(call: &Call) -> bool {
    matches!(call.role(), Role::Collective | Role::GroupEnd)
}
