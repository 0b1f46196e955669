//! What differs between OTLP's signals, and the encoded requests that all of them make.

use std::io;

use bytes::Bytes;
use indicatif::HumanCount;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The export request of one signal.
pub trait Signal: Message + Clone + Default + Serialize + DeserializeOwned + 'static {
    /// Its name in paths and variables: `traces`.
    const NAME: &str;
    /// What it carries, for messages: `span`.
    const ITEM: &str;
    /// Its gRPC method.
    const GRPC_PATH: &str;
    /// How many requests may be on their way at once. With more than one, they may arrive in any
    /// order.
    const MAX_IN_FLIGHT: usize = 1;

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
    const MAX_IN_FLIGHT: usize = 32;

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

/// How a request is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// It suits any receiver.
    Protobuf,
    /// OTLP/JSON, on one line.
    Json,
}

/// A request that is ready to be queued.
#[derive(Clone, Debug)]
pub struct EncodedRequest {
    /// The encoded request.
    pub body: Bytes,
    /// How many items it holds.
    pub items: u64,
    /// That of `body`. A delivery converts it if the receiver takes the other.
    pub encoding: Encoding,
}

impl EncodedRequest {
    /// Encodes a request.
    pub fn of(request: &impl Signal) -> Self {
        let body = request.encode_to_vec().into();
        Self { body, items: request.items(), encoding: Encoding::Protobuf }
    }

    pub(super) fn body_in<S: Signal>(&self, encoding: Encoding) -> io::Result<Bytes> {
        Ok(match encoding {
            _ if encoding == self.encoding => self.body.clone(),
            Encoding::Protobuf => self.decode::<S>()?.encode_to_vec().into(),
            Encoding::Json => self.decode::<S>()?.json()?.into(),
        })
    }

    fn decode<S: Signal>(&self) -> io::Result<S> {
        Ok(match self.encoding {
            Encoding::Protobuf => S::decode(self.body.clone())?,
            Encoding::Json => serde_json::from_slice(&self.body)?,
        })
    }

    /// Two requests with half of the items each, unless there is only one item.
    pub(super) fn halves<S: Signal>(&self) -> Option<[Self; 2]> {
        if self.items < 2 {
            return None;
        }
        let whole = self.decode::<S>().ok()?;
        let [first, second] = [(whole.clone(), true), (whole, false)].map(|(mut half, first)| {
            let mut seen = 0;
            half.retain(|| {
                seen += 1;
                (seen <= self.items / 2) == first
            });
            let half = Self::of(&half);
            // They are held against the size of the whole, so they keep its encoding.
            let body = half.body_in::<S>(self.encoding).ok()?;
            Some(Self { body, encoding: self.encoding, ..half })
        });
        Some([first?, second?])
    }
}
