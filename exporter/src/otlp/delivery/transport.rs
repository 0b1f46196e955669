//! One attempt at one request, over HTTP or gRPC.
//!
//! The transports of `opentelemetry-otlp` hide a partial success and the cause of a failure, and
//! cannot send a request that was kept on disk.

use std::error::Error;
use std::io::{
    Write, {self},
};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::Request;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE, USER_AGENT};
use http::uri::Scheme;
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rocspan_collector::sink::SinkError;

use super::answer::Answer;
use super::endpoint::{Endpoint, Protocol};
use super::tls;
use crate::otlp::signal::{Parcel, Signal};

const LONGEST_RESPONSE: usize = 4 << 20;

type Pool = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub struct Transport<S> {
    pub endpoint: Endpoint<S>,
    connector: HttpsConnector<HttpConnector>,
    pool: Option<Pool>,
}

impl<S: Signal> Transport<S> {
    pub fn new(endpoint: Endpoint<S>) -> Result<Self, SinkError> {
        let secure = endpoint.uri.scheme() == Some(&Scheme::HTTPS);
        let config = if secure { endpoint.tls.load()? } else { tls::unused()? };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let builder = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        let connector = match endpoint.protocol {
            Protocol::Grpc => builder.enable_http2().wrap_connector(tcp),
            _ => builder.enable_http1().wrap_connector(tcp),
        };
        Ok(Self { endpoint, connector, pool: None })
    }

    pub async fn attempt(&mut self, parcel: &Parcel) -> Answer {
        // The pool is put back only after an answer, so that a dead connection is not used again.
        let pool = self.pool.take().unwrap_or_else(|| {
            let grpc = self.endpoint.protocol == Protocol::Grpc;
            Client::builder(TokioExecutor::new()).http2_only(grpc).build(self.connector.clone())
        });
        let timeout = self.endpoint.timeout;
        match tokio::time::timeout(timeout, self.exchange(&pool, parcel)).await {
            Ok(Ok(answer)) => {
                self.pool = Some(pool);
                answer
            }
            Ok(Err(error)) => failure(error.as_ref()),
            Err(_) => Answer::Later { after: None, why: format!("no answer in {timeout:?}") },
        }
    }

    async fn exchange(&self, pool: &Pool, parcel: &Parcel) -> Result<Answer, SinkError> {
        let (mut head, body) = pool.request(self.request(parcel)?).await?.into_parts();
        let body = Limited::new(body, LONGEST_RESPONSE).collect().await?;
        head.headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(match self.endpoint.protocol {
            Protocol::Grpc => Answer::of_grpc(&head, &body.to_bytes()),
            _ => Answer::of_http(&head, &body.to_bytes()),
        })
    }

    fn request(&self, parcel: &Parcel) -> Result<Request<Full<Bytes>>, SinkError> {
        let Endpoint { uri, protocol, gzip, headers, .. } = &self.endpoint;
        let (content_type, mut body) = match protocol {
            Protocol::Grpc => ("application/grpc", parcel.body.clone()),
            Protocol::HttpProtobuf => ("application/x-protobuf", parcel.body.clone()),
            Protocol::HttpJson => ("application/json", parcel.json::<S>()?.into()),
        };
        let mut request = Request::post(uri)
            .header(CONTENT_TYPE, content_type)
            .header(USER_AGENT, concat!("rocspan/", env!("CARGO_PKG_VERSION")));
        if *gzip {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            packer.write_all(&body)?;
            body = packer.finish()?.into();
            let grpc = *protocol == Protocol::Grpc;
            let header = if grpc { "grpc-encoding" } else { CONTENT_ENCODING.as_str() };
            request = request.header(header, "gzip");
        }
        if *protocol == Protocol::Grpc {
            let length = u32::try_from(body.len())?.to_be_bytes();
            body = [&[u8::from(*gzip)][..], &length, &body].concat().into();
            request = request.header(TE, "trailers");
        }
        let mut request = request.body(Full::new(body))?;
        request.headers_mut().extend(headers.clone());
        Ok(request)
    }
}

/// Waiting mends a network, but not a certificate.
fn failure(mut error: &(dyn Error + 'static)) -> Answer {
    loop {
        // The `source` of an `io::Error` skips the error that it wraps.
        let wrapped = error.downcast_ref::<io::Error>().and_then(|it| it.get_ref());
        match wrapped.map(|it| it as &dyn Error).or(error.source()) {
            Some(cause) => error = cause,
            None if error.is::<rustls::Error>() => return Answer::Refused(format!("TLS: {error}")),
            None => return Answer::Later { after: None, why: error.to_string() },
        }
    }
}
