//! Makes a delivery the HTTP client of `opentelemetry-otlp`'s span exporter.
//!
//! The exporter encodes each batch and sends it through this client, which answers as soon as the
//! request is queued. The exporter's own retries would keep the traced program's records waiting,
//! and it only logs a partial success, so both are left to the delivery. Its JSON has many
//! lines and is slow to make, so a receiver of JSON gets ours.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use flate2::read::GzDecoder;
use http::header::CONTENT_ENCODING;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::resource::v1 as proto;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use prost::Message;
use rocspan_collector::sink::{Report, SinkError};

use super::queue::Queue;
use super::{Delivery, endpoint};
use crate::otlp::{Destination, EncodedRequest, Encoding, Traces, json};

impl Destination for Delivery<Traces> {
    fn export(&mut self, resource: &Resource, spans: Vec<SpanData>) -> Result<(), SinkError> {
        if self.protocol == endpoint::Protocol::HttpJson {
            let (mut body, items) = (Vec::new(), spans.len() as u64);
            json::write_request(&mut body, resource, &spans);
            body.shrink_to_fit();
            self.send(EncodedRequest { body: body.into(), items, encoding: Encoding::Json });
            return Ok(());
        }
        let exporter = match &mut self.span_exporter {
            Some(exporter) => exporter,
            none => none.insert(
                SpanExporter::builder()
                    .with_http()
                    .with_http_client(QueueingClient(self.queue.shared()))
                    // The transport frames for gRPC, and knows the address.
                    .with_protocol(Protocol::HttpBinary)
                    // Without one, it reads the variables and may quote a password in an error.
                    .with_endpoint("/")
                    .build()?,
            ),
        };
        exporter.set_resource(resource);
        Ok(futures_executor::block_on(exporter.export(spans))?)
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Delivery::finish(*self)?)
    }
}

struct QueueingClient(Arc<Queue>);

impl fmt::Debug for QueueingClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueueingClient").field(&self.0.backlog).finish()
    }
}

#[async_trait]
impl HttpClient for QueueingClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = request.into_parts();
        // The exporter compresses if another crate turns on its `gzip-http` feature. A request is
        // queued uncompressed, since it may have to be split.
        if head.headers.contains_key(CONTENT_ENCODING) {
            let mut plain = Vec::new();
            GzDecoder::new(&*body).read_to_end(&mut plain)?;
            body = plain.into();
        }
        let mut outline = RequestOutline::decode(body)?;
        for resource in outline.resources.iter_mut().filter_map(|it| it.resource.as_mut()) {
            resource.attributes.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        }
        let scopes = outline.resources.iter().flat_map(|resource| &resource.scopes);
        let items = scopes.map(|scope| scope.spans.len() as u64).sum();
        let body = outline.encode_to_vec().into();
        self.0.push(EncodedRequest { body, items, encoding: Encoding::Protobuf });
        Ok(Response::default())
    }
}

/// A [`Traces`] request whose spans are not decoded: enough to count those, and to put the
/// resource's attributes in order.
#[derive(Message)]
struct RequestOutline {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceOutline>,
}

#[derive(Message)]
struct ResourceOutline {
    #[prost(message, tag = "1")]
    resource: Option<proto::Resource>,
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeOutline>,
    #[prost(string, tag = "3")]
    schema_url: String,
}

#[derive(Message)]
struct ScopeOutline {
    #[prost(bytes = "bytes", optional, tag = "1")]
    scope: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    spans: Vec<Bytes>,
    #[prost(string, tag = "3")]
    schema_url: String,
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::GzEncoder;
    use futures_executor::block_on;
    use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};

    use super::*;

    #[test]
    fn a_request_is_queued_uncompressed_with_the_count_of_its_spans() {
        let scope = ScopeSpans { spans: vec![Span::default(); 3], ..ScopeSpans::default() };
        let group = ResourceSpans { scope_spans: vec![scope; 2], ..ResourceSpans::default() };
        let plain = Traces { resource_spans: vec![group; 2] }.encode_to_vec();
        let mut packed = Vec::new();
        GzEncoder::new(&*plain, Compression::fast()).read_to_end(&mut packed).unwrap();
        let compressed = Request::builder().header(CONTENT_ENCODING, "gzip").body(packed.into());
        let client = QueueingClient(Arc::default());
        for request in [Request::new(plain.clone().into()), compressed.unwrap()] {
            assert!(block_on(client.send_bytes(request)).unwrap().status().is_success());
            let queued = block_on(client.0.pop()).unwrap();
            assert_eq!((&queued.body[..], queued.items), (&plain[..], 12));
        }
    }
}
