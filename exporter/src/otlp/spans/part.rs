//! A part: the spans that one process has in one trace.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Event, Link, SpanContext, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{SpanId, TraceId};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use rocspan_collector::record::{Anchor, Interval, RecordId};

use super::draft::{Draft, Moment, Role, Size, Unit};
use super::host::CONTINUATION;
use super::ids::Seed;
use super::shared::Shared;
use crate::otlp::batch::Batch;

/// Where finished spans go.
pub struct Out<'a> {
    pub shared: &'a mut Shared,
    pub batch: &'a mut Batch,
}

/// A range that has spans under it in this part, and has not been sent in it yet.
pub struct PendingRange {
    pub draft: Draft,
    /// How full and how old the part was when the range came.
    pub since: (Size, Duration),
    /// It came from an earlier part.
    pub continued: bool,
    /// Its own span will be in another part.
    pub moved: bool,
}

pub struct Part {
    pub trace: TraceId,
    /// A part in a request's trace has none: the request's range is its top span.
    pub root: Option<Draft>,
    pub pending: BTreeMap<RecordId, PendingRange>,
    pub opened: Duration,
    /// The span of another program that the part is under.
    remote_parent: Option<SpanContext>,
    seed: Seed,
    /// Fixed for the whole part, so that a step of the wall clock cannot reorder its spans.
    anchor: Anchor,
    size: Size,
    time: Option<Interval>,
}

impl Part {
    pub fn new(
        seed: Seed,
        anchor: Anchor,
        remote_parent: Option<SpanContext>,
        opened: Duration,
    ) -> Self {
        let trace = remote_parent.as_ref().map_or(seed.trace(), SpanContext::trace_id);
        Self {
            trace,
            root: None,
            pending: BTreeMap::new(),
            opened,
            remote_parent,
            seed,
            anchor,
            size: Size::default(),
            time: None,
        }
    }

    /// The size of its trace. Under a remote parent, that includes other processes' parts.
    pub fn size(&self, shared: &Shared) -> Size {
        if self.remote_parent.is_some() { shared.remote_traces.size(self.trace) } else { self.size }
    }

    pub fn grow(&mut self, more: Size, shared: &mut Shared) {
        if self.size(shared).rows == 0 && more.rows > 0 {
            shared.count_trace(self.trace);
        }
        self.size += more;
        if self.remote_parent.is_some() {
            shared.remote_traces.add(self.trace, more);
        }
    }

    /// Extends the time that the root will span.
    pub fn cover(&mut self, time: Interval) {
        self.time = Some(self.time.map_or(time, |so_far| so_far.hull(time)));
    }

    pub fn context_of(&self, role: Role) -> SpanContext {
        SpanContext::new(
            self.trace,
            self.seed.span(role),
            TraceFlags::SAMPLED,
            false,
            TraceState::NONE,
        )
    }

    /// The unit's range, if it has one, must be pending here.
    pub fn add(&mut self, unit: Unit, out: &mut Out) {
        for mut span in unit.spans {
            span.parent = span.parent.or(unit.range.map(Role::Record));
            self.send(span, out);
        }
        for event in unit.events {
            self.cover(Interval::at(event.time));
            let range = unit.range.and_then(|id| self.pending.get_mut(&id));
            if let Some(span) = range.map(|it| &mut it.draft).or(self.root.as_mut()) {
                span.events.push(event);
            }
        }
    }

    /// Sends a continuation of each range that is still pending, and the root.
    pub fn close(mut self, out: &mut Out) {
        let whole = self.time.unwrap_or(Interval::at(self.anchor.time));
        for PendingRange { mut draft, .. } in std::mem::take(&mut self.pending).into_values() {
            let clip = |time: u64| time.clamp(whole.start, whole.end);
            draft.time = Interval::new(clip(draft.time.start), clip(draft.time.end));
            draft.attributes.flag(CONTINUATION);
            draft.records = 0; // the range counts where its own span is
            self.send(draft, out);
        }
        if let Some(root) = self.root.take() {
            self.send(Draft { time: whole, ..root }, out);
        }
    }

    /// A span with no parent goes under the root, or else under the remote parent.
    pub fn send(&mut self, span: Draft, out: &mut Out) {
        self.cover(span.time);
        let bytes = span.size().bytes;
        let records = span.records + span.events.iter().map(|event| event.records).sum::<u64>();
        let parent = span.parent.or(self.root.as_ref().map(|root| root.role));
        let remote_parent = if parent.is_none() { self.remote_parent.as_ref() } else { None };
        let id = self.seed.span(span.role);
        let state = remote_parent
            .map(|remote_parent| remote_parent.trace_state().clone())
            .unwrap_or_default();
        if let (Some(observer), Some(record)) = (&mut out.shared.observer, &span.observed) {
            observer(record, self.trace, id);
        }
        let (mut events, mut links) = (SpanEvents::default(), SpanLinks::default());
        events.events = span.events.into_iter().map(|event| self.event(event)).collect();
        links.links = span.links.into_iter().map(Link::with_context).collect();
        let parent =
            parent.map(|role| self.seed.span(role)).or(remote_parent.map(SpanContext::span_id));
        let data = SpanData {
            span_context: SpanContext::new(self.trace, id, TraceFlags::SAMPLED, false, state),
            parent_span_id: parent.unwrap_or(SpanId::INVALID),
            parent_span_is_remote: remote_parent.is_some(),
            span_kind: SpanKind::Internal,
            name: span.name.into(),
            start_time: self.wall(span.time.start),
            end_time: self.wall(span.time.end),
            attributes: span.attributes.list,
            dropped_attributes_count: span.attributes.dropped,
            events,
            links,
            status: if span.failed { Status::error("") } else { Status::Unset },
            instrumentation_scope: out.shared.scope.clone(),
        };
        out.batch.push(data, bytes, records);
    }

    fn event(&self, Moment { name, time, attributes, .. }: Moment) -> Event {
        Event::new(name, self.wall(time), attributes.list, attributes.dropped)
    }

    fn wall(&self, time: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.anchor.to_unix(time))
    }
}
