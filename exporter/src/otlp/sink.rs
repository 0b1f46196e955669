//! The sink that makes spans.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Instant;

use opentelemetry::trace::SpanContext;
use opentelemetry_sdk::Resource;
use rocspan_collector::record::{Event, Process, ProcessEnd, ProcessKey, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::batch::Batch;
use super::budget::{self, Gate, Verdict};
use super::destination::{Destination, Durability};
use super::resource::Resources;
use super::settings::parent_span;
use super::spans::{Detail, Observer, ProcessSpans, Shared};

/// Once the batches of all processes together hold this much, they are all exported.
const MAX_BATCHED_BYTES: usize = 4 << 20;
/// The encoded size of the spans that wait for their work, over all processes. Beyond it, the
/// process that holds most stops waiting.
pub(super) const MAX_HELD_BYTES: usize = 16 << 20;

/// Which spans are made.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What becomes a span.
    pub detail: Detail,
    /// The spans a second, of which each living process is sure of an equal share. Slow steps may
    /// exceed it. It needs the records of all processes to be on one clock.
    pub budget: Option<NonZeroU32>,
    /// The records come as they happen, so traces are also closed by age.
    pub live: bool,
    /// The span that the run is under.
    pub parent: Option<SpanContext>,
    /// What is added to each process's resource.
    pub resources: Resources,
}

impl Options {
    /// With the parent and the resource attributes that the environment names.
    pub fn from_environment() -> Self {
        Self { parent: parent_span(), resources: Resources::from_environment(), ..Self::default() }
    }
}

/// Sends records as spans: each range, the calls inside it, and the GPU work under its call.
pub struct OtlpSink {
    gate: Option<Box<dyn Gate>>,
    started: Option<Instant>,
    processes: Processes,
}

struct Processes {
    open: BTreeMap<ProcessKey, ProcessSpans>,
    shared: Shared,
    resources: Resources,
    output: Output,
    /// The first error since the caller was last told.
    outcome: Result<(), SinkError>,
}

struct Output {
    destination: Box<dyn Destination>,
    /// How many records with an interval are in the spans that the destination has taken.
    records: u64,
}

impl Output {
    fn send(&mut self, resource: &Resource, batch: &mut Batch) -> Result<(), SinkError> {
        for chunk in batch.take() {
            self.destination.export(resource, chunk.spans)?;
            self.records += chunk.records;
        }
        Ok(())
    }
}

impl OtlpSink {
    /// A sink whose spans go to `destination`.
    pub fn new(
        destination: impl Destination + 'static,
        options: Options,
    ) -> Result<Self, SinkError> {
        let Options { detail, budget, live, parent, resources } = options;
        let processes = Processes {
            open: BTreeMap::new(),
            shared: Shared::new(detail, parent, live),
            resources,
            output: Output { destination: Box::new(destination), records: 0 },
            outcome: Ok(()),
        };
        Ok(Self { gate: budget::gate(detail, budget), started: live.then(Instant::now), processes })
    }

    /// Tells `observer` of each kernel, copy and range as its span is made, which may be long after
    /// its record was written, or never. That is what exemplars need.
    pub fn observe(&mut self, observer: Observer) {
        self.processes.shared.observer = Some(observer);
    }

    #[cfg(test)]
    pub(super) fn held_bytes(&self) -> usize {
        self.processes.held_bytes()
    }

    #[cfg(test)]
    pub(super) fn age_by(&mut self, time: std::time::Duration) {
        self.started = self.started.map(|started| started - time);
    }
}

impl Sink for OtlpSink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        let mut pass = |record: &Record, verdict| self.processes.push(record, verdict);
        for record in records {
            match &mut self.gate {
                Some(gate) => gate.push(record, &mut pass),
                None => pass(record, Verdict::Kept),
            }
        }
        self.processes.bound_held();
        let batched: usize = self.processes.open.values().map(|it| it.batch.bytes()).sum();
        if batched > MAX_BATCHED_BYTES {
            self.processes.send_all()?;
        }
        std::mem::replace(&mut self.processes.outcome, Ok(()))
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        if let Some(gate) = &mut self.gate {
            gate.flush(&mut |record, verdict| self.processes.push(record, verdict));
            std::mem::replace(&mut self.processes.outcome, Ok(()))?;
        }
        let Processes { open, shared, .. } = &mut self.processes;
        shared.age = self.started.map(|started| started.elapsed()).unwrap_or_default();
        open.values_mut().for_each(|process| process.flush(shared));
        self.processes.send_all()
    }

    /// Records that the level of detail or the budget left out were not lost, so they count too.
    fn stored(&self) -> Option<u64> {
        let Processes { output, shared, .. } = &self.processes;
        match output.destination.durability() {
            Durability::AtOnce => Some(output.records + shared.omitted),
            Durability::AtFinish => Some(0),
            Durability::Reported => None,
        }
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        while let Some((&key, _)) = self.processes.open.first_key_value() {
            self.processes.end(key, None)?;
        }
        let mut report = self.processes.output.destination.finish()?;
        report.notes.extend(self.gate.and_then(|gate| gate.note()));
        if !report.written.is_empty() {
            report.pointers = self.processes.shared.pointers();
        }
        Ok(report)
    }
}

impl Processes {
    fn push(&mut self, record: &Record, verdict: Verdict) {
        if self.outcome.is_ok() {
            self.outcome = self.take(record, verdict);
        }
    }

    fn take(&mut self, record: &Record, verdict: Verdict) -> Result<(), SinkError> {
        let process = self.open.entry(record.process).or_insert_with(|| {
            let nameless = Process::default();
            let known =
                if let Event::Process(process) = &record.event { process } else { &nameless };
            ProcessSpans::new(known, self.resources.of(known))
        });
        if let Event::ProcessEnd(end) = &record.event {
            return self.end(record.process, Some(end));
        }
        if let Event::Thread(thread) = &record.event
            && process.process.rename(thread)
        {
            process.described = self.resources.of(&process.process);
        }
        if verdict == Verdict::LeftOut {
            process.omit(record, &mut self.shared);
        } else {
            process.push(record, verdict, &mut self.shared);
        }
        if process.batch.is_full() {
            self.output.send(&process.resource(), &mut process.batch)?;
        }
        Ok(())
    }

    fn end(&mut self, key: ProcessKey, last: Option<&ProcessEnd>) -> Result<(), SinkError> {
        let Some(process) = self.open.remove(&key) else { return Ok(()) };
        self.output.send(&process.resource(), &mut process.finish(last, &mut self.shared))
    }

    fn held_bytes(&self) -> usize {
        self.open.values().map(ProcessSpans::held_bytes).sum()
    }

    fn bound_held(&mut self) {
        while self.held_bytes() > MAX_HELD_BYTES
            && let Some(largest) = self.open.values_mut().max_by_key(|it| it.held_bytes())
        {
            largest.shed(&mut self.shared);
        }
    }

    fn send_all(&mut self) -> Result<(), SinkError> {
        let mut waiting = self.open.values_mut().filter(|process| process.batch.bytes() > 0);
        waiting.try_for_each(|process| self.output.send(&process.resource(), &mut process.batch))
    }
}
