//! Processes that write anything to their rings, through real sessions into the real sinks.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../../collector/src/live/decode/fuzz/floods.rs"]
mod floods;
#[path = "../../collector/src/live/decode/fuzz/program.rs"]
mod program;

use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use floods::{FLOODS, Flood};
use program::{Program, THREADS, Written, new};
use rocspan::live::{Outcome, Recorder, Settings};
use rocspan::metrics::{self, Metrics, MetricsSink};
use rocspan::otlp::{self, JsonLines, OtlpSink};
use rocspan::output_file::OutputFile;
use rocspan::parquet::ParquetSink;
use rocspan::perfetto::PerfettoSink;
use rocspan::record::{Event, Record};
use rocspan::recording::Recording;
use rocspan::retention::Relay;
use rocspan::sink::{FanOut, Report, Sink, SinkError};
use rocspan::summary::SummarySink;
use rocspan_wire::functions;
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

/// Calls a function with each record.
struct Each<F>(F);

impl<F: FnMut(&Record) + Send> Sink for Each<F> {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        records.iter().for_each(&mut self.0);
        Ok(())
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
        let settings = Settings {
            guest: Some(pid),
            ring_bytes: 1 << 20,
            relay: Some(Relay::boxed),
            ..Settings::default()
        };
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
        let writer = &mut self.rings[(written.thread % THREADS) as usize].writer;
        while !writer.write(written.kind, Priority::Closing, &written.content, &[]) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn stop(self) -> (S, Outcome) {
        self.rings.into_iter().for_each(Lease::release);
        self.recorder.stop()
    }
}

#[test]
fn no_guest_breaks_a_sink_or_the_trace_of_another() {
    for seed in program::seeds(0..6) {
        eprintln!("seed {seed}");
        let folder = tempfile::tempdir().unwrap();
        let file = |name| OutputFile::in_place(&folder.path().join(name)).unwrap();
        let metrics = Metrics::new(metrics::Options { live: true, ..Default::default() });
        let spans = otlp::Options {
            live: true,
            detail: if seed % 3 == 0 { otlp::Detail::Steps } else { new() },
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

#[test]
fn while_the_outputs_are_stuck_calls_are_dropped_and_work_and_ranges_are_not() {
    const STEPS: u64 = 4000;
    let (release, released) = mpsc::channel::<()>();
    let (report, steps) = mpsc::channel();
    let stuck = move |record: &Record| {
        _ = released.recv_timeout(Duration::from_secs(60));
        if let Event::RangeSummary(summary) = &record.event {
            report
                .send((summary.totals.ns() > 0, summary.step.clone().unwrap().is_partial))
                .unwrap();
        }
    };
    let (mut guest, start) = (Guest::new(100, Each(stuck)), rocspan_wire::now());
    let number = |name| functions::hip().find(|it| it.name == name).unwrap().number;
    let calls = [(number("hipFree"), 0), (number("hipLaunchKernel"), 1)];
    // Together these calls are twice the backlog.
    let arguments = [0; 4096];
    for step in 0..STEPS {
        let (time, id) = (start + 100 * step, 3 * step + 1);
        guest.write(&Written::new(0, wire::Push { time, correlation: id }, b"step"));
        for (index, (function, launched)) in (1..).zip(calls) {
            let (time, correlation) = (time + 10 * index, id + index);
            let enter = wire::Enter { time, correlation, function, argument_bytes: 4096 };
            guest.write(&Written::new(0, enter, &arguments));
            guest.write(&Written::new(0, wire::Exit { time: time + 5, launched, ..new() }, &[]));
        }
        let kernel =
            wire::Dispatch { start: time + 30, end: time + 40, correlation: id + 2, ..new() };
        guest.write(&Written::new(0, kernel, &[]));
        guest.write(&Written::new(0, wire::Pop { time: time + 50 }, &[]));
    }
    drop(release);
    let (_, Outcome { account, .. }) = guest.stop();
    assert_eq!((account.kernels, account.markers), (STEPS, STEPS));
    let dropped = account.lost["calls dropped: the outputs fell behind"];
    assert_eq!((account.calls + dropped, account.records_lost()), (2 * STEPS, dropped));
    let idle_calls = account.calls - account.linked;
    assert!(idle_calls < account.linked && account.linked < STEPS, "{account:?}");
    assert!(steps.try_iter().all(|(has_work, is_partial)| has_work || is_partial));
}

/// Each flood has a process of its own, and doubles until that takes hardly any more memory.
#[test]
#[ignore = "it takes minutes"]
fn no_flood_makes_the_agent_grow_for_ever() {
    const VARIABLE: &str = "ROCSPAN_TEST_FLOOD";
    let Ok(chosen) = std::env::var(VARIABLE) else {
        let fails = |name: &&str| {
            let mut this = Command::new(std::env::current_exe().unwrap());
            this.args(["--ignored", "--nocapture", "no_flood"]).env(VARIABLE, name);
            !this.stdout(std::process::Stdio::null()).status().unwrap().success()
        };
        return assert_eq!(FLOODS.iter().map(|it| it.0).filter(fails).collect::<Vec<_>>(), [""; 0]);
    };
    let (.., round) = FLOODS.iter().find(|it| it.0 == chosen).unwrap();
    let metrics = metrics::Options { live: true, whole_node: true, ..new() };
    let spans = otlp::Options { live: true, detail: otlp::Detail::Steps, ..new() };
    let nowhere = JsonLines::new(OutputFile::in_place("/dev/null".as_ref()).unwrap());
    let ((seen, caught_up), mut sinks) = (mpsc::channel(), FanOut::default());
    sinks.push(MetricsSink::new(Metrics::new(metrics)));
    sinks.push(OtlpSink::new(nowhere, spans).unwrap());
    sinks.push(Each(move |record: &Record| {
        if matches!(&record.event, Event::Thread(it) if &*it.name == "wait") {
            _ = seen.send(());
        }
    }));
    let (mut guest, mut flood) = (Guest::new(100, sinks), Flood::new(rocspan_wire::now()));
    let (mut bytes, mut before) = (0, 0);
    for megabytes in (3..=10).map(|power| 1 << power) {
        while bytes < megabytes << 20 {
            for written in flood.next(*round) {
                bytes += 8 + written.content.len();
                guest.write(&written);
            }
        }
        guest.write(&Written::new(1, wire::Title {}, b"wait"));
        caught_up.recv().unwrap();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        let peak = peak.parse::<u64>().unwrap() >> 10;
        if peak <= before + megabytes as u64 / 16 {
            return eprintln!("{chosen}: {peak} MB after {megabytes} MB of records");
        }
        before = peak;
    }
    panic!("{chosen}: {before} MB, and growing");
}
