//! The flight recorder: holds the last seconds in memory, and writes them when something happens.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rocspan_collector::correlate::relink::Relinker;
use rocspan_collector::record::{Event, Nanos, Process, ProcessEnd, ProcessKey, Record, WaitKind};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::beside;
use super::history::History;
use super::slow::{SlowRange, SlowRanges};
use crate::output_file::OutputFile;
use crate::perfetto::{Dialect, PerfettoSink};

/// How long a dump waits for the work that is in flight.
const DUMP_WORK_TIMEOUT: Nanos = 2_000_000_000;
/// So many records of one process are dropped at a time, to get back within the memory.
const STRIDE: usize = 256;
/// How many processes that ended before the last seconds are held for the next dump.
const MAX_ENDED: usize = 256;

/// What a [`FlightRecorder`] holds, and when it writes that.
#[derive(Clone)]
pub struct Flight {
    /// How much of each process's time is held.
    pub last: Duration,
    /// The most memory that this may take.
    pub bytes: usize,
    /// The ranges that set off a dump.
    pub slow_ranges: Vec<SlowRange>,
    /// When the user last asked for a dump, on the trace's clock, or 0.
    pub requested: Arc<dyn Fn() -> Nanos + Send + Sync>,
    /// Tells the user of a dump, at once.
    pub notify: Arc<dyn Fn(String) + Send + Sync>,
}

/// A dump that is to be written when the records up to `time` have come.
struct Trigger {
    time: Nanos,
    reason: String,
}

/// A file that has all that the histories held, and may wait for work.
struct Dump {
    sink: PerfettoSink,
    relinker: Relinker,
    ends: Vec<(ProcessKey, ProcessEnd)>,
    begun: Nanos,
    reason: String,
}

/// For a live source. At the end it writes its own file, `train.pftrace`. Dumps before that go to
/// `train.dump1.pftrace`, and so on, under names that are free.
pub struct FlightRecorder {
    flight: Flight,
    path: PathBuf,
    dialect: Dialect,
    last_sink: Option<PerfettoSink>,
    histories: BTreeMap<ProcessKey, History>,
    /// The latest time that any record has named.
    now: Nanos,
    slow_ranges: SlowRanges,
    answered: Nanos,
    trigger: Option<Trigger>,
    /// Slow ranges set off no dump before this time, since the next one will still hold them.
    quiet_until: Nanos,
    dumps: Vec<Dump>,
    next_dump: u32,
    /// Work has been pending for long, and none has finished since. So none is worth waiting for.
    is_stuck: bool,
    ran_out_of_memory: bool,
    report: Report,
}

impl FlightRecorder {
    /// `file` gets how the trace ends.
    pub fn new(file: OutputFile, flight: Flight) -> io::Result<Self> {
        Self::in_dialect(file, flight, Dialect::Rocspan)
    }

    /// The same, with the names of `dialect` in its files.
    pub fn in_dialect(file: OutputFile, flight: Flight, dialect: Dialect) -> io::Result<Self> {
        let slow_ranges =
            SlowRanges::new(flight.slow_ranges.clone(), (flight.last / 2).as_nanos() as Nanos);
        Ok(Self {
            answered: (flight.requested)(),
            flight,
            path: file.path().into(),
            dialect,
            last_sink: Some(PerfettoSink::in_dialect(file, 0, dialect)?),
            histories: BTreeMap::new(),
            now: 0,
            slow_ranges,
            trigger: None,
            quiet_until: 0,
            dumps: Vec::new(),
            next_dump: 1,
            is_stuck: false,
            ran_out_of_memory: false,
            report: Report::default(),
        })
    }

    fn last(&self) -> Nanos {
        self.flight.last.as_nanos() as Nanos
    }

    fn trigger_at(&mut self, time: Nanos, reason: String) {
        if self.trigger.as_ref().is_none_or(|earlier| time < earlier.time) {
            self.trigger = Some(Trigger { time, reason });
        }
    }

    fn poll_request(&mut self) {
        let requested = (self.flight.requested)();
        if std::mem::replace(&mut self.answered, requested) != requested {
            self.trigger_at(requested, "it was asked for".into());
        }
    }

    fn drop_old(&mut self) {
        let (last, due) = (self.last(), self.trigger.as_ref().map_or(Nanos::MAX, |it| it.time));
        for history in self.histories.values_mut() {
            history.drop_before(history.now.min(due).saturating_sub(last));
        }
        while self.histories.values().map(|history| history.bytes).sum::<usize>()
            > self.flight.bytes
        {
            let filled = self.histories.values_mut().filter(|history| history.bytes > 0);
            let Some(history) = filled.min_by_key(|history| history.oldest()) else { break };
            self.ran_out_of_memory |= history.oldest() >= Some(self.now.saturating_sub(last));
            (0..STRIDE).for_each(|_| history.drop_oldest());
        }
        self.histories.retain(|_, history| history.is_lasting() || history.oldest().is_some());
        self.forget_ended();
    }

