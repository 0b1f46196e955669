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

    /// When exported spans are safe from a later failure.
    fn durability(&self) -> Durability {
        Durability::Reported
    }

    /// Completes the output, and says what became of it. If nothing arrived, nothing is `written`.
    fn finish(self: Box<Self>) -> Result<Report, SinkError>;
}

/// Tells how many records a [`Destination`] that fails has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Spans are in the output once `export` has succeeded.
    AtOnce,
    /// None is in the output until `finish` has succeeded.
    AtFinish,
    /// The destination's own report says what did not arrive.
    Reported,
}
