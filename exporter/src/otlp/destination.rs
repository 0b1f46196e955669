//! Where finished spans go.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use rocspan_collector::sink::{Report, SinkError};

/// Takes the spans of an [`OtlpSink`](super::OtlpSink).
///
/// The SDK's `SpanExporter` has one resource for all its spans, and cannot say what arrived. Here
/// each traced process has its own resource, and the end brings a report.
pub trait Destination: Send {
    /// Takes spans of one process. In a live run it must not wait for a network.
    fn export(&mut self, resource: &Resource, spans: Vec<SpanData>) -> Result<(), SinkError>;

    /// Whether spans are in the output, and not only queued, once `export` has succeeded.
    fn is_synchronous(&self) -> bool {
        false
    }

    /// Completes the output, and says what became of it. If nothing arrived, nothing is `written`.
    fn finish(self: Box<Self>) -> Result<Report, SinkError>;
}
