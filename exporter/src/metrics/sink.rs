//! The sink that counts, and decides when values are pushed.

use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use rocspan_collector::record::{Event, Nanos, ProcessKey, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::meter::Meter;
use super::push::Times;
use super::{Metrics, Pusher, Server};
use crate::otlp::Parcel;

/// Stores keep milliseconds, and refuse two values at one time.
const RESOLUTION: u64 = 1_000_000;

/// Counts every record. A live run's values are dated by the wall clock; a recording's by its own.
pub struct MetricsSink {
    metrics: Metrics,
    pusher: Option<Pusher>,
    server: Option<Server>,
    live_times: Times,
    /// For each process of a recording: the latest time so far, and that of the last push.
    progress: HashMap<ProcessKey, (Nanos, Nanos)>,
    /// They are kept until the next batch, since their last spans are still to be exemplars.
    ended: Vec<ProcessKey>,
}

fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl MetricsSink {
    /// Counts into `metrics`.
    pub fn new(metrics: Metrics) -> Self {
        let now = unix_now();
        let (pusher, server, progress, ended) = Default::default();
        let live_times = Times { start: now, previous: now, now };
        Self { metrics, pusher, server, live_times, progress, ended }
    }

    /// Also pushes the values.
    pub fn push_to(&mut self, pusher: Pusher) {
        self.pusher = Some(pusher);
    }

    /// The values are served, so they are kept to the end, and a live run waits for a last scrape.
    pub fn served_by(&mut self, server: Server) {
        self.server = Some(server);
    }

    /// Pushes a recorded process's values so far, if a record that ends at `time` is an interval on.
    #[inline]
    fn advance(&mut self, meter: &mut Meter, key: ProcessKey, time: Nanos) -> Vec<Parcel> {
        let Some(interval) = self.pusher.as_ref().map(|it| it.interval.as_nanos() as u64) else {
            return Vec::new();
        };
        let start = || meter.subjects.get(&key).map_or(time, |subject| subject.start);
        let (latest, pushed) = *self.progress.entry(key).or_insert_with(|| (start(), start()));
        let is_due = latest > pushed && time.saturating_sub(pushed) > interval;
        let parcels = if is_due { self.encode_recorded(meter, key) } else { Vec::new() };
        self.progress.entry(key).and_modify(|(latest, _)| *latest = time.max(*latest));
        parcels
    }

    fn encode_recorded(&mut self, meter: &mut Meter, key: ProcessKey) -> Vec<Parcel> {
        let (Some(pusher), Some(subject)) = (&self.pusher, meter.subjects.get(&key)) else {
            return Vec::new();
        };
        let (latest, pushed) = self.progress.entry(key).or_insert((subject.start, subject.start));
        let now = (*latest).max(*pushed + RESOLUTION);
        let [start, previous, now] = [subject.start, std::mem::replace(pushed, now), now];
        let [start, previous, now] = [start, previous, now].map(|time| subject.unix_ns(time));
        pusher.encode(meter.series.sorted(Some(&subject.owner)), Times { start, previous, now })
    }

    fn dismiss_ended(&mut self, meter: &mut Meter) -> Vec<Parcel> {
        let mut parcels = Vec::new();
        for key in std::mem::take(&mut self.ended) {
            if !meter.live {
                parcels.extend(self.encode_recorded(meter, key));
            }
            self.progress.remove(&key);
            let is_wanted = meter.live || self.server.is_some() || self.pusher.is_none();
            if let Some(subject) = meter.dismiss(key).filter(|_| !is_wanted) {
                meter.series.forget(&subject.owner);
            }
        }
        parcels
    }

    fn encode_live(&mut self, meter: &mut Meter, is_last: bool) -> Vec<Parcel> {
        let (times, now) = (&mut self.live_times, unix_now());
        let is_due =
            |it: &&Pusher| is_last || u128::from(now.abs_diff(times.now)) >= it.interval.as_nanos();
        let Some(pusher) = self.pusher.as_ref().filter(is_due).filter(|_| meter.live) else {
            return Vec::new();
        };
        (times.previous, times.now) = (times.now, now.max(times.now + RESOLUTION));
        pusher.encode(meter.current().sorted(None), *times)
    }

    /// Does `work` with the values locked, and sends what it encoded once they are free again.
    fn step(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Meter) -> Vec<Parcel>,
    ) -> Result<(), SinkError> {
        let metrics = self.metrics.clone();
        let mut meter = metrics.meter();
        let mut parcels = self.dismiss_ended(&mut meter);
        parcels.extend(work(self, &mut meter));
        drop(meter);
        self.pusher.as_mut().map_or(Ok(()), |pusher| pusher.send(parcels))
    }
}

impl Sink for MetricsSink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        self.step(|this, meter| {
            let mut parcels = Vec::new();
            for record in records {
                let is_dated = !meter.live && record.links.damage.is_none();
                // A range comes at its start, and counts only with its summary.
                let time = record.event.interval().filter(|_| is_dated).map(|time| {
                    if matches!(record.event, Event::Range(_)) { time.start } else { time.end }
                });
                parcels.extend(
                    time.into_iter().flat_map(|it| this.advance(meter, record.process, it)),
                );
                meter.count(record);
                if let Event::ProcessEnd(_) = record.event {
                    this.ended.push(record.process);
                }
            }
            parcels
        })
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.step(|this, meter| this.encode_live(meter, false))
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.step(|this, meter| this.encode_live(meter, true))?;
        let mut report = self.pusher.map_or(Ok(Report::default()), Pusher::finish)?;
        if let Some(server) = &self.server {
            if self.metrics.meter().live {
                server.linger();
            }
            report.written.push(format!("metrics at {}", server.url()));
        }
        Ok(report)
    }
}
