//! Gives `rocspan attach` a part of a trace that is being made, as a Perfetto file.
//!
//! As in any attachment, the calls and ranges that began earlier are left out, with their work. What
//! a process is waiting for is put in, since a process that hangs does nothing else.

use std::collections::BTreeMap;
use std::time::Instant;

use rocspan_collector::correlate::relink::Relinker;
use rocspan_collector::live::Outlet;
use rocspan_collector::live::attach::DRAIN_TIMEOUT;
use rocspan_collector::record::{
    Correlation, Event, Nanos, Process, ProcessEnd, ProcessKey, Record, RecordId, WaitKind,
};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::context::Metadata;
use crate::output_file::OutputFile;
use crate::perfetto::PerfettoSink;

/// The most waits that are kept for a process.
const MAX_WAITS: usize = 1024;

/// Serves the callers of a session's outlet. While there is none, it only keeps what one would need.
pub struct Relay {
    processes: BTreeMap<ProcessKey, Running>,
    /// Before the outlet, which waits for the end of its pipe when it is dropped.
    excerpt: Option<Excerpt>,
    outlet: Outlet,
}

#[derive(Default)]
struct Running {
    metadata: Metadata,
    /// All earlier records have come.
    now: Nanos,
    latest: RecordId,
    /// The latest report of each wait that lasts, by whether it is for work.
    waits: BTreeMap<(Correlation, bool), Record>,
}

struct Excerpt {
    file: PerfettoSink,
    relinker: Relinker,
    /// When the caller was answered. Earlier records may still have been in the rings.
    began: Nanos,
    /// For each process in it, the last record before it.
    after: BTreeMap<ProcessKey, RecordId>,
    /// When the caller asked for the end, on the records' clock and on ours.
    dismissed: Option<(Nanos, Instant)>,
}

impl Relay {
    /// For [`Settings::relay`](rocspan_collector::live::Settings::relay).
    pub fn boxed(outlet: Outlet) -> Box<dyn Sink> {
        Box::new(Self { processes: BTreeMap::new(), excerpt: None, outlet })
    }

    /// Drops a copy that has failed. Its caller sees that it is cut off.
    fn with_excerpt(&mut self, action: impl FnOnce(&mut Excerpt) -> Result<(), SinkError>) {
        if self.excerpt.as_mut().is_some_and(|excerpt| action(excerpt).is_err()) {
            self.excerpt = None;
        }
    }

    fn end_excerpt(&mut self) -> Result<Report, SinkError> {
        let Some(Excerpt { mut file, mut relinker, dismissed, .. }) = self.excerpt.take() else {
            return Ok(Report::default());
        };
        let now = |key| self.processes.get(&key).map_or(0, |running| running.now);
        relinker.end_all(|key| dismissed.map_or_else(|| now(key), |(time, _)| time));
        relinker.drain(&mut file)?;
        Box::new(file).finish()
    }
}

impl Sink for Relay {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for run in records.chunk_by(|one, next| one.process == next.process) {
            let key = run[0].process;
            let running = self.processes.entry(key).or_default();
            for record in run {
                self.excerpt.iter_mut().for_each(|excerpt| excerpt.take(record, running.now));
                running.take(record);
                if let (Event::Process(process), Some(excerpt)) = (&record.event, &mut self.excerpt)
                    && self.outlet.wants(process.pid)
                {
                    excerpt.add(key, running);
                }
            }
            if let Event::ProcessEnd(_) = run[run.len() - 1].event {
                self.processes.remove(&key);
            }
        }
        self.with_excerpt(|excerpt| excerpt.relinker.drain(&mut excerpt.file));
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        let began = rocspan_collector::live::now();
        if self.excerpt.is_none()
            && let Some(pipe) = self.outlet.answer()
        {
            let file = PerfettoSink::new(OutputFile::of_pipe(pipe))?;
            let relinker = Relinker::of_whole_launches();
            self.excerpt =
                Some(Excerpt { file, relinker, began, after: BTreeMap::new(), dismissed: None });
        }
        let Some(excerpt) = &mut self.excerpt else { return Ok(()) };
        for (key, running) in &self.processes {
            if self.outlet.wants(running.metadata.process.pid) {
                excerpt.add(*key, running);
            }
        }
        if self.outlet.is_dismissed() {
            let now = || (rocspan_collector::live::now(), Instant::now());
            let (time, since) = *excerpt.dismissed.get_or_insert_with(now);
            let has_caught_up = self.processes.values().all(|running| running.now >= time);
            let is_drained = excerpt.relinker.launches_in_flight() == 0;
            if has_caught_up && (is_drained || since.elapsed() > DRAIN_TIMEOUT) {
                return self.end_excerpt().map(drop);
            }
        }
        self.with_excerpt(|excerpt| excerpt.relinker.flush(&mut excerpt.file));
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.end_excerpt()
    }
}

impl Running {
    fn take(&mut self, record: &Record) {
        self.latest = self.latest.max(record.links.id);
        self.metadata.take(record);
        let over = match &record.event {
            Event::Clock(anchor) => {
                self.now = anchor.time;
                return;
            }
            Event::Wait(wait) if self.waits.len() < MAX_WAITS => {
                let key = (wait.correlation, wait.kind == WaitKind::Work);
                self.waits.insert(key, record.clone());
                return;
            }
            _ if self.waits.is_empty() => return,
            Event::Call(call) => Some((call.correlation, false)),
            Event::RangeEnd(end) => Some((end.correlation, false)),
            event => event.operations().map(|(correlation, _)| (correlation, true)),
        };
        over.map(|key| self.waits.remove(&key));
    }
}

impl Excerpt {
    fn add(&mut self, key: ProcessKey, running: &Running) {
        if self.dismissed.is_some() || self.after.contains_key(&key) {
            return;
        }
        self.after.insert(key, running.latest);
        let process = &running.metadata.process;
        let process = Process { start: process.start.max(running.now), ..process.clone() };
        running.metadata.introduce(key, process, &mut self.relinker);
        for mut record in running.waits.values().cloned() {
            if let Event::Wait(wait) = &mut record.event {
                wait.time.end = wait.time.end.max(running.now);
            }
            self.relinker.keep(&record);
        }
    }

    /// `now` is as far as the process's records have all come.
    fn take(&mut self, record: &Record, now: Nanos) {
        let Some(after) = self.after.get(&record.process) else { return };
        let is_earlier = match (&record.event, &record.links.launch) {
            (Event::Call(call), _) => call.time.start < self.began,
            (Event::Range(range), _) => range.start < self.began,
            (_, Some(launch)) => launch.call <= *after || launch.time.start < self.began,
            _ => false,
        };
        let is_later = self.dismissed.is_some_and(|(end, _)| {
            let start = record.event.interval().map_or(now, |time| time.start);
            start >= end && !self.relinker.awaits(record)
        });
        match &record.event {
            // Its account is that of the whole trace.
            Event::ProcessEnd(end) => {
                let time = self.dismissed.map_or(end.time, |(time, _)| time.min(end.time));
                self.relinker.end(record.process, &ProcessEnd { time, ..ProcessEnd::default() });
            }
            _ if is_earlier || is_later => {}
            _ => self.relinker.keep(record),
        }
    }
}
