//! The spans and events of what threads do.

use rocspan_collector::cache::Cache;
use rocspan_collector::record::{
    Call, Fields, Gap, GpuTotals, HostCallback, Interval, Launch, Links, Loss, Mark, Nanos, Pause,
    Range, RangeKind, RangeSummary, RecordCounts, RecordId, Text, Thread, Tid, Wait,
};

use super::draft::{Attributes, Draft, MAX_LINKS, Moment, Role};
use crate::otlp::range_text::RangeText;

pub const CATEGORY: &str = "rocm.category";
pub const CORRELATION: &str = "rocm.correlation_id";
/// Marks a copy of a range or call, in a trace that has some of its children.
pub const CONTINUATION: &str = "rocspan.continuation";

/// A bound on what a range's span gains when it ends.
pub const SUMMARY_BYTES: usize = 640;

const MAX_THREAD_NAMES: usize = 1 << 16;

#[derive(Default)]
pub struct Threads(Cache<Tid, Text, MAX_THREAD_NAMES>);

impl Threads {
    pub fn name(&mut self, thread: &Thread) {
        self.0.entry(thread.tid).insert_entry(thread.name.clone());
    }

    pub fn call(&self, call: &Call, links: &Links) -> Draft {
        let mut attributes = self.on(call.thread, call.correlation);
        attributes.text(CATEGORY, call.domain.library());
        attributes.known("rocm.result", call.result);
        let error = call.result.filter(|_| call.has_failed() == Some(true));
        if let Some(status) = error {
            attributes.text("error.type", &status.to_string());
        }
        add_args(&mut attributes, &call.args);
        if call.folded.calls > 0 {
            attributes.known("rocm.calls", Some(call.folded.calls));
            attributes.known("rocm.calls_ns", Some(call.folded.ns));
        }
        if call.unfinished {
            attributes.flag("rocspan.unfinished");
        }
        add_collective(&mut attributes, links);
        let time = attributes.times(call.time, links.damage);
        let draft = Draft::new(Role::Record(links.id), &call.name, time, attributes);
        Draft { failed: error.is_some(), ..draft }
    }

    /// A copy of the call that launched the record `work`, for when the call's span has been sent.
    pub fn launch(&self, launch: &Launch, work: RecordId) -> Draft {
        let mut attributes = self.on(launch.thread, 0);
        attributes.flag(CONTINUATION);
        Draft::new(Role::LaunchOf(work), &launch.name, launch.time.forward(), attributes)
    }

    /// A range whose end is not known yet gets `Nanos::MAX` until its summary comes.
    pub fn range(&self, range: &Range, text: &RangeText, links: &Links) -> Draft {
        let mut attributes = self.on(range.thread, range.correlation);
        attributes.word(CATEGORY, "roctx");
        if range.kind != RangeKind::Annotation {
            attributes.word("rocm.range.kind", range.kind.as_str());
        }
        add_args(&mut attributes, &range.args);
        if text.requests.len() > 1 {
            attributes.number("rocm.requests", text.requests.len() as u64);
        }
        let mut time = attributes
            .times(Interval::new(range.start, range.end.unwrap_or(range.start)), links.damage);
        if range.end.is_none() {
            time.end = Nanos::MAX;
        }
        // The number in a frame's name is its line.
        let new = if range.kind == RangeKind::Frame { Draft::new } else { Draft::without_numbers };
        let draft = new(Role::Record(links.id), &text.name, time, attributes);
        Draft { links: text.requests.iter().take(MAX_LINKS).cloned().collect(), ..draft }
    }

    pub fn wait(&self, wait: &Wait, links: &Links) -> Draft {
        let mut attributes = self.on(wait.thread, wait.correlation);
        attributes.word(CATEGORY, "wait");
        attributes.word("rocspan.waits_for", wait.kind.as_str());
        attributes.known("rocspan.count", Some(wait.operations).filter(|it| *it != 0));
        let name = wait.kind.title(&RangeText::new(&wait.name).name);
        Draft {
            records: 0,
            ..Draft::without_numbers(Role::Record(links.id), &name, wait.time.forward(), attributes)
        }
    }

    pub fn host_callback(&self, callback: &HostCallback, links: &Links) -> Draft {
        let mut attributes = self.on(callback.thread, callback.correlation);
        attributes.word(CATEGORY, "host_callback");
        attributes.known("rocm.stream", callback.stream);
        let time = attributes.times(callback.time, links.damage);
        Draft::new(Role::Record(links.id), HostCallback::NAME, time, attributes)
    }

