//! Turns what the rings held into the record model.
//!
//! Rings are swept one after another, so a record can be swept up before the definition that
//! another thread wrote for it. That definition is then in the next sweep at the latest. So each
//! batch waits until the definitions of the next have been read.

mod agents;
mod calls;
mod collectives;
mod contexts;
#[cfg(test)]
mod fuzz;
mod graphs;
mod held;
mod notes;
mod pauses;
mod process;
mod skew;
mod stacks;
mod streams;
#[cfg(test)]
pub mod tests;
mod thread;
mod transfers;
mod turns;
mod work;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use calls::Calls;
use foldhash::HashSet;
use held::Texts;
use notes::Notes;
use process::{MAX_LOST, ProcessState};
use rocspan_wire::capture::Capture;
use rocspan_wire::escape::Escape;
use rocspan_wire::records::{MAX_TAIL, Message, is_definition};
use rocspan_wire::ring;
use rocspan_wire::segment::Chunk;

use super::Settings;
use super::bounds::Bounds;
use super::drain::{Batch, ProcessId, process_of};
use super::sdk::SdkOutputs;
use crate::correlate::Correlator;
use crate::record::{
    Anchor, AnchorOrigin, Event, Gap, Interval, Loss, Nanos, Process, ProcessEnd, ProcessKey,
    Record, Text,
};
use crate::sink::{Sink, SinkError};

/// The wall clock may stray this far from an anchor before it gets a new one.
const CLOCK_TOLERANCE: Nanos = 100_000;
/// After so many records, the sink gets what they have made.
const AT_ONCE: usize = 256;

const NO_RING: &str = "no ring free";
const FUTURE: &str = "dated in the future";
const OVERDUE: &str = "not decoded by the end of the tracing";
const SHED: &str = "calls dropped: the outputs fell behind";

/// What the decoding of every process shares.
struct Shared {
    bounds: Bounds,
    /// Only then is what rocprofiler-sdk alone can give taken for true.
    is_trusted: bool,
    calls: Calls,
    texts: Texts,
    host: Option<Text>,
    clock: Anchor,
    notes: Notes,
    refusals: Notes,
    sdk: SdkOutputs,
    binaries: stacks::Binaries,
    /// The IDs of the processes that have not ended, each with its namespace.
    living: HashSet<(u32, Option<Text>)>,
}

impl Shared {
    fn text(&mut self, bytes: &[u8]) -> Text {
        self.texts.text(bytes, MAX_TAIL)
    }

    /// The text of a range or mark.
    fn annotation(&mut self, bytes: &[u8]) -> Text {
        self.texts.text(bytes, self.bounds.text_bytes)
    }
}

/// Takes one process's events.
struct Out<'a> {
    key: ProcessKey,
    /// When the records that are being read were taken, and the latest time that one may have.
    now: Nanos,
    horizon: Nanos,
    correlator: &'a mut Correlator,
}

impl Out<'_> {
    #[inline]
    fn push(&mut self, mut event: Event) {
        if self.horizon != Nanos::MAX {
            self.keep_from_future(&mut event);
        }
        self.correlator.push(Record::new(self.key, event));
    }

    fn keep_from_future(&self, event: &mut Event) {
        let time = match event {
            Event::RangeEnd(end) => return end.time = end.time.min(self.horizon),
            Event::Pause(pause) => Some(pause.time),
            Event::Wait(wait) => {
                return wait.time = Interval::new(
                    wait.time.start.min(self.horizon),
                    wait.time.end.min(self.horizon),
                );
            }
            _ => event.interval(),
        };
        if time.is_some_and(|time| time.forward().end > self.horizon) {
            *event = Event::Loss(Loss { cause: FUTURE.into(), count: 1, time: self.now });
        }
    }

    fn note_untraced(&mut self, time: Interval) {
        self.correlator.note_untraced(self.key, time);
    }

    fn gap(&mut self, cause: &str, time: Nanos) {
        self.push(Event::Gap(Gap { cause: cause.into(), time }));
    }
}

pub struct Decoder {
    keeps_parts: bool,
    shared: Shared,
    processes: BTreeMap<ProcessId, ProcessState>,
    /// The latest batch, of which only the definitions have been read.
    waiting: Batch,
    dropped_no_ring: u64,
    /// When the open calls were last looked at.
    looked_at: Nanos,
}

