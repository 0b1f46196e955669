//! Processes that write anything to their rings, through real sessions into the real sinks.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../../collector/src/live/decode/fuzz/program.rs"]
mod program;

use std::process::Command;
use std::sync::{Arc, Mutex};

use program::{Program, THREADS, Written};
use rocspan::live::{Outcome, Recorder, Settings};
use rocspan::metrics::{self, Metrics, MetricsSink};
use rocspan::otlp::{self, JsonLines, OtlpSink};
use rocspan::output_file::OutputFile;
use rocspan::parquet::ParquetSink;
use rocspan::perfetto::PerfettoSink;
use rocspan::record::{Event, Record};
use rocspan::recording::Recording;
use rocspan::sink::{FanOut, Report, Sink, SinkError};
use rocspan::summary::SummarySink;
use rocspan_wire::records::{self as wire, Body};
use rocspan_wire::ring::Priority;
use rocspan_wire::segment::{self, Lease, RingOwner, Segment};

struct SharedSink<S>(Arc<Mutex<S>>);

impl<S: Sink> Sink for SharedSink<S> {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        self.0.lock().unwrap().write(records)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.0.lock().unwrap().flush()
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Report::default())
    }
}

/// A session, and the rings of its process. Each ring claims to be of another process.
struct Guest<S> {
    recorder: Recorder<S>,
    rings: Vec<Lease>,
}

impl<S: Sink + 'static> Guest<S> {
    fn new(pid: u32, sink: S) -> Self {
        let settings = Settings { guest: Some(pid), ..Settings::default() };
        let (recorder, mut command) =
            (Recorder::start(settings, sink).unwrap(), Command::new("true"));
        let mut variables = recorder.trace(&mut command).unwrap().get_envs();
        let address = variables.find(|it| it.0.as_encoded_bytes() == segment::VARIABLE.to_bytes());
        let segment = Segment::join(address.unwrap().1.unwrap().to_str().unwrap()).unwrap();
        let segment: &Segment = Box::leak(Box::new(segment));
        let claim = |thread| segment.claim(RingOwner { pid: thread, process_start: 1, thread });
        Self { recorder, rings: (0..THREADS).map(|thread| claim(thread).unwrap()).collect() }
    }

    /// It waits for room.
    fn write(&mut self, written: &Written) {
        let writer = &mut self.rings[written.thread as usize].writer;
        while !writer.write(written.kind, Priority::Closing, &written.content, &[]) {
            std::thread::yield_now();
        }
    }

    fn stop(self) -> (S, Outcome) {
        self.rings.into_iter().for_each(Lease::release);
        self.recorder.stop()
    }
}

#[test]
fn no_guest_breaks_a_sink_or_the_trace_of_another() {
    for seed in program::seeds(0..3) {
        eprintln!("seed {seed}");
        let folder = tempfile::tempdir().unwrap();
        let file = |name| OutputFile::in_place(&folder.path().join(name)).unwrap();
        let metrics = Metrics::new(metrics::Options { live: true, ..Default::default() });
        let spans = otlp::Options {
            live: true,
            budget: (seed as u32 % 2 * 500).try_into().ok(),
            ..Default::default()
        };
        let mut sinks = FanOut::default();
        sinks.push(PerfettoSink::new(file("a.pftrace")).unwrap());
        sinks.push(ParquetSink::new(file("a.parquet")).unwrap());
        sinks.push(SummarySink::live());
        sinks.push(MetricsSink::new(metrics.clone()));
        sinks.push(OtlpSink::new(JsonLines::new(file("a.otlp.jsonl")), spans).unwrap());
        let sinks = Arc::new(Mutex::new(sinks));

        let mut guests = [0, 10, 60, 300].map(|damage| {
            let mut program = Program::new(seed * 1000 + u64::from(damage), rocspan_wire::now());
            program.damage = damage;
            (Guest::new(100 + damage, SharedSink(sinks.clone())), program)
        });
        for _ in 0..20 {
            for (guest, program) in &mut guests {
                program.run(50).iter().for_each(|written| guest.write(written));
            }
            metrics.text();
        }
        let [sound, ..] = guests.map(|(mut guest, mut program)| {
            program.finish().iter().for_each(|written| guest.write(written));
            let (_, outcome) = guest.stop();
            assert!(outcome.failure.is_none() && outcome.account.kernels > 0, "{outcome:?}");
            outcome.account
        });
        assert_eq!((sound.records_lost(), sound.unreported), (0, 0), "{sound:?}");
        let sinks = Arc::into_inner(sinks).unwrap().into_inner().unwrap();
        assert_eq!(Box::new(sinks).finish().unwrap().failures, [""; 0]);

        let mut records = Vec::new();
        Recording::open(&[folder.path().join("a.pftrace")]).unwrap().play(&mut records).unwrap();
        let is_sound = |it: &&Record| matches!(&it.event, Event::Process(it) if it.pid == 100);
        let key = records.iter().find(is_sound).unwrap().process;
        let work =
            records.iter().filter(|it| it.process == key && matches!(it.event, Event::Work(_)));
        assert_eq!(work.count() as u64, sound.operations());
    }
}

#[test]
fn a_ring_of_zeros_ends_its_session() {
    let mut guest = Guest::new(100, Vec::new());
    let time = rocspan_wire::now();
    guest.write(&Written::new(0, wire::Mark { time, correlation: 1 }, b"before"));
    guest.write(&Written { thread: 1, kind: wire::Hello::KIND, content: Vec::new() });
    let (_, Outcome { account, .. }) = guest.stop();
    assert_eq!(account.markers, 1);
    assert!(account.gaps.iter().any(|it| it.contains("has overwritten its rings")), "{account:?}");
}