    pub fn mark(&self, mark: &Mark) -> Moment {
        let mut attributes = self.on(mark.thread, mark.correlation);
        attributes.word(CATEGORY, "roctx");
        Moment::new(&mark.name, mark.time, attributes).standing_for(1)
    }

    /// The attributes that everything on a thread has.
    pub fn on(&self, thread: Tid, correlation: u64) -> Attributes {
        let mut attributes = Attributes::with_capacity(6);
        attributes.known("thread.id", Some(thread).filter(|it| *it != 0));
        if let Some(name) = self.0.get(&thread) {
            attributes.text("thread.name", name);
        }
        attributes.known(CORRELATION, Some(correlation).filter(|it| *it != 0));
        attributes
    }
}

fn add_args(attributes: &mut Attributes, args: &Fields) {
    args.iter().for_each(|(name, value)| attributes.text(["rocm.arg.", name].concat(), value));
}

pub fn add_summary(range: &mut Draft, summary: &RangeSummary) {
    if range.time.end == Nanos::MAX {
        range.time = summary.time.forward();
    }
    if let Some(step) = &summary.step
        && summary.owner.candidate.as_ref().is_some_and(|it| it.is_step() != Some(false))
    {
        range.attributes.number("rocm.step.duration_ns", step.time.duration());
        let is_partial = step.split.unknown_ns > 0;
        let parts = step.split.parts().into_iter().filter(|(part, ns)| match *part {
            "unknown_ns" => is_partial,
            _ => !is_partial || *ns > 0,
        });
        parts.for_each(|(part, ns)| range.attributes.number(["rocm.step.", part].concat(), ns));
    }
    if !summary.is_known {
        return;
    }
    add_totals(&mut range.attributes, summary.totals);
    let helped = Some(summary.from_other_threads.ns()).filter(|ns| *ns > 0);
    range.attributes.known("rocm.gpu.from_other_threads_ns", helped);
    let on_gpus = summary.extents.iter().map(|extent| extent.time).reduce(Interval::hull);
    range.attributes.known("rocm.gpu.extent_ns", on_gpus.map(Interval::duration));
}

/// Says who came last to the collective that a kernel or call is a part of.
pub fn add_collective(attributes: &mut Attributes, links: &Links) {
    let Some(collective) = &links.collective else { return };
    attributes.number("rocm.collective.number", collective.number);
    attributes.number("rocm.collective.ranks", collective.members);
    attributes.text("rocm.collective.came_last", &collective.last);
    attributes.number("rocm.collective.late_by_ns", collective.arrivals.duration());
    if collective.came_last && collective.late_ns > 0 {
        attributes.flag("rocm.collective.is_straggler");
    }
}

pub fn add_totals(attributes: &mut Attributes, totals: GpuTotals) {
    attributes.number("rocm.gpu.kernels", totals.kernels);
    attributes.number("rocm.gpu.kernel_ns", totals.kernel_ns);
    attributes.number("rocm.gpu.copies", totals.copies);
    attributes.number("rocm.gpu.copy_ns", totals.copy_ns);
    attributes.number("rocm.gpu.copy_bytes", totals.copy_bytes);
}

pub fn add_record_counts(attributes: &mut Attributes, counts: &RecordCounts) {
    for (name, count) in counts.counts() {
        attributes.number(format!("rocspan.{name}"), count);
    }
    for (cause, count) in &counts.lost {
        attributes.number(format!("rocspan.lost.{}", cause.replace(' ', "_")), *count);
    }
    if !counts.gaps.is_empty() {
        attributes.text("rocspan.missing", &Vec::from_iter(counts.gaps.iter().cloned()).join("; "));
    }
}

pub fn pause(pause: &Pause) -> Moment {
    let mut attributes = Attributes::default();
    attributes.word("rocspan.cause", pause.cause.as_str());
    attributes.number("rocspan.paused_ns", pause.time.duration());
    Moment::new(Pause::NAME, pause.time.start, attributes)
}

pub fn loss(loss: &Loss) -> Moment {
    let mut attributes = Attributes::default();
    attributes.text("rocspan.cause", &loss.cause);
    attributes.number("rocspan.count", loss.count);
    Moment::new("Records lost", loss.time, attributes)
}

pub fn gap(gap: &Gap) -> Moment {
    let mut attributes = Attributes::default();
    attributes.text("rocspan.cause", &gap.cause);
    Moment::new("Records missing", gap.time, attributes)
}
