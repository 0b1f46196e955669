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
use super::exposition::{Format, protobuf, text};
use super::http_server::{Handler, HttpServer};

/// How long the end of a run waits for one more scrape at most.
const LAST_SCRAPE_TIMEOUT: Duration = Duration::from_secs(16);
/// A live source flushes every second. After so long without that, its records are not being read.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves `/metrics` and `/healthz` until the process ends.
#[derive(Clone)]
pub struct Server {
    address: SocketAddr,
    scrapes: Arc<Scrapes>,
    health: Arc<Health>,
}

/// When the sink of a live trace was last flushed. It is apart from the values, whose lock a sink
/// that is stuck may hold.
struct Health(Option<Mutex<Instant>>);

impl Health {
    fn flushed(&self) -> Option<MutexGuard<'_, Instant>> {
        Some(self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn answer(&self, now: Instant) -> Response<Full<Bytes>> {
        match self.flushed().map(|flushed| now - *flushed).filter(|ago| *ago > FLUSH_TIMEOUT) {
            None => plain(StatusCode::OK, "ok\n".into()),
            Some(ago) => plain(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("The outputs were last flushed {} s ago.\n", ago.as_secs()),
            ),
        }
    }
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
        let live = metrics.meter().options.live;
        let health = Arc::new(Health(live.then(|| Mutex::new(Instant::now()))));
        let server = Self { address: listener.local_addr()?, scrapes: Arc::default(), health };
        let handler = ScrapeHandler { metrics, server: server.clone() };
        let http = HttpServer::new(listener)?;
        std::thread::Builder::new().name("prometheus".into()).spawn(move || http.serve(handler))?;
        Ok(server)
    }

    /// Where the metrics are.
    pub fn url(&self) -> String {
        format!("http://{}/metrics", self.address)
    }

    pub(super) fn note_flush(&self) {
        if let Some(mut flushed) = self.health.flushed() {
            *flushed = Instant::now();
        }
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
    server: Server,
}

impl Handler for ScrapeHandler {
    const MAX_CONNECTIONS: usize = 16;
    const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

    type Body = Full<Bytes>;
    /// When the scrape began.
    type Receipt = Instant;

    fn respond(&self, request: &Request<Incoming>) -> (Response<Full<Bytes>>, Option<Instant>) {
        let began = Instant::now();
        match request.uri().path() {
            "/metrics" | "/" => (scrape(request, &self.metrics), Some(began)),
            "/healthz" => (self.server.health.answer(began), None),
            _ => (plain(StatusCode::NOT_FOUND, "The metrics are at /metrics.\n".into()), None),
        }
    }

    fn sent(&self, began: Instant) -> ControlFlow<()> {
        let mut recent = self.server.scrapes.recent();
        *recent = [Some(began).max(recent[0]), Some(began).min(recent[0])];
        self.server.scrapes.answered.notify_all();
        ControlFlow::Continue(())
    }
}

fn plain(status: StatusCode, text: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response
}

fn scrape<B>(request: &Request<B>, metrics: &Metrics) -> Response<Full<Bytes>> {
    let accepted = request.headers().get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or("");
    let mut meter = metrics.meter();
    let format = Format::choose(accepted, meter.options.buckets);
    let points = meter.current(Instant::now());
    let mut response = Response::new(match format {
        Format::Protobuf => protobuf::render(&points).into(),
        Format::Text | Format::OpenMetrics => text::render(&points, format).into(),
    });
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(format.content_type()));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_trace_is_unhealthy_once_it_has_not_been_flushed_for_long() {
        let start = Instant::now();
        let after = |health: &Health, seconds| {
            health.answer(start + Duration::from_secs(seconds)).status().as_u16()
        };
        let live = Health(Some(Mutex::new(start)));
        assert_eq!([after(&live, 59), after(&live, 61), after(&Health(None), 61)], [200, 503, 200]);
    }

    #[test]
    fn each_flush_of_the_sink_counts() {
        use rocspan_collector::sink::Sink;

        use crate::metrics::{MetricsSink, Options};

        let metrics = Metrics::new(Options { live: true, ..Options::default() });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server::start(listener, metrics.clone()).unwrap();
        let mut sink = MetricsSink::new(metrics);
        sink.served_by(server.clone());
        let long_after = Instant::now() + FLUSH_TIMEOUT * 100;
        *server.health.flushed().unwrap() = long_after;
        sink.flush().unwrap();
        assert!(*server.health.flushed().unwrap() <= Instant::now());
    }
}
