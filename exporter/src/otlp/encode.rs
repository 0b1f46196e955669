//! Batches spans by their size, and has `opentelemetry-otlp` make a request of each batch.

use std::sync::mpsc;

use async_trait::async_trait;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use rocspan_collector::sink::{Report, SinkError};

use super::signal::{Outlet, Parcel};

/// Far below gRPC's 4 MiB and the 1 MiB of many proxies, and small enough to stay in a CPU's cache.
const REQUEST_BYTES: usize = 256 << 10;

/// Spans of one resource, each with a bound on its encoded size.
#[derive(Default)]
pub struct Batch {
    spans: Vec<(SpanData, usize)>,
    bytes: usize,
}

impl Batch {
    pub fn push(&mut self, span: SpanData, bytes: usize) {
        self.spans.push((span, bytes));
        self.bytes += bytes;
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= REQUEST_BYTES
    }
}

/// The exporter's HTTP client. It hands requests back to us, for an [`Outlet`] to deliver.
#[derive(Debug)]
struct HandBack(mpsc::Sender<Bytes>);

#[async_trait]
impl HttpClient for HandBack {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        self.0.send(request.into_body())?;
        Ok(Response::default())
    }
}

pub struct Encoder {
    exporter: SpanExporter,
    encoded: mpsc::Receiver<Bytes>,
    outlet: Box<dyn Outlet>,
}

impl Encoder {
    pub fn new(outlet: Box<dyn Outlet>) -> Result<Self, SinkError> {
        let (client, encoded) = mpsc::channel();
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint("/") // so that it does not read, and quote, the variables
            .with_http_client(HandBack(client))
            .build()?;
        Ok(Self { exporter, encoded, outlet })
    }

    /// Empties the batch. Only a span that is too large alone makes a request of over twice the
    /// usual size.
    pub fn send(&mut self, resource: &Resource, batch: &mut Batch) -> Result<(), SinkError> {
        let mut spans = std::mem::take(batch).spans.into_iter().peekable();
        while let Some((first, mut bytes)) = spans.next() {
            let mut request = vec![first];
            while let Some((span, more)) = spans.next_if(|it| bytes + it.1 <= 2 * REQUEST_BYTES) {
                request.push(span);
                bytes += more;
            }
            let items = request.len() as u64;
            self.exporter.set_resource(resource);
            futures_executor::block_on(self.exporter.export(request))?;
            self.outlet.send(Parcel { body: self.encoded.try_recv()?, items })?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Report, SinkError> {
        self.outlet.finish()
    }
}