impl Decoder {
    pub fn new(settings: &Settings) -> Self {
        let is_trusted = settings.guest.is_none();
        let host = crate::identity::host_name().map(|host| host.as_str().into());
        let shared = Shared {
            bounds: settings.bounds(),
            is_trusted,
            calls: Calls::new(),
            texts: Texts::within(settings.bounds().held_bytes),
            host,
            clock: both_clocks(),
            notes: Notes::default(),
            refusals: Notes::default(),
            sdk: SdkOutputs::new(settings.sdk.clone().filter(|_| is_trusted)),
            binaries: stacks::Binaries::new(
                is_trusted && settings.capture.any(Capture::NATIVE_STACKS),
            ),
            living: HashSet::default(),
        };
        Self {
            keeps_parts: settings.keeps_parts,
            shared,
            processes: BTreeMap::new(),
            waiting: Batch::default(),
            dropped_no_ring: 0,
            looked_at: 0,
        }
    }

    /// Reads this batch's definitions, and the rest of the batch before.
    pub fn decode(
        &mut self,
        mut batch: Batch,
        correlator: &mut Correlator,
        sink: &mut dyn Sink,
    ) -> Result<(), SinkError> {
        for chunk in &batch.chunks {
            self.define(chunk, &batch, correlator, sink)?;
        }
        // Before the steps that lack this work are summed up.
        for (id, shed) in &batch.shed {
            if let Some((process, time)) = self.processes.get(id).zip(shed.launches) {
                process.out(correlator).note_untraced(time);
            }
        }
        let early =
            batch.chunks.iter_mut().filter_map(|it| turns::take_until(it, self.waiting.time));
        self.waiting.chunks.extend(early);
        let batch = std::mem::replace(&mut self.waiting, batch);
        let mut chunks: Vec<_> = batch.chunks.iter().collect();
        chunks.sort_by_key(|chunk| process_of(chunk));
        for chunks in chunks.chunk_by(|one, other| process_of(one) == process_of(other)) {
            let Some(process) = self.processes.get_mut(&process_of(chunks[0])) else { continue };
            let mut overdue = 0;
            for (index, mut part) in turns::turns(chunks) {
                while !batch.deadline.has_passed() {
                    let shared = &mut self.shared;
                    part.start = process.read(chunks[index], &part, batch.time, shared, correlator);
                    correlator.settle(sink)?;
                    if part.is_empty() {
                        break;
                    }
                }
                overdue += ring::split(&chunks[index].bytes[part]).count() as u64;
            }
            process.lose(OVERDUE, overdue, batch.time, correlator);
        }
        for process in self.processes.values_mut() {
            process.end_batch(batch.time, correlator);
        }
        for (id, shed) in &batch.shed {
            self.processes.get(id).inspect(|it| it.lose(SHED, shed.calls, batch.time, correlator));
        }
        if let Some(cause) = batch.gap {
            self.processes.values().for_each(|it| it.out(correlator).gap(cause, batch.time));
        }
        for Escape { pid, name, why } in &batch.escapes {
            let cause = format!("process {pid} ({name}) is not traced, because {why}");
            let gap = Event::Gap(Gap { cause: cause.as_str().into(), time: batch.time });
            self.add_untraced(*pid, Some(name.as_str().into()), gap, batch.time, correlator);
        }
        for time in batch.pauses.over {
            self.processes.values().for_each(|process| process.pause(time, correlator));
        }
        // The count is the session's, so any process can report it.
        self.dropped_no_ring =
            self.dropped_no_ring.saturating_add(batch.dropped_no_ring).min(MAX_LOST);
        if let Some(process) = self.processes.values().next() {
            process.lose(
                NO_RING,
                std::mem::take(&mut self.dropped_no_ring),
                batch.time,
                correlator,
            );
        }
        for (pid, _) in &batch.ended {
            self.shared.living.retain(|(living, _)| living != pid);
        }
        for process in batch.ended.iter().filter_map(|id| self.processes.remove(id)) {
            process.end(batch.time, batch.pauses.since, &mut self.shared, correlator);
        }
        correlator.settle(sink)
    }

