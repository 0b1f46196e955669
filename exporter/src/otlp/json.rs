//! Writes spans as OTLP/JSON.
//!
//! The text is what serde makes of `opentelemetry-proto`'s messages, but building those costs
//! several allocations for each attribute, and more than all the rest of an export.

use std::time::SystemTime;

use opentelemetry::trace::{Event, Link, SpanContext, Status};
use opentelemetry::{KeyValue, SpanId, Value};
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::trace::v1::{SpanFlags, span, status};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use serde::Serialize;

use super::resource::sorted;

/// Appends one request, on one line and without its end.
pub fn write_request(out: &mut Vec<u8>, resource: &Resource, spans: &[SpanData]) {
    let scopes =
        spans.chunk_by(|one, next| one.instrumentation_scope == next.instrumentation_scope);
    Json(out)
        .raw(r#"{"resourceSpans":[{"resource":{"#)
        .attributes(&sorted(resource), 0)
        .raw(r#","entityRefs":[]},"scopeSpans":"#)
        .list(scopes, Json::scope)
        .raw(r#","schemaUrl":"#)
        .text(resource.schema_url().unwrap_or_default())
        .raw("}]}");
}

struct Json<'a>(&'a mut Vec<u8>);

impl Json<'_> {
    /// `spans` are not empty, and share their scope.
    fn scope(&mut self, spans: &[SpanData]) -> &mut Self {
        let scope = &spans[0].instrumentation_scope;
        self.raw(r#"{"scope":{"name":"#).text(scope.name());
        self.raw(r#","version":"#).text(scope.version().unwrap_or_default());
        self.raw(",").attributes(scope.attributes(), 0);
        self.raw(r#"},"spans":"#).list(spans, Self::span);
        self.raw(r#","schemaUrl":"#).text(scope.schema_url().unwrap_or_default()).raw("}")
    }

    fn span(&mut self, span: &SpanData) -> &mut Self {
        self.raw("{").context(&span.span_context).raw(r#","parentSpanId":""#);
        if span.parent_span_id != SpanId::INVALID {
            self.hex(span.parent_span_id.to_bytes());
        }
        self.raw(r#"","flags":"#).flags(&span.span_context, span.parent_span_is_remote);
        self.raw(r#","name":"#).text(&span.name);
        self.raw(r#","kind":"#).plain(span::SpanKind::from(span.span_kind.clone()) as i32);
        self.raw(r#","startTimeUnixNano":"#).time(span.start_time);
        self.raw(r#","endTimeUnixNano":"#).time(span.end_time);
        self.raw(",").attributes(&span.attributes, span.dropped_attributes_count);
        self.raw(r#","events":"#).list(&span.events.events, Self::event);
        self.raw(r#","droppedEventsCount":"#).plain(span.events.dropped_count);
        self.raw(r#","links":"#).list(&span.links.links, Self::link);
        self.raw(r#","droppedLinksCount":"#).plain(span.links.dropped_count);
        let message =
            if let Status::Error { description } = &span.status { description } else { "" };
        self.raw(r#","status":{"message":"#).text(message);
        self.raw(r#","code":"#).plain(status::StatusCode::from(&span.status) as i32).raw("}}")
    }

    fn event(&mut self, event: &Event) -> &mut Self {
        self.raw(r#"{"timeUnixNano":"#).time(event.timestamp);
        self.raw(r#","name":"#).text(&event.name);
        self.raw(",").attributes(&event.attributes, event.dropped_attributes_count).raw("}")
    }

    fn link(&mut self, link: &Link) -> &mut Self {
        self.raw("{").context(&link.span_context);
        self.raw(",").attributes(&link.attributes, link.dropped_attributes_count);
        self.raw(r#","flags":"#).flags(&link.span_context, link.span_context.is_remote()).raw("}")
    }

    fn context(&mut self, context: &SpanContext) -> &mut Self {
        self.raw(r#""traceId":""#).hex(context.trace_id().to_bytes());
        self.raw(r#"","spanId":""#).hex(context.span_id().to_bytes());
        self.raw(r#"","traceState":"#).text(&context.trace_state().header())
    }

    fn flags(&mut self, context: &SpanContext, is_remote: bool) -> &mut Self {
        let remote = if is_remote { SpanFlags::ContextIsRemoteMask as u32 } else { 0 };
        let known = SpanFlags::ContextHasIsRemoteMask as u32;
        self.plain(u32::from(context.trace_flags().to_u8()) | known | remote)
    }

    fn attributes<'a>(
        &mut self,
        all: impl IntoIterator<Item = &'a KeyValue>,
        dropped: u32,
    ) -> &mut Self {
        self.raw(r#""attributes":"#).list(all, Self::attribute);
        self.raw(r#","droppedAttributesCount":"#).plain(dropped)
    }

    fn attribute(&mut self, pair: &KeyValue) -> &mut Self {
        self.raw(r#"{"key":"#).text(pair.key.as_str());
        match &pair.value {
            Value::I64(it) => self.raw(r#","value":{"intValue":""#).plain(it).raw(r#""}}"#),
            Value::String(it) => {
                self.raw(r#","value":{"stringValue":"#).text(it.as_str()).raw("}}")
            }
            rare => self.raw(r#","value":"#).plain(AnyValue::from(rare.clone())).raw("}"),
        }
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        self.raw("[");
        for (index, item) in items.into_iter().enumerate() {
            write(if index == 0 { &mut *self } else { self.raw(",") }, item);
        }
        self.raw("]")
    }

    fn time(&mut self, time: SystemTime) -> &mut Self {
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.raw("\"").plain(since_1970.as_nanos() as u64).raw("\"")
    }

    fn hex<const N: usize>(&mut self, bytes: [u8; N]) -> &mut Self {
        let digits =
            |byte: u8| [byte >> 4, byte & 15].map(|it| b"0123456789abcdef"[usize::from(it)]);
        self.0.extend_from_slice(bytes.map(digits).as_flattened());
        self
    }

    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        // Without an early exit, the compiler looks at many bytes at once.
        let is_special = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
        if text.bytes().fold(false, |found, byte| found | is_special(byte)) {
            return self.plain(text);
        }
        self.raw("\"").raw(text).raw("\"")
    }

    fn plain(&mut self, value: impl Serialize) -> &mut Self {
        // Neither a vector nor these values can fail.
        _ = serde_json::to_writer(&mut *self.0, &value);
        self
    }

    #[inline]
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }
}
