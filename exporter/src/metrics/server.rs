//! Answers Prometheus's scrapes, on a thread of its own.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::sync::Semaphore;

use super::Metrics;
use super::exposition::{
    Format, {self},
};

const MAX_CONNECTIONS: usize = 16;
/// How long one connection may keep its place.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the end of a run waits for one more scrape at most.
const LONGEST_LINGER: Duration = Duration::from_secs(16);

/// Serves `/metrics` until the process ends.
#[derive(Clone)]
pub struct Server {
    address: SocketAddr,
    scrapes: Arc<Scrapes>,
}

#[derive(Default)]
struct Scrapes {
    /// When the last two that were answered began, the later one first.
    recent: Mutex<[Option<Instant>; 2]>,
    news: Condvar,
}

impl Scrapes {
    fn recent(&self) -> MutexGuard<'_, [Option<Instant>; 2]> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Server {
    /// Starts to answer on `listener`.
    pub fn start(listener: TcpListener, metrics: Metrics) -> io::Result<Self> {
        let server = Self { address: listener.local_addr()?, scrapes: Arc::default() };
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let accepting = accept(listener, metrics, server.scrapes.clone());
        std::thread::Builder::new()
            .name("prometheus".into())
            .spawn(move || runtime.block_on(accepting))?;
        Ok(server)
    }

    /// Where the metrics are.
    pub fn url(&self) -> String {
        format!("http://{}/metrics", self.address)
    }

    /// If scrapes come regularly and the next is soon due, waits for it, so it gets the last values.
    pub(super) fn linger(&self) {
        let (now, recent) = (Instant::now(), self.scrapes.recent());
        let [Some(last), Some(before)] = *recent else { return };
        let due = last + (last - before) + Duration::from_secs(1);
        let wait = Some(due.saturating_duration_since(now)).filter(|it| *it <= LONGEST_LINGER);
        let is_old = |recent: &mut [Option<Instant>; 2]| recent[0] < Some(now);
        drop(self.scrapes.news.wait_timeout_while(recent, wait.unwrap_or_default(), is_old));
    }
}

async fn accept(listener: tokio::net::TcpListener, metrics: Metrics, scrapes: Arc<Scrapes>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await; // out of descriptors, most likely
            continue;
        };
        let (metrics, scrapes) = (metrics.clone(), scrapes.clone());
        tokio::spawn(async move {
            let began = Mutex::new(None);
            let service = service_fn(|request| {
                let (now, response) = (Instant::now(), answer(&request, &metrics));
                if let Ok(mut began) = began.lock() {
                    *began = response.status().is_success().then_some(now);
                }
                async { Ok::<_, Infallible>(response) }
            });
            // One request for each connection, so its end says that the answer has left.
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            if let Ok(Ok(())) = tokio::time::timeout(PATIENCE, connection).await
                && let Ok(began @ Some(_)) = began.into_inner()
            {
                let mut recent = scrapes.recent();
                *recent = [began.max(recent[0]), began.min(recent[0])];
                scrapes.news.notify_all();
            }
            drop(place);
        });
    }
}

fn answer<B>(request: &Request<B>, metrics: &Metrics) -> Response<Full<Bytes>> {
    if !["/metrics", "/"].contains(&request.uri().path()) {
        let mut response = Response::new("The metrics are at /metrics.\n".into());
        *response.status_mut() = StatusCode::NOT_FOUND;
        return response;
    }
    let accepted = request.headers().get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or("");
    let is_open = accepted.contains("application/openmetrics-text");
    let format = if is_open { Format::OpenMetrics } else { Format::Text };
    let mut response = Response::new(exposition::render(metrics.meter().current(), format).into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(format.content_type()));
    response
}