    fn define(
        &mut self,
        chunk: &Chunk,
        batch: &Batch,
        correlator: &mut Correlator,
        sink: &mut dyn Sink,
    ) -> Result<(), SinkError> {
        let (id, shared) = (process_of(chunk), &mut self.shared);
        let definitions = ring::split(&chunk.bytes).filter(|(kind, _)| is_definition(*kind));
        let mut messages =
            definitions.filter_map(|(kind, content)| Message::read(kind, content)).peekable();
        let process = self.processes.entry(id).or_insert_with(|| {
            let mut process = ProcessState::new(new_key(), id, self.keeps_parts, shared.bounds);
            let hello =
                if let Some(Message::Hello(_, tail)) = messages.peek() { *tail } else { &[] };
            process.introduce(hello, shared, correlator);
            process
        });
        process.advance_to(batch.time);
        for (index, message) in messages.enumerate() {
            if index % AT_ONCE == AT_ONCE - 1 {
                correlator.settle(sink)?;
                if batch.deadline.has_passed() {
                    break;
                }
            }
            process.define(chunk.owner.thread, message, shared, correlator);
        }
        Ok(())
    }

    /// Adds a process of which there is no record but the one that says so.
    fn add_untraced(
        &mut self,
        pid: u32,
        name: Option<Text>,
        event: Event,
        time: Nanos,
        correlator: &mut Correlator,
    ) {
        let out = &mut Out { key: new_key(), now: time, horizon: Nanos::MAX, correlator };
        let Shared { host, clock, .. } = &self.shared;
        let (host, source) = (host.clone(), "runtime".into());
        out.push(Event::Process(Box::new(Process {
            pid,
            name,
            host,
            source,
            start: time,
            ..Process::default()
        })));
        out.push(Event::Clock(Anchor { time, unix_ns: clock.to_unix(time), ..*clock }));
        out.push(event);
        out.push(Event::ProcessEnd(Box::new(ProcessEnd { time, ..ProcessEnd::default() })));
    }

    /// Reports the calls that have been blocked for long.
    pub fn report_waits(&mut self, correlator: &mut Correlator) {
        let now = self.waiting.time;
        let step = Interval::new(std::mem::replace(&mut self.looked_at, now), now);
        self.processes.values().for_each(|process| process.report_waits(step, correlator));
    }

    /// Ties every process to the wall clock anew.
    pub fn read_clocks(&mut self, correlator: &mut Correlator) {
        let mut now = both_clocks();
        let expected = self.shared.clock.to_unix(now.time);
        if now.unix_ns.abs_diff(expected) <= CLOCK_TOLERANCE {
            now.unix_ns = expected;
        }
        self.shared.clock = now;
        // The correlator takes an anchor's time to mean that it has had all earlier records.
        let time = self.waiting.time;
        let anchor = Anchor { time, unix_ns: now.to_unix(time), ..now };
        for process in self.processes.values() {
            process.out(correlator).push(Event::Clock(anchor));
        }
    }

    /// Reads the last batch, and ends the processes that are left.
    pub fn finish(
        &mut self,
        correlator: &mut Correlator,
        sink: &mut dyn Sink,
    ) -> Result<(), SinkError> {
        let (time, paused_since) = (self.waiting.time, self.waiting.pauses.since);
        self.decode(Batch::default(), correlator, sink)?;
        for process in std::mem::take(&mut self.processes).into_values() {
            process.report_if_running(time, correlator);
            process.end(time, paused_since, &mut self.shared, correlator);
        }
        if self.dropped_no_ring > 0 {
            let loss = Loss { cause: NO_RING.into(), count: self.dropped_no_ring, time };
            self.add_untraced(0, None, Event::Loss(loss), time, correlator);
        }
        Ok(())
    }

    pub fn into_notes_and_refusals(self) -> (Vec<String>, Vec<String>) {
        let (more, refusals) = self.shared.sdk.finish(self.shared.refusals.into_sentences());
        (self.shared.notes.into_sentences().chain(more).collect(), refusals)
    }
}

/// Several sessions may feed one sink.
fn new_key() -> ProcessKey {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    ProcessKey(NEXT.fetch_add(1, Relaxed))
}

/// Reads the records' clock and the wall clock together. Of a few tries, it takes the one with the
/// least time between the readings.
fn both_clocks() -> Anchor {
    let read = |_| {
        let (before, wall, after) = (rocspan_wire::now(), SystemTime::now(), rocspan_wire::now());
        let unix = wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        (after - before, before.midpoint(after), unix.as_nanos() as u64)
    };
    let (_, time, unix_ns) = (0..4).map(read).min().unwrap_or_default();
    Anchor { time, unix_ns, origin: AnchorOrigin::Recorded }
}
