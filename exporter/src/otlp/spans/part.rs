//! The spans that one process has in one trace.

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
use crate::otlp::encode::Batch;

/// Where finished spans go.
pub struct Out<'a> {
    pub shared: &'a mut Shared,
    pub batch: &'a mut Batch,
}

/// A range that has spans under it in this part, and has not been sent in it yet.
pub struct Resident {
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
    /// A request's range is at the top of its part itself, which then has no root.
    pub root: Option<Draft>,
    pub residents: BTreeMap<RecordId, Resident>,
    pub opened: Duration,
    /// The span of another program that the part is under.
    host: Option<SpanContext>,
    seed: Seed,
    /// One for the whole part, so that a change of the wall clock cannot disorder it.
    anchor: Anchor,
    size: Size,
    time: Option<Interval>,
}

impl Part {
    pub fn new(seed: Seed, anchor: Anchor, host: Option<SpanContext>, opened: Duration) -> Self {
        let trace = host.as_ref().map_or(seed.trace(), SpanContext::trace_id);
        let (root, residents, size, time) = Default::default();
        Self { trace, root, residents, opened, host, seed, anchor, size, time }
    }

    /// What is in its trace, which other parts may share if it is not ours.
    pub fn size(&self, shared: &Shared) -> Size {
        if self.host.is_some() { shared.guests.size(self.trace) } else { self.size }
    }

    pub fn grow(&mut self, more: Size, shared: &mut Shared) {
        if self.size(shared).rows == 0 && more.rows > 0 {
            shared.note(self.trace);
        }
        self.size += more;
        if self.host.is_some() {
            shared.guests.add(self.trace, more);
        }
    }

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

    /// The unit's range, if it has one, must be resident.
    pub fn add(&mut self, unit: Unit, out: &mut Out) {
        for mut span in unit.spans {
            span.parent = span.parent.or(unit.range.map(Role::Record));
            self.send(span, out);
        }
        for event in unit.events {
            self.cover(Interval::at(event.time));
            let range = unit.range.and_then(|id| self.residents.get_mut(&id));
            if let Some(span) = range.map(|it| &mut it.draft).or(self.root.as_mut()) {
                span.events.push(event);
            }
        }
    }

    /// Sends a continuation of each range that is still resident, and the root.
    pub fn close(mut self, out: &mut Out) {
        let whole = self.time.unwrap_or(Interval::at(self.anchor.time));
        for Resident { mut draft, .. } in std::mem::take(&mut self.residents).into_values() {
            let clip = |time: u64| time.clamp(whole.start, whole.end);
            draft.time = Interval::new(clip(draft.time.start), clip(draft.time.end));
            draft.attributes.flag(CONTINUATION);
            self.send(draft, out);
        }
        if let Some(root) = self.root.take() {
            self.send(Draft { time: whole, ..root }, out);
        }
    }

    /// A span with no parent goes under the root, or else under the host.
    pub fn send(&mut self, span: Draft, out: &mut Out) {
        self.cover(span.time);
        let bytes = span.size().bytes;
        let parent = span.parent.or(self.root.as_ref().map(|root| root.role));
        let host = self.host.as_ref().filter(|_| parent.is_none());
        let id = self.seed.span(span.role);
        let state = host.map(|host| host.trace_state().clone()).unwrap_or_default();
        if let (Some(observer), Some(record)) = (&mut out.shared.observer, &span.observed) {
            observer(record, self.trace, id);
        }
        let (mut events, mut links) = (SpanEvents::default(), SpanLinks::default());
        events.events = span.events.into_iter().map(|event| self.event(event)).collect();
        links.links = span.links.into_iter().map(Link::with_context).collect();
        let parent = parent.map(|role| self.seed.span(role)).or(host.map(SpanContext::span_id));
        let data = SpanData {
            span_context: SpanContext::new(self.trace, id, TraceFlags::SAMPLED, false, state),
            parent_span_id: parent.unwrap_or(SpanId::INVALID),
            parent_span_is_remote: host.is_some(),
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
        out.batch.push(data, bytes);
    }

    fn event(&self, Moment { name, time, attributes }: Moment) -> Event {
        Event::new(name, self.wall(time), attributes.list, attributes.dropped)
    }

    fn wall(&self, time: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.anchor.to_unix(time))
    }
}
