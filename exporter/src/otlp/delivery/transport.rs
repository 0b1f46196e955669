//! One attempt at one request, over HTTP or gRPC.
//!
//! The transports of `opentelemetry-otlp` hide a partial success and the cause of a failure, and
//! cannot send a request that was kept on disk.

use std::error::Error;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http_body_util::{BodyExt, Limited};
use reqwest::{Client, Proxy, RequestBuilder, redirect, retry};

use super::DeliveryError;
use super::endpoint::{Endpoint, Protocol};
use super::outcome::Outcome;
use super::tls::Tls;
use crate::otlp::settings::SettingError;
use crate::otlp::signal::{EncodedRequest, Encoding, Signal};

const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// Only its root cause is looked at.
type AttemptError = Box<dyn Error + Send + Sync>;

pub struct Transport<S> {
    pub endpoint: Endpoint<S>,
    tls: Tls,
    client: Mutex<Client>,
}

impl<S: Signal> Transport<S> {
    pub fn new(endpoint: Endpoint<S>) -> Result<Self, DeliveryError> {
        let tls = if endpoint.url.scheme() == "https" { endpoint.tls.load()? } else { Tls::UNUSED };
        Ok(Self { client: client(&endpoint, &tls)?.into(), endpoint, tls })
    }

    pub async fn attempt(&self, request: &EncodedRequest) -> Outcome {
        let timeout = self.endpoint.timeout;
        let mut outcome = match tokio::time::timeout(timeout, self.exchange(request)).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => match root_cause(error.as_ref()) {
                // Waiting mends a network, but not a certificate.
                cause if cause.is::<rustls::Error>() => Outcome::Refused(format!("TLS: {cause}")),
                cause => Outcome::Retry { after: None, why: cause.to_string() },
            },
            Err(_) => {
                // An HTTP/2 connection that has gone silent would stay in the old client's pool.
                if let Ok(fresh) = client(&self.endpoint, &self.tls) {
                    *self.client() = fresh;
                }
                Outcome::Retry { after: None, why: format!("no answer in {timeout:?}") }
            }
        };
        if let Some(proxy) = &self.endpoint.proxy
            && let Outcome::Retry { why, .. } | Outcome::TooLarge(why) | Outcome::Refused(why) =
                &mut outcome
        {
            *why = format!("through the proxy in {}: {why}", proxy.name);
        }
        outcome
    }

    fn client(&self) -> MutexGuard<'_, Client> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn exchange(&self, request: &EncodedRequest) -> Result<Outcome, AttemptError> {
        let response = self.post(request)?.send().await.map_err(reqwest::Error::without_url)?;
        // `Response::bytes` has no limit, and drops the trailers in which gRPC sends its status.
        let (mut head, body) = http::Response::from(response).into_parts();
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await?;
        head.headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(match self.endpoint.protocol {
            Protocol::Grpc => Outcome::of_grpc(&head, &body.to_bytes()),
            _ => Outcome::of_http(&head, &body.to_bytes()),
        })
    }

    fn post(&self, request: &EncodedRequest) -> Result<RequestBuilder, AttemptError> {
        let Endpoint { url, protocol, gzip, headers, .. } = &self.endpoint;
        let (content_type, encoding) = match protocol {
            Protocol::Grpc => ("application/grpc", Encoding::Protobuf),
            Protocol::HttpProtobuf => ("application/x-protobuf", Encoding::Protobuf),
            Protocol::HttpJson => ("application/json", Encoding::Json),
        };
        let mut body = request.body_in::<S>(encoding)?;
        let is_grpc = *protocol == Protocol::Grpc;
        let mut post = self.client().post(url.clone()).header(CONTENT_TYPE, content_type);
        if *gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body)?;
            body = encoder.finish()?.into();
            let header = if is_grpc { "grpc-encoding" } else { CONTENT_ENCODING.as_str() };
            post = post.header(header, "gzip");
        }
        if is_grpc {
            // A gRPC frame: whether the message is compressed, its length, and the message.
            let length = u32::try_from(body.len())?.to_be_bytes();
            body = [&[u8::from(*gzip)][..], &length, &body].concat().into();
            post = post.header(TE, "trailers");
        }
        Ok(post.headers(headers.clone()).body(body))
    }
}

fn client<S>(endpoint: &Endpoint<S>, tls: &Tls) -> Result<Client, DeliveryError> {
    let client = Client::builder()
        .user_agent(concat!("rocspan/", env!("CARGO_PKG_VERSION")))
        // A redirect would take the spans and the headers' secrets to a host that nobody named.
        .redirect(redirect::Policy::none())
        // The sender retries, and the endpoint's timeout is the only one.
        .retry(retry::never())
        .tcp_user_timeout(None);
    let client = match endpoint.protocol {
        Protocol::Grpc => client.http2_prior_knowledge(),
        Protocol::HttpProtobuf | Protocol::HttpJson => client.http1_only(),
    };
    let client = match &endpoint.proxy {
        Some(proxy) => client.proxy(
            Proxy::all(&proxy.value)
                .map_err(|_| SettingError::Proxy { variable: proxy.name.clone() })?,
        ),
        None => client.no_proxy(),
    };
    let built = tls.configure(client).build();
    built.map_err(|error| DeliveryError::Tls(root_cause(&error).to_string()))
}

fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    loop {
        // The `source` of an `io::Error` skips the error that it wraps.
        let wrapped = error.downcast_ref::<io::Error>().and_then(|it| it.get_ref());
        match wrapped.map(|it| it as &dyn Error).or(error.source()) {
            Some(cause) => error = cause,
            None => return error,
        }
    }
}