    /// Those that say that the trace is not whole go last.
    fn forget_ended(&mut self) {
        let long_ago = self.now.saturating_sub(self.last());
        let old = self.histories.iter().filter(|(_, it)| it.end.is_some() && it.now < long_ago);
        if old.clone().count() > MAX_ENDED {
            let mut old: Vec<_> = old.map(|(key, it)| (it.is_lasting(), it.now, *key)).collect();
            old.sort_unstable();
            old.iter().rev().skip(MAX_ENDED).for_each(|(.., key)| _ = self.histories.remove(key));
        }
    }

    fn begin_dump(&self, sink: PerfettoSink, reason: String) -> Result<Dump, SinkError> {
        let (relinker, begun) = (Relinker::of_any_records(), self.now);
        let ends =
            self.histories.iter().map(|(key, history)| (*key, history.end_so_far())).collect();
        let filter =
            format!("{} {:?}, written because {reason}", Process::DUMP_FILTER, self.flight.last);
        let mut dump = Dump { sink, relinker, ends, begun, reason };
        for (key, history) in &self.histories {
            for record in history.play(*key, &filter, &mut dump.relinker) {
                dump.relinker.keep(&record);
                dump.relinker.drain(&mut dump.sink)?;
            }
        }
        Ok(dump)
    }

    fn dump_if_due(&mut self, now: Nanos) {
        let Some(Trigger { reason, .. }) = self.trigger.take_if(|it| it.time <= now) else {
            return;
        };
        let path = loop {
            let path = beside(&self.path, &format!("dump{}", self.next_dump));
            self.next_dump += 1;
            if path.symlink_metadata().is_err() {
                break path;
            }
        };
        let sink = OutputFile::staged(&path)
            .and_then(|file| PerfettoSink::in_dialect(file, 0, self.dialect));
        match sink.map_err(Into::into).and_then(|sink| self.begin_dump(sink, reason)) {
            Ok(dump) => self.dumps.push(dump),
            Err(error) => self.fail(&error),
        }
        self.quiet_until = self.now.saturating_add(self.last() / 2);
        // A process that has ended is held until one dump has it.
        let long_ago = self.now.saturating_sub(self.last());
        self.histories.retain(|_, history| history.is_lasting() || history.now >= long_ago);
    }

    fn close_dumps(&mut self, now: Nanos) {
        let is_done = |dump: &mut Dump| {
            self.is_stuck
                || dump.relinker.launches_in_flight() == 0
                || now.saturating_sub(dump.begun) > DUMP_WORK_TIMEOUT
        };
        for dump in Vec::from_iter(self.dumps.extract_if(.., is_done)) {
            let reason = dump.reason.clone();
            match dump.close() {
                Ok(report) => {
                    (self.flight.notify)(format!(
                        "wrote {}, because {reason}",
                        report.written.concat()
                    ));
                }
                Err(error) => self.fail(&error),
            }
        }
    }

    /// A dump that fails leaves the recorder running.
    fn fail(&mut self, error: &SinkError) {
        (self.flight.notify)(format!("a dump failed: {error}"));
        self.report.failures = vec![format!("a dump failed: {error}")];
    }
}

impl Sink for FlightRecorder {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for record in records {
            let history = self.histories.entry(record.process).or_default();
            history.push(record);
            self.now = self.now.max(history.now);
            match &record.event {
                Event::Wait(wait) => self.is_stuck |= wait.kind == WaitKind::Work,
                Event::Work(_) => self.is_stuck = false,
                _ => {}
            }
            if let Some(reason) = self.slow_ranges.take(record) {
                self.trigger_at(self.now.max(self.quiet_until), reason);
            }
            for dump in self.dumps.iter_mut().filter(|dump| dump.awaits(record)) {
                dump.relinker.keep(record);
            }
        }
        self.poll_request();
        self.drop_old();
        Ok(())
    }

    /// A live source has given all that it has when it flushes, so dumps are written then.
    fn flush(&mut self) -> Result<(), SinkError> {
        self.poll_request();
        if let Some(reason) = self.slow_ranges.overdue(self.now) {
            self.trigger_at(self.now.max(self.quiet_until), reason);
        }
        // With no process running, no record will ever say that the time has come.
        let is_running = self.histories.values().any(|history| history.end.is_none());
        self.dump_if_due(if is_running { self.now } else { Nanos::MAX });
        self.close_dumps(self.now);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.dump_if_due(Nanos::MAX);
        self.close_dumps(Nanos::MAX);
        self.drop_old();
        if let Some(sink) = self.last_sink.take() {
            self.report += self.begin_dump(sink, "the tracing ended".into())?.close()?;
        }
        if self.ran_out_of_memory {
            let (last, bytes) =
                (self.flight.last, indicatif::DecimalBytes(self.flight.bytes as u64));
            let note =
                format!("{bytes} did not always hold the last {last:?}: raise --last-memory");
            self.report.notes.push(note);
        }
        Ok(self.report)
    }
}

impl Dump {
    /// Its work, and a call that proves to be blocked while it waits for that.
    fn awaits(&self, record: &Record) -> bool {
        match &record.event {
            Event::Wait(wait) => wait.kind == WaitKind::Call && self.relinker.has(record.process),
            _ => self.relinker.awaits(record),
        }
    }

    fn close(mut self) -> Result<Report, SinkError> {
        self.ends.iter().for_each(|(key, end)| self.relinker.end(*key, end));
        self.relinker.drain(&mut self.sink)?;
        Box::new(self.sink).finish()
    }
}
