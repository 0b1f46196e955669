//! Records programs as they run.
//!
//! The probe inside a program writes to rings in shared memory. Here one thread empties the rings,
//! and another decodes what they held, correlates it, and feeds the sink.
//!
//! ```no_run
//! use std::process::Command;
//! use rocspan_collector::live::{Recorder, Settings};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let recorder = Recorder::start(Settings::default(), Vec::new())?;
//! recorder.trace(Command::new("python").arg("train.py"))?.status()?;
//! let (records, outcome) = recorder.stop();
//! println!("{} kernels among {} records", outcome.account.kernels, records.len());
//! # Ok(())
//! # }
//! ```

pub mod agent;
pub mod attach;
mod bounds;
mod decode;
mod drain;
mod error;
mod escapes;
mod installation;
mod ipc;
mod libraries;
mod outlet;
mod platforms;
mod probe;
mod process;
#[allow(unsafe_code)]
mod request;
mod schedule;
pub mod sdk;
#[allow(unsafe_code)]
mod system;

use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bounds::Bounds;
use decode::Decoder;
use drain::{Batches, Drain};
pub use error::Error;
pub use escapes::EscapeWatch;
pub use installation::Installation;
use outlet::WithRelay;
pub use outlet::{MakeRelay, Outlet};
pub use request::RequestSignal;
pub use rocspan_wire::capture::Capture;
pub use rocspan_wire::choice::Functions;
pub use rocspan_wire::now;
use rocspan_wire::segment::{Reader, Segment};
pub use schedule::Period;
use schedule::Schedule;

use crate::correlate::Correlator;
use crate::record::RecordCounts;
use crate::sink::{Sink, SinkError};

/// How to record.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The kinds of record.
    pub capture: Capture,
    /// The functions whose calls are recorded, where `capture` has their kind.
    pub functions: Functions,
    /// When to record, counted from the start of the session. If empty, always.
    pub periods: Vec<Period>,
    /// Each process is paused until it calls `roctxProfilerResume`.
    pub selected_regions: bool,
    /// Each engine copy and kernel that HIP makes of one copy or fill is a record of its own.
    pub keeps_parts: bool,
    /// How often the sink gets all that has come, and is flushed.
    pub flush_interval: Duration,
    /// The most that each thread's ring holds. It takes memory only as it fills.
    pub ring_bytes: usize,
    /// How to use rocprofiler-sdk, from [`sdk::Sdk::choose`]. With `None`, the source is `runtime`.
    pub sdk: Option<sdk::Sdk>,
    /// Makes it the session of one process that is not trusted, with this ID. All records are
    /// credited to that, no file that they name is opened, and less is kept.
    pub guest: Option<u32>,
    /// With this, `rocspan attach` can get a copy of the trace.
    pub relay: Option<MakeRelay>,
}

impl Settings {
    fn bounds(&self) -> Bounds {
        if self.guest.is_some() { Bounds::OF_GUEST } else { Bounds::OF_JOB }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            capture: Capture::RUNTIME,
            functions: Functions::default(),
            periods: Vec::new(),
            selected_regions: false,
            keeps_parts: false,
            flush_interval: Duration::from_secs(1),
            ring_bytes: 32 << 20,
            sdk: None,
            guest: None,
            relay: None,
        }
    }
}

/// How a recording went.
#[derive(Debug, Default)]
pub struct Outcome {
    /// What became of the records.
    pub account: RecordCounts,
    /// What the user should know: gaps in the tracing, and why an empty trace is empty.
    pub notes: Vec<String>,
    /// What was asked for and could not be had, each with its reason.
    pub refusals: Vec<String>,
    /// Why the sink stopped taking records, if it did. The tracing ended then.
    pub failure: Option<SinkError>,
}

/// A session that feeds a sink with the records of any number of processes.
pub struct Recorder<S> {
    segment: Arc<Segment>,
    sdk: Option<sdk::Sdk>,
    drain: Drain,
    pipeline: JoinHandle<(S, Outcome)>,
}

