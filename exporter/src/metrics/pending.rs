//! The gauges of the work that GPUs have yet to finish.

use std::time::{Duration, Instant};

use rocspan_collector::classify::is_collective;
use rocspan_collector::record::{Fields, Nanos, Pending, PendingOperation, Text};

use super::catalogue::Metric;
use super::names::shortened;
use super::series::{Key, Series};
use crate::kernel_name::KernelNames;

/// An operation that has been the oldest for so long is stuck, and is named. In a queue that is only
/// deep, each is the oldest for a moment.
const STUCK_AFTER: Nanos = 10_000_000_000;
/// Reports come every second. If they stop, as when the process does, nothing is known.
const REPORT_LIFETIME: Duration = Duration::from_secs(10);

/// An operation's launch and dispatch, which tell it from the others.
type OperationId = (Option<Nanos>, Option<u64>);

/// The latest that is known of one GPU.
#[derive(Clone)]
pub struct Queue {
    operations: u64,
    /// The oldest, and since when it has been that.
    oldest: Option<(OperationId, Nanos)>,
    age: u64,
    /// The labels of the oldest, if that is stuck.
    stuck: Fields,
    reported: Instant,
}

impl Queue {
    pub fn empty(now: Instant) -> Self {
        Self { operations: 0, oldest: None, age: 0, stuck: Fields::default(), reported: now }
    }

    pub fn update(&mut self, report: &Pending, names: &mut KernelNames, now: Instant) {
        let before = std::mem::replace(self, Self::empty(now)).oldest;
        let Some(oldest) = &report.oldest else { return };
        let id = (oldest.launched, oldest.dispatch_id);
        let since = before.filter(|(known, _)| *known == id).map_or(report.time, |(_, it)| it);
        (self.operations, self.oldest) = (report.operations.into(), Some((id, since)));
        self.age = report.time.saturating_sub(oldest.launched.unwrap_or(since));
        if report.time.saturating_sub(since) >= STUCK_AFTER {
            self.stuck = labels(oldest, names);
        }
    }

    pub fn is_known(&self, now: Instant) -> bool {
        self.operations == 0 || now - self.reported < REPORT_LIFETIME
    }

    /// Adds what another process has on the GPU.
    pub fn join(&mut self, other: &Self) {
        self.operations += other.operations;
        if other.age > self.age {
            (self.age, self.stuck) = (other.age, other.stuck.clone());
        }
    }

    pub fn set_gauges(&self, gpu: u32, series: &mut Series) {
        series.at(Key::new(Metric::PendingOperations, Some(gpu), None)).set(self.operations);
        let stuck = self.stuck.as_joined().clone();
        series.at(Key::new(Metric::OldestPending, Some(gpu), stuck)).set(self.age);
    }
}

fn labels(operation: &PendingOperation, names: &mut KernelNames) -> Fields {
    let exchange = operation.collectives.as_ref().map(|all| all.together());
    let by_name = || is_collective(&operation.name).then(|| Text::from("(unknown)"));
    let labels = [
        ("operation", Some(names.get(&operation.name).short.clone())),
        ("collective", exchange.map(|it| it.name.clone()).or_else(by_name)),
        ("communicator", exchange.and_then(|it| it.communicator.clone())),
        ("sequence", exchange.and_then(|it| it.sequence).map(|it| it.to_string().as_str().into())),
    ];
    labels.into_iter().filter_map(|(label, value)| Some((label, shortened(&value?)))).collect()
}
