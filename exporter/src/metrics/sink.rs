//! The sink that counts, and decides when values are pushed.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use rocspan_collector::record::{Event, Nanos, ProcessKey, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::meter::Meter;
use super::points::Times;
use super::{Metrics, Pusher, Server};
use crate::otlp::EncodedRequest;

/// Stores keep milliseconds, and refuse two values at one time.
const RESOLUTION_NS: u64 = 1_000_000;
/// How long the series of a live process outlast it, beyond the next push, for a last scrape.
const LINGER: Duration = Duration::from_secs(120);

/// Counts every record. A live run's values are dated by the wall clock; a recording's by its own.
pub struct MetricsSink {
    metrics: Metrics,
    pusher: Option<Pusher>,
    server: Option<Server>,
    live_times: Times,
    /// For each process of a recording: the latest time so far, and that of the last push.
    progress: HashMap<ProcessKey, (Nanos, Nanos)>,
    /// Processes that have ended. They are removed at the next batch, since the span sink has yet
    /// to make their last spans, which become exemplars.
    ended: Vec<ProcessKey>,
}

fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl MetricsSink {
    /// Counts into `metrics`.
    pub fn new(metrics: Metrics) -> Self {
        let now = unix_now();
        let live_times = Times { previous: now, new: now, now };
        Self {
            metrics,
            pusher: None,
            server: None,
            live_times,
            progress: HashMap::default(),
            ended: Vec::new(),
        }
    }

    /// Also pushes the values.
    pub fn push_to(&mut self, pusher: Pusher) {
        self.pusher = Some(pusher);
    }

    /// Says that `server` serves the values. A recording's are then kept to the end, and a live run
    /// waits for a last scrape.
    pub fn served_by(&mut self, server: Server) {
        self.server = Some(server);
    }

    /// Moves a recorded process's clock to `time`. If that is over an interval after its last push,
    /// returns the requests for its values so far.
    #[inline]
    fn advance(&mut self, meter: &mut Meter, key: ProcessKey, time: Nanos) -> Vec<EncodedRequest> {
        let Some(interval) = self.pusher.as_ref().map(|it| it.interval.as_nanos() as u64) else {
            return Vec::new();
        };
        let start = || meter.processes.get(&key).map_or(time, |state| state.start);
        let (latest, pushed) = *self.progress.entry(key).or_insert_with(|| (start(), start()));
        let is_due = latest > pushed && time.saturating_sub(pushed) > interval;
        let requests = if is_due { self.encode_recorded(meter, key) } else { Vec::new() };
        self.progress.entry(key).and_modify(|(latest, _)| *latest = time.max(*latest));
        requests
    }

    fn encode_recorded(&mut self, meter: &mut Meter, key: ProcessKey) -> Vec<EncodedRequest> {
        let (Some(pusher), Some(state)) = (&self.pusher, meter.processes.get(&key)) else {
            return Vec::new();
        };
        let (latest, pushed) = self.progress.entry(key).or_insert((state.start, state.start));
        let now = (*latest).max(*pushed + RESOLUTION_NS);
        let [previous, now] = [std::mem::replace(pushed, now), now].map(|it| state.unix_ns(it));
        let times = Times { previous, new: previous, now };
        pusher.encode(meter.owners.points(Some(&state.owner)), times)
    }

    fn remove_ended(&mut self, meter: &mut Meter) -> Vec<EncodedRequest> {
        let mut requests = Vec::new();
        for key in std::mem::take(&mut self.ended) {
            if !meter.options.live {
                requests.extend(self.encode_recorded(meter, key));
            }
            self.progress.remove(&key);
            let is_wanted = meter.options.live || self.server.is_some() || self.pusher.is_none();
            if let Some(state) = meter.processes.remove(&key)
                && !is_wanted
            {
                meter.owners.forget(&state.owner);
            }
        }
        requests
    }

    fn encode_live(&mut self, meter: &mut Meter, is_last: bool) -> Vec<EncodedRequest> {
        let (times, now) = (&mut self.live_times, unix_now());
        let Some(pusher) = &self.pusher else { return Vec::new() };
        let is_due = is_last || u128::from(now.abs_diff(times.now)) >= pusher.interval.as_nanos();
        if !meter.options.live || !is_due {
            return Vec::new();
        }
        // A new series may have the labels of one that has ended since the last push.
        let (previous, new) = (times.now, times.now + RESOLUTION_NS);
        *times = Times { previous, new, now: now.max(new + RESOLUTION_NS) };
        pusher.encode(meter.current(Instant::now()), *times)
    }

    /// Does `work` with the values locked, and sends what it encoded once they are free again.
    fn step(&mut self, work: impl FnOnce(&mut Self, &mut Meter) -> Vec<EncodedRequest>) {
        let metrics = self.metrics.clone();
        let mut meter = metrics.meter();
        let mut requests = self.remove_ended(&mut meter);
        requests.extend(work(self, &mut meter));
        drop(meter);
        if let Some(pusher) = &self.pusher {
            pusher.send(requests);
        }
    }
}

impl Sink for MetricsSink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        self.step(|this, meter| {
            let mut requests = Vec::new();
            for record in records {
                if !meter.options.live
                    && record.links.damage.is_none()
                    && let Some(time) = record.event.interval()
                {
                    // A range's record comes at its start. Its duration counts with its summary.
                    let is_range = matches!(record.event, Event::Range(_));
                    let time = if is_range { time.start } else { time.end };
                    requests.extend(this.advance(meter, record.process, time));
                }
                meter.count(record);
                if let Event::ProcessEnd(_) = record.event {
                    this.ended.push(record.process);
                }
            }
            requests
        });
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.step(|this, meter| {
            let requests = this.encode_live(meter, false);
            let interval = this.pusher.as_ref().map_or(Duration::ZERO, |pusher| pusher.interval);
            meter.expire(Instant::now(), interval + LINGER);
            requests
        });
        self.server.iter().for_each(Server::note_flush);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.step(|this, meter| this.encode_live(meter, true));
        let mut report = self.pusher.map_or(Ok(Report::default()), Pusher::finish)?;
        if let Some(server) = &self.server {
            // The next agent is waiting for the port.
            let super::Options { live, whole_node, .. } = self.metrics.meter().options;
            if live && !whole_node {
                server.wait_for_last_scrape();
            }
            report.written.push(format!("metrics at {}", server.url()));
        }
        Ok(report)
    }
}