impl<S: Sink + 'static> Recorder<S> {
    /// Starts a session with no process in it yet.
    pub fn start(settings: Settings, sink: S) -> Result<Self, Error> {
        Self::start_with(settings, || Ok(sink))
    }

    /// The same, but it makes the sink only once the session has its memory.
    pub fn start_with<E: From<Error>>(
        settings: Settings,
        sink: impl FnOnce() -> Result<S, E>,
    ) -> Result<Self, E> {
        let create = if settings.guest.is_some() { Reader::of_guest } else { Segment::create };
        let reader = create(settings.ring_bytes, settings.capture).map_err(Error::Memory)?;
        let mut sink = sink()?;
        let segment = reader.segment().clone();
        segment.choose(settings.functions, settings.selected_regions);
        let schedule = Schedule::start(&settings.periods, &segment);
        let (drain, batches) = Drain::start(reader, schedule, &settings).map_err(Error::Thread)?;
        // Without shared memory for one, the session does without.
        let outlet =
            settings.relay.and_then(|_| rocspan_wire::outlet::Outlet::create(&segment).ok());
        let (session, sdk) = (segment.clone(), settings.sdk.clone());
        let pipeline = thread::Builder::new().name("rocspan-decode".into()).spawn(move || {
            let mut sinks = Box::new(WithRelay::new(&mut sink, outlet, &session, &settings));
            let outcome = feed(&mut sinks, batches, &settings, &session);
            _ = sinks.finish();
            (sink, outcome)
        });
        Ok(Self { segment, sdk, drain, pipeline: pipeline.map_err(Error::Thread)? })
    }

    /// Sets a command up so that it is traced, with all the processes that it starts.
    pub fn trace<'a>(&self, command: &'a mut Command) -> Result<&'a mut Command, Error> {
        probe::preload(command, Some(&self.segment.address()))?;
        if let Some(sdk) = &self.sdk {
            sdk.prepare(command)?;
        }
        Ok(command)
    }

    /// Traces the calling process. Call it before the first HIP or HSA call, and after ROCTx has
    /// been loaded.
    pub fn trace_self(&self) -> Result<(), Error> {
        system::load_probe(&probe::path()?, &self.segment.address())
    }

    /// Changes what is recorded, at once and in every process.
    pub fn set_capture(&self, capture: Capture) {
        self.segment.set_capture(capture);
    }

    /// Ends the tracing, and gives the sink all that the rings hold. The sink is still to be
    /// finished. Processes that live on are no longer traced.
    pub fn stop(self) -> (S, Outcome) {
        self.set_capture(Capture::NOTHING);
        drop(self.drain);
        self.pipeline.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Stores the probe, as [`Recorder::trace`] would, so that a caller can fail before it has
/// replaced any output.
pub fn store_probe() -> Result<(), Error> {
    probe::path().map(drop)
}

/// How often the memory that a backlog took is given back.
const TRIM_INTERVAL: Duration = Duration::from_secs(10);
/// How often the sinks are flushed while a caller at the outlet waits for that.
const CALLER_INTERVAL: Duration = Duration::from_millis(50);

/// Decodes and correlates batches for the sink, until the drain has stopped or the sink has failed.
fn feed(sink: &mut WithRelay, batches: Batches, settings: &Settings, session: &Segment) -> Outcome {
    let mut decoder = Decoder::new(settings);
    let mut correlator = Correlator::live_within(settings.bounds().correlator);
    let [mut flushed, mut trimmed] = [Instant::now(); 2];
    let fed = batches.into_iter().try_for_each(|batch| {
        decoder.decode(batch, &mut correlator, sink)?;
        let waited = flushed.elapsed();
        if waited >= settings.flush_interval || waited >= CALLER_INTERVAL && sink.is_awaited() {
            flushed = Instant::now();
            decoder.read_clocks(&mut correlator);
            decoder.report_waits(&mut correlator);
            correlator.flush(sink)?;
            if settings.guest.is_none() && trimmed.elapsed() >= TRIM_INTERVAL {
                trimmed = Instant::now();
                system::return_free_memory();
            }
        }
        Ok(())
    });
    session.set_capture(Capture::NOTHING);
    let mut outcome = Outcome::default();
    let fed = fed.and_then(|()| decoder.finish(&mut correlator, sink));
    let finished = fed.and_then(|()| correlator.finish(sink));
    (outcome.notes, outcome.refusals) = decoder.into_notes_and_refusals();
    match finished.and_then(|account| sink.flush().map(|()| account)) {
        Ok(account) => {
            outcome.notes.extend(why_empty(&account, session).map(String::from));
            outcome.account = account;
        }
        Err(failure) => outcome.failure = Some(failure),
    }
    outcome
}

fn why_empty(counts: &RecordCounts, session: &Segment) -> Option<&'static str> {
    if counts.records_out() + counts.records_lost() > 0 || !counts.gaps.is_empty() {
        None
    } else if session.joined() > 0 && (session.is_paused() || session.has_selected_regions()) {
        Some("the trace is empty: no process made a HIP, HSA or ROCTx call while it was not paused")
    } else {
        Some(
            "the trace is empty because no process made a HIP, HSA or ROCTx call of the kinds that \
             were asked for; one that runs on another host or in a container needs its own \
             `rocspan run`, and a statically linked or set-user-ID program ignores LD_PRELOAD",
        )
    }
}
