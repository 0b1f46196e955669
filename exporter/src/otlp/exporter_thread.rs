//! Gives spans to a `SpanExporter` that the calling program supplies.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use rocspan_collector::sink::{Report, SinkError};

use super::destination::Destination;
use super::failures::Failures;
use super::signal::{Traces, counted};

/// How many spans may wait for the exporter in a live run. Further ones are dropped and counted.
pub(super) const MAX_QUEUED_SPANS: usize = 1 << 15;
const NAME: &str = "the span exporter";
const PANICKED: &str = "the span exporter panicked";

/// Runs any [`SpanExporter`] on a thread of its own, so that a live run never waits for it.
///
/// As under the SDK's `BatchSpanProcessor`, that thread has no tokio runtime, and retries are the
/// exporter's business. The spans of a batch that fails are counted in the report.
///
/// Each traced process has its own resource. Whenever the next batch has another resource than the
/// last, the exporter gets `force_flush` and then `set_resource`.
///
/// ```
/// use rocspan::otlp::opentelemetry_sdk::error::OTelSdkResult;
/// use rocspan::otlp::opentelemetry_sdk::trace::{SpanData, SpanExporter};
/// use rocspan::otlp::{ExporterThread, Options, OtlpSink};
/// use rocspan::record::{Event, ProcessKey, Record};
/// use rocspan::sink::Sink;
///
/// #[derive(Debug)]
/// struct PrintNames;
///
/// impl SpanExporter for PrintNames {
///     async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
///         batch.iter().for_each(|span| println!("{}", span.name));
///         Ok(())
///     }
/// }
///
/// let options = Options::default();
/// let mut sink = OtlpSink::new(ExporterThread::start(PrintNames, options.live)?, options)?;
/// // A recording or a recorder would write the records.
/// sink.write(&[Record::new(ProcessKey(0), Event::Process(Box::default()))])?;
/// assert_eq!(Box::new(sink).finish()?.written, ["1 span to the span exporter"]);
/// # Ok::<(), rocspan::sink::SinkError>(())
/// ```
pub struct ExporterThread {
    batches: SyncSender<(Resource, Vec<SpanData>)>,
    state: Arc<State>,
    thread: JoinHandle<Report>,
    live: bool,
    dropped: Failures,
}

/// What both threads see.
#[derive(Default)]
struct State {
    queued_spans: AtomicUsize,
    /// A live run is over, so a failure ends the export. Each batch might take a whole timeout.
    stop_at_failure: AtomicBool,
    skip_shutdown: AtomicBool,
}

impl ExporterThread {
    /// Starts the thread. If the exporter falls behind, a `live` run drops spans and counts them,
    /// while the export of a recording waits.
    pub fn start(exporter: impl SpanExporter + 'static, live: bool) -> io::Result<Self> {
        // No batch is empty, so a live run never fills the channel.
        let (batches, received) = sync_channel(if live { MAX_QUEUED_SPANS } else { 1 });
        let state = Arc::<State>::default();
        let shared = state.clone();
        let thread = std::thread::Builder::new()
            .name("span-exporter".into())
            .spawn(move || export_all(exporter, &received, &shared))?;
        Ok(Self { batches, state, thread, live, dropped: Failures::default() })
    }

    /// At the end, only flushes the exporter. That suits one whose clones the program goes on
    /// using, such as the SDK's `InMemorySpanExporter`, which forgets its spans at `shutdown`.
    pub fn without_shutdown(self) -> Self {
        self.state.skip_shutdown.store(true, Relaxed);
        self
    }
}

impl Destination for ExporterThread {
    fn export(&mut self, resource: &Resource, spans: Vec<SpanData>) -> Result<(), SinkError> {
        if self.live && self.state.queued_spans.load(Relaxed) >= MAX_QUEUED_SPANS {
            self.dropped.add(spans.len() as u64, "it did not keep up".into());
            return Ok(());
        }
        self.state.queued_spans.fetch_add(spans.len(), Relaxed);
        self.batches.send((resource.clone(), spans)).map_err(|_| PANICKED.into())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        self.state.stop_at_failure.store(self.live, Relaxed);
        drop(self.batches);
        let mut report = self.thread.join().map_err(|_| PANICKED)?;
        report.failures.extend(self.dropped.lines::<Traces>(NAME));
        Ok(report)
    }
}

fn export_all(
    mut exporter: impl SpanExporter,
    batches: &Receiver<(Resource, Vec<SpanData>)>,
    state: &State,
) -> Report {
    let mut current_resource = None;
    let mut exported = 0;
    let mut failures = Failures::default();
    let mut flush_error = None;
    for (resource, spans) in batches {
        if current_resource.as_ref() != Some(&resource) {
            if current_resource.is_some() {
                // Spans that the exporter still buffers must not get the next process's resource.
                flush_error = flush_error.or(exporter.force_flush().err());
            }
            exporter.set_resource(&resource);
            current_resource = Some(resource);
        }
        let count = spans.len();
        let result = futures_executor::block_on(exporter.export(spans));
        state.queued_spans.fetch_sub(count, Relaxed);
        let Err(error) = result else {
            exported += count as u64;
            continue;
        };
        let mut failed = count;
        if state.stop_at_failure.load(Relaxed) {
            failed += batches.iter().map(|(_, spans)| spans.len()).sum::<usize>();
        }
        failures.add(failed as u64, error.to_string());
    }

    let mut report = Report { failures: failures.lines::<Traces>(NAME), ..Report::default() };
    if let Some(error) = flush_error.or(exporter.force_flush().err()) {
        report.failures.push(format!("cannot flush {NAME}: {error}"));
    }
    if !state.skip_shutdown.load(Relaxed)
        && let Err(error) = exporter.shutdown()
    {
        report.failures.push(format!("cannot shut down {NAME}: {error}"));
    }
    if exported > 0 {
        report.written.push(format!("{} to {NAME}", counted::<Traces>(exported)));
    }
    report
}
