//! What differs between OTLP's signals, and the encoded requests that all of them make.

use std::io;

use bytes::Bytes;
use indicatif::HumanCount;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde::Serialize;

/// The export request of one signal.
pub trait Signal: Message + Clone + Default + Serialize + 'static {
    /// Its name in paths and variables: `traces`.
    const NAME: &str;
    /// What it carries, for messages: `span`.
    const ITEM: &str;
    /// Its gRPC method.
    const GRPC_PATH: &str;

    /// How many items it holds.
    fn items(&self) -> u64;

    /// Keeps the items for which `keep`, called once for each in order, says so.
    fn retain(&mut self, keep: impl FnMut() -> bool);

    /// The request in OTLP/JSON, on one line.
    fn json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(self)
    }
}

/// A request with spans.
pub type Traces = ExportTraceServiceRequest;

impl Signal for Traces {
    const NAME: &str = "traces";
    const ITEM: &str = "span";
    const GRPC_PATH: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

    fn items(&self) -> u64 {
        let scopes = self.resource_spans.iter().flat_map(|group| &group.scope_spans);
        scopes.map(|scope| scope.spans.len() as u64).sum()
    }

    fn retain(&mut self, mut keep: impl FnMut() -> bool) {
        self.resource_spans.retain_mut(|group| {
            group.scope_spans.retain_mut(|scope| {
                scope.spans.retain(|_| keep());
                !scope.spans.is_empty()
            });
            !group.scope_spans.is_empty()
        });
    }
}

/// A count with its noun, such as `1,204 spans`.
pub(super) fn counted<S: Signal>(items: u64) -> String {
    format!("{} {}{}", HumanCount(items), S::ITEM, if items == 1 { "" } else { "s" })
}

/// A request in protobuf's encoding.
#[derive(Clone, Debug)]
pub struct EncodedRequest {
    /// The encoded request.
    pub body: Bytes,
    /// How many items it holds.
    pub items: u64,
}

impl EncodedRequest {
    /// Encodes a request.
    pub fn of(request: &impl Signal) -> Self {
        Self { body: request.encode_to_vec().into(), items: request.items() }
    }

    /// The request in OTLP/JSON, on one line.
    pub(super) fn json<S: Signal>(&self) -> io::Result<Vec<u8>> {
        Ok(S::decode(self.body.clone())?.json()?)
    }

    /// Two requests with half of the items each, unless there is only one item.
    pub(super) fn halves<S: Signal>(&self) -> Option<[Self; 2]> {
        if self.items < 2 {
            return None;
        }
        let whole = S::decode(self.body.clone()).ok()?;
        Some([(whole.clone(), true), (whole, false)].map(|(mut half, first)| {
            let mut seen = 0;
            half.retain(|| {
                seen += 1;
                (seen <= self.items / 2) == first
            });
            Self::of(&half)
        }))
    }
}
