//! OpenTelemetry's environment variables.

use opentelemetry::trace::SpanContext;
use percent_encoding::percent_decode_str;

use crate::range_text::traceparent;

/// A variable's value. By OpenTelemetry's rule, an empty one is not set.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Reads `name=value,name=value`, whose values are percent-encoded. An error says which entry is
/// wrong, and does not quote it, since it may be a secret.
pub fn pairs(list: &str) -> Result<Vec<(String, String)>, String> {
    let entries = list.split(',').enumerate().filter(|(_, entry)| !entry.trim().is_empty());
    let pairs = entries.map(|(index, entry)| {
        let pair = entry.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = pair.ok_or(format!("entry {} is not NAME=VALUE", index + 1))?;
        Ok((name.trim().to_owned(), decoded(value.trim())))
    });
    pairs.collect()
}

/// `text` without its percent-encoding.
pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The span that `TRACEPARENT` and `TRACESTATE` name, if it is sampled. By the W3C's rule, a value
/// that is not valid starts a new trace.
pub fn parent_span() -> Option<SpanContext> {
    let parent = traceparent(&variable("TRACEPARENT")?).filter(SpanContext::is_sampled)?;
    let state = variable("TRACESTATE").and_then(|it| it.parse().ok()).unwrap_or_default();
    Some(SpanContext::new(parent.trace_id(), parent.span_id(), parent.trace_flags(), true, state))
}
