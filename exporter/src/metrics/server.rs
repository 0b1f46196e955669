//! Answers Prometheus's scrapes, on a thread of its own.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::ops::ControlFlow;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;

use super::Metrics;
use super::exposition::{self, Format};
use super::http_server::{Handler, HttpServer};

/// How long the end of a run waits for one more scrape at most.
const LAST_SCRAPE_TIMEOUT: Duration = Duration::from_secs(16);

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
    answered: Condvar,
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
        let handler = ScrapeHandler { metrics, scrapes: server.scrapes.clone() };
        let http = HttpServer::new(listener)?;
        std::thread::Builder::new().name("prometheus".into()).spawn(move || http.serve(handler))?;
        Ok(server)
    }

    /// Where the metrics are.
    pub fn url(&self) -> String {
        format!("http://{}/metrics", self.address)
    }

    /// If scrapes come regularly and the next is soon due, waits for it, so it gets the last values.
    pub(super) fn wait_for_last_scrape(&self) {
        let (now, recent) = (Instant::now(), self.scrapes.recent());
        let [Some(last), Some(before)] = *recent else { return };
        let due = last + (last - before) + Duration::from_secs(1);
        let wait = Some(due.saturating_duration_since(now)).filter(|it| *it <= LAST_SCRAPE_TIMEOUT);
        let is_old = |recent: &mut [Option<Instant>; 2]| recent[0] < Some(now);
        drop(self.scrapes.answered.wait_timeout_while(recent, wait.unwrap_or_default(), is_old));
    }
}

struct ScrapeHandler {
    metrics: Metrics,
    scrapes: Arc<Scrapes>,
}

impl Handler for ScrapeHandler {
    const MAX_CONNECTIONS: usize = 16;
    const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

    type Body = Full<Bytes>;
    /// When the scrape began.
    type Receipt = Instant;

    fn respond(&self, request: &Request<Incoming>) -> (Response<Full<Bytes>>, Option<Instant>) {
        let began = Instant::now();
        let response = answer(request, &self.metrics);
        let receipt = response.status().is_success().then_some(began);
        (response, receipt)
    }

    fn sent(&self, began: Instant) -> ControlFlow<()> {
        let mut recent = self.scrapes.recent();
        *recent = [Some(began).max(recent[0]), Some(began).min(recent[0])];
        self.scrapes.answered.notify_all();
        ControlFlow::Continue(())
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
