//! Exporters that a program supplies.

use std::sync::{Arc, Mutex};

use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SpanExporter};

use super::*;
use crate::otlp::exporter_thread::MAX_QUEUED_SPANS;

type Log = Arc<Mutex<Vec<String>>>;

/// Logs its calls, and runs a closure for each export.
struct Scripted<F>(Log, Mutex<F>);

impl<F> std::fmt::Debug for Scripted<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl<F> Scripted<F> {
    fn log(&self, call: impl Into<String>) -> OTelSdkResult {
        self.0.lock().unwrap().push(call.into());
        Ok(())
    }
}

impl<F: FnMut() -> OTelSdkResult + Send> SpanExporter for Scripted<F> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.log(format!("export {}", batch.len()))?;
        self.1.lock().unwrap()()
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.log("flush")
    }

    fn shutdown(&self) -> OTelSdkResult {
        self.log("shutdown")
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.log(format!("pid {}", resource.get(&"process.pid".into()).unwrap())).unwrap();
    }
}

fn scripted(live: bool, export: impl FnMut() -> OTelSdkResult + Send + 'static) -> (Run, Log) {
    let log = Log::default();
    let thread = ExporterThread::start(Scripted(log.clone(), Mutex::new(export)), live).unwrap();
    (Run::to(thread, Options { live, ..Options::default() }), log)
}

fn exported(log: &Log) -> Vec<u64> {
    let log = log.lock().unwrap();
    log.iter().filter_map(|call| call.strip_prefix("export ")?.parse().ok()).collect()
}

#[test]
fn the_sdks_in_memory_exporter_gets_the_same_spans_as_a_request() {
    let memory = InMemorySpanExporter::default();
    let thread = ExporterThread::start(memory.clone(), false).unwrap().without_shutdown();
    let runs = [Run::to(thread, Options::default()), Run::new(Options::default())];
    let [own, usual] = runs.map(|mut run| {
        (0..3).for_each(|_| run.range("step", 600));
        run.finish()
    });
    let spans: Vec<_> = memory.get_finished_spans().unwrap().into_iter().map(Span::from).collect();
    assert!(spans == usual.spans && !memory.is_shutdown_called());
    assert_eq!(own.report.written, ["3,605 spans to the span exporter"]);
}

#[test]
fn an_exporter_is_flushed_before_it_gets_the_resource_of_another_process() {
    let (mut run, log) = scripted(false, || Ok(()));
    for _ in 0..2 {
        run.launch("scale", 1);
        run.flush();
    }
    let other = Event::Process(Box::new(Process { pid: 8, ..Process::default() }));
    run.sink.write(&[Record::new(ProcessKey(1), other)]).unwrap();
    assert!(run.finish().report.failures.is_empty());
    let first = ["pid 7", "export 2", "export 2", "export 1", "flush"];
    let second = ["pid 8", "export 1", "flush", "shutdown"];
    assert_eq!(*log.lock().unwrap(), [&first[..], &second].concat());
}

#[test]
fn the_spans_of_a_failed_export_are_counted_and_later_ones_go_on() {
    let mut failure = Some(OTelSdkError::InternalFailure("no route".into()));
    let (mut run, _) = scripted(false, move || failure.take().map_or(Ok(()), Err));
    run.launch("scale", 1);
    run.flush();
    run.range("step", 2);
    let Report { written, failures, .. } = run.finish().report;
    assert_eq!(written, ["6 spans to the span exporter"]);
    let [failure] = &failures[..] else { panic!("{failures:?}") };
    assert!(failure.starts_with("2 spans did not arrive") && failure.ends_with("no route"));
}

#[test]
fn a_live_run_does_not_wait_for_a_stuck_exporter_and_counts_what_it_drops() {
    let (release, stuck) = mpsc::channel::<()>();
    let (mut run, log) = scripted(true, move || {
        stuck.recv().unwrap_err();
        Ok(())
    });
    let mut usual = Run::new(Options::default());
    for run in [&mut run, &mut usual] {
        run.launch("scale", MAX_QUEUED_SPANS as u32 + 5000);
        run.flush();
    }
    drop(release);
    let failures = run.finish().report.failures;
    let dropped = usual.finish().spans.len() as u64 - exported(&log).iter().sum::<u64>();
    let dropped = signal::counted::<Traces>(dropped);
    let expected = format!("{dropped} did not arrive at the span exporter: it did not keep up");
    assert_eq!(failures, [expected]);
}

#[test]
fn an_exporter_that_panics_fails_only_its_sink() {
    let (mut run, _) = scripted(false, || panic!("on purpose"));
    run.launch("scale", 1);
    run.flush();
    let error = Box::new(run.sink).finish().unwrap_err();
    assert_eq!(error.to_string(), "the span exporter panicked");
}
