//! The decoding of one process.

mod capturing;
mod introduction;
mod polls;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem::take;

use foldhash::HashMap;
use rocspan_wire::records::{self as wire, Message, pairs};
use rocspan_wire::ring;
use rocspan_wire::segment::Chunk;

use super::agents::agent;
use super::notes::Causes;
use super::pauses::Pauses;
use super::streams::Streams;
use super::thread::ThreadState;
use super::work::Gpus;
use super::{AT_ONCE, Out, Shared};
use crate::correlate::Correlator;
use crate::live::bounds::Bounds;
use crate::live::drain::ProcessId;
use crate::live::sdk::ProcessFiles;
use crate::record::{
    CodeObject, Correlation, CounterValue, Event, HostCallback, Interval, Loss, Mark, Memory,
    MemoryAction, Nanos, PauseCause, Pool, ProcessEnd, ProcessKey, Range, RangeEnd, RangeScope,
    Text, Thread, Tid,
};

/// How many batches the stop of a range waits for its start, which may have been dropped. The start
/// is in the next batch at the latest, and a batch is read only when its successor has come.
const MAX_STOP_WAIT_BATCHES: usize = 3;
/// With so many start-and-stop ranges open, the older half is forgotten. The correlator has ended
/// those.
const MAX_STARTED: usize = 1 << 17;
/// So many threads are remembered after their end, for the work that they have launched.
pub const MAX_ENDED: usize = 1 << 10;
/// A call that announces more operations is not believed.
const MAX_LAUNCHED: u32 = 1 << 24;
/// A call that announces up to so many is believed even beyond `Bounds::announced_work`.
const FEW_LAUNCHED: u32 = 16;
/// Announced work may have been lost. One operation of it is written off in so many nanoseconds.
const WRITE_OFF_NS: Nanos = 10_000;
/// No loss that is reported at once is greater, so that sums of them do not overflow.
pub const MAX_LOST: u64 = u32::MAX as u64;

/// A GPU reads some dozens of counters at a time, with short names.
const MAX_COUNTERS: usize = 1 << 10;
const MAX_COUNTER_NAME: usize = 256;

const NO_ROOM: &str = "cut or left out to bound the memory";

#[derive(Default)]
pub struct ProcessState {
    key: ProcessKey,
    pid: u32,
    /// The time of its first record.
    start: Nanos,
    bounds: Bounds,
    /// When its latest chunk was taken.
    now: Nanos,
    /// How many things have found no room, and are not yet reported as lost.
    refused: u64,
    causes: Causes,
    described: introduction::Described,
    /// How many more operations its calls have announced than have come.
    announced_work: i64,
    /// It was running before the session, and is meant to go on after it.
    is_attached: bool,
    threads: HashMap<Tid, ThreadState>,
    /// The sum of their sizes.
    thread_records: usize,
    ended: VecDeque<Tid>,
    gpus: Gpus,
    streams: Streams,
    files: ProcessFiles,
    pauses: Pauses,
    /// The start-and-stop ranges that are open, by ROCTx's ID.
    started: HashMap<u64, Correlation>,
    started_in_captures: capturing::Started,
    /// The stops that were read before their starts, by ROCTx's ID. The newest batch is first.
    stopped: [HashMap<u64, Nanos>; MAX_STOP_WAIT_BATCHES],
}

impl ProcessState {
    pub fn new(
        key: ProcessKey,
        (pid, start): ProcessId,
        keeps_parts: bool,
        bounds: Bounds,
    ) -> Self {
        let (gpus, pauses) = (Gpus::new(keeps_parts, &bounds), Pauses::new(start));
        Self { key, pid, start, bounds, gpus, pauses, ..Self::default() }
    }

    /// Takes the time of a sweep that has found records of it.
    pub fn advance_to(&mut self, time: Nanos) {
        let written_off = time.saturating_sub(self.now) / WRITE_OFF_NS;
        let most = self.bounds.announced_work;
        self.announced_work = (self.announced_work.min(most) - written_off as i64).max(-most);
        self.now = self.now.max(time);
    }

    pub fn out<'a>(&self, correlator: &'a mut Correlator) -> Out<'a> {
        Out {
            key: self.key,
            now: self.now,
            horizon: self.now.saturating_add(self.bounds.time_ahead),
            correlator,
        }
    }

    /// Reads a record that other records may depend on.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn define(&mut self, tid: Tid, message: Message, shared: &mut Shared, to: &mut Correlator) {
        let out = &mut self.out(to);
        match message {
            Message::Hello(_, tail) => self.hello(tid, tail, shared, out),
            Message::Note(_, text) => shared.notes.add(&String::from_utf8_lossy(text)),
            Message::Gap(_, cause) => out.gap(&self.causes.read(cause), self.now),
            Message::Agents(_, tail) => self.describe_agents(tail, out),
            Message::Title(_, title) => out.push(Event::Thread(Thread {
                tid: self.pid,
                name: introduction::name(&String::from_utf8_lossy(title)),
            })),
            Message::KernelName(name, text) => self.gpus.name(name, shared.text(text)),
            Message::Launched(_, dispatch) => self.gpus.launch(dispatch),
            Message::Unfinished(it, _) => {
                out.push(Event::Pending(self.gpus.pending(&it, out.horizon).into()))
            }
            Message::StackDefined(it, tail) => {
                self.gpus.contexts.stacks.define(it.id, tail, self.pid, shared)
            }
            Message::CollectivesDefined(it, tail) => {
                self.gpus.contexts.collectives.define(it.id, tail)
            }
            Message::KernelRegisters(it, _) => self.gpus.registers(it),
            Message::FunctionDefined(it, line) => shared.calls.define(it.number, line),
            Message::Refusal(_, why) => shared.refusals.add(&String::from_utf8_lossy(why)),
            Message::FileSaved(it, path) => {
                if let Some(event) = shared.sdk.file(it, path, &mut self.files) {
                    out.push(event);
                }
            }
            Message::Lost(it, cause) => {
                let cause = self.causes.read(cause);
                self.lose(&cause, it.count, self.now, to)
            }
            Message::StreamCreated(stream, _) => self.streams.create(stream.handle, stream.time),
            Message::Paused(it, _) => self.pauses.pause(it.since),
            Message::Resumed(it, _) => self.pauses.resume(Interval::new(it.since, it.time), out),
            Message::Stop(wire::Stop { time, id }, _) => match self.started.remove(&id) {
                Some(correlation) => {
                    self.started_in_captures.stop(correlation, time);
                    out.push(Event::RangeEnd(RangeEnd { correlation, time, unfinished: false }));
                }
                None => _ = self.stopped[0].insert(id, time),
            },
            // `record` reads these, one batch later.
            Message::Enter(..)
            | Message::Exit(..)
            | Message::Polls(..)
            | Message::Push(..)
            | Message::Pop(..)
            | Message::PausedPush(..)
            | Message::PausedPop(..)
            | Message::Start(..)
            | Message::Mark(..)
            | Message::Dispatch(..)
            | Message::HostCallback(..)
            | Message::Sample(..)
            | Message::Transfer(..)
            | Message::Untimed(..)
            | Message::Allocation(..)
            | Message::Scratch(..)
            | Message::Captured(..)
            | Message::Nodes(..)
            | Message::Replay(..)
            | Message::GraphGone(..)
            | Message::CodeObject(..) => {}
        }
    }

    /// Forgets the ends of ranges whose starts can no longer come. `time` is the batch's.
    pub fn end_batch(&mut self, time: Nanos, to: &mut Correlator) {
        self.now = self.now.max(time);
        let refused =
            take(&mut self.refused) + take(&mut self.streams.forgotten) + self.gpus.take_refused();
        self.lose(NO_ROOM, refused, time, to);
        self.streams.read_until = time;
        self.stopped.rotate_right(1);
        self.stopped[0] = HashMap::default();
    }

    /// Reads the first records of a part of a chunk, but for the definitions, and returns where the
    /// rest begins. `time` is when the chunk was taken.
    pub fn read(
        &mut self,
        chunk: &Chunk,
        part: &std::ops::Range<usize>,
        time: Nanos,
        shared: &mut Shared,
        to: &mut Correlator,
    ) -> usize {
        let tid = chunk.owner.thread;
        self.gpus.now = time;
        let mut thread = self.threads.remove(&tid).unwrap_or_default();
        let (out, mut damaged) = (&mut self.out(to), 0);
        self.thread_records -= thread.size();
        let (mut records, mut end) = (ring::split(&chunk.bytes[part.clone()]), part.start);
        for (kind, content) in records.by_ref().take(AT_ONCE) {
            end += ring::record_bytes(content.len());
            let message = Message::read(kind, content);
            let read = message.and_then(|it| self.record(it, tid, &mut thread, shared, out));
            damaged += u64::from(read.is_none());
        }
        if records.next().is_none() {
            damaged += u64::from(std::mem::replace(&mut end, part.end) != part.end);
        }
        let is_over = end == chunk.bytes.len();
        self.refused += take(&mut shared.texts.held.refused);
        self.gpus.release_early(time, out);
        if damaged > 0 || chunk.dropped > 0 {
            self.gpus.graphs.abandon_captures();
            self.gpus.in_flight.clear();
        }
        if chunk.last && is_over {
            thread.end(time, &mut self.causes, out);
            self.end_thread(tid, out);
        } else {
            thread.trim();
            if thread.is_too_deep()
                || self.thread_records + thread.size() > self.bounds.thread_records
            {
                take(&mut thread).end(time, &mut self.causes, out);
                self.refused += 1;
            }
            self.thread_records += thread.size();
            thread.tell_of_launch(out);
            self.threads.insert(tid, thread);
        }
        self.lose("ring full", if is_over { chunk.dropped } else { 0 }, time, to);
        self.lose("overwritten in the ring", damaged, time, to);
        while let Some((cause, count)) = self.gpus.untimed.pop_first() {
            self.lose(cause, count, time, to);
        }
        end
    }

    fn end_thread(&mut self, tid: Tid, out: &mut Out) {
        self.gpus.graphs.take_announced(tid);
        out.correlator.end_thread(self.key, tid);
        self.ended.push_back(tid);
        // A new thread may have got its ID.
        if self.ended.len() > MAX_ENDED
            && let Some(oldest) = self.ended.pop_front().filter(|it| !self.threads.contains_key(it))
        {
            self.streams.forget_thread(oldest);
            out.push(Event::ThreadEnd(oldest));
        }
    }

    /// How many operations a call is believed to have launched.
    #[inline]
    fn believe(&mut self, launched: u32) -> u32 {
        let total = self.announced_work + i64::from(launched);
        if launched > FEW_LAUNCHED
            && (launched > MAX_LAUNCHED || total > self.bounds.announced_work)
        {
            self.refused += 1;
            return 0;
        }
        self.announced_work = total;
        launched
    }

    /// Reads a record that is no definition. `None` if it is damaged, or ends nothing that is open.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn record(
        &mut self,
        message: Message,
        tid: Tid,
        thread: &mut ThreadState,
        shared: &mut Shared,
        out: &mut Out,
    ) -> Option<()> {
        match message {
            Message::Enter(enter, tail) => {
                let streams = &mut self.streams;
                thread.flush_paused_ranges(out);
                thread.enter(shared.calls.enter(tid, enter, tail, streams, &mut shared.texts)?);
            }
            Message::Exit(mut exit, _) => {
                let (open, place) = thread.innermost()?;
                exit.launched = self.believe(exit.launched);
                let (mut call, request) =
                    shared.calls.exit(open, exit, &mut self.streams, &mut shared.texts);
                if self.gpus.keeps_parts {
                    call.launched = exit.launched;
                }
                thread.exit(call, place, out);
                if let Some(request) = request {
                    self.gpus.expect(request, out);
                }
            }
            Message::Polls(_, tail) => self.polls(tail, (tid, thread), shared, out)?,
            Message::Push(push, text) => {
                let range = range(tid, push.time, push.correlation, shared.annotation(text));
                thread.push_range(range, out);
            }
            Message::Pop(pop, _) => thread.pop_range(pop.time, false, out)?,
            Message::PausedPush(push, text) => {
                thread.push_in_pause(range(
                    tid,
                    push.time,
                    push.correlation,
                    shared.annotation(text),
                ));
            }
            Message::PausedPop(pop, _) => thread.pop_in_pause(pop.time, out)?,
            Message::Start(start, text) => {
                thread.flush_paused_ranges(out);
                let (range, end) = (
                    range(tid, start.time, start.correlation, shared.annotation(text)),
                    self.stopped.iter_mut().rev().find_map(|stops| stops.remove(&start.id)),
                );
                // A stop that came before its start was one with an ID that was not in use.
                let end = end.filter(|&end| end >= start.time);
                if end.is_none() {
                    self.start_range(start.id, range.correlation);
                }
                if self.gpus.graphs.is_capturing() {
                    self.started_in_captures.start(&range, end);
                }
                // At once, since its end may come from another thread at any time.
                out.push(Event::Range(Range { end, scope: RangeScope::Process, ..range }));
            }
            Message::Mark(wire::Mark { time, correlation }, text) => {
                let mark = Mark { thread: tid, name: shared.annotation(text), time, correlation };
                thread.add(Event::Mark(mark), out);
            }
            Message::Dispatch(dispatch, counters) => {
                let value = |(name, value): (&str, Cow<str>)| {
                    Some(CounterValue {
                        name: shared.texts.text(name.as_bytes(), MAX_COUNTER_NAME),
                        value: value.parse().ok()?,
                    })
                };
                let counters: Vec<_> = match shared.is_trusted && !counters.is_empty() {
                    true => pairs(counters).filter_map(value).take(MAX_COUNTERS).collect(),
                    false => Vec::new(),
                };
                self.announced_work -= 1;
                shared.sdk.has_counters |= !counters.is_empty();
                self.gpus.dispatch(&dispatch, counters, &mut self.streams, out);
            }
            Message::HostCallback(it, _) => out.push(Event::HostCallback(HostCallback {
                time: Interval::new(it.start, it.end),
                thread: tid,
                stream: self.streams.number(it.stream, it.thread, it.start),
                correlation: it.correlation,
            })),
            Message::Sample(it, _) => {
                shared.is_trusted.then_some(())?;
                out.push(shared.sdk.sample(&it, &mut self.files, &mut shared.texts.small))
            }
            Message::Transfer(transfer, _) => {
                self.announced_work -= 1;
                self.gpus.transfer(&transfer, &mut self.streams, out);
            }
            Message::Untimed(it, _) => {
                self.announced_work -= 1;
                self.gpus.untimed(it, out);
            }
            Message::Captured(it, name) => self.captured(&it, name, (tid, thread), shared)?,
            Message::Nodes(it, nodes) => self.gpus.graphs.announce(tid, it, nodes),
            Message::Replay(it, _) => {
                thread
                    .current()
                    .into_iter()
                    .for_each(|call| call.name_graph(&it, &mut shared.texts));
                self.gpus.replay(tid, &it, out);
            }
            Message::GraphGone(it, _) => self.gpus.graphs.forget(it),
            Message::Allocation(it, _) => {
                thread.add(Event::Memory(allocation(tid, it).into()), out)
            }
            Message::Scratch(it, _) => thread.add(Event::Memory(scratch(tid, it).into()), out),
            Message::CodeObject(code, uri) => out.push(Event::CodeObject(Box::new(CodeObject {
                time: code.time,
                id: code.id.into(),
                agent: agent(code.agent),
                uri: shared.text(uri),
                load_address: code.address,
                load_bytes: code.bytes,
            }))),
            // `define` has read these.
            Message::Hello(..)
            | Message::Note(..)
            | Message::Gap(..)
            | Message::Agents(..)
            | Message::Title(..)
            | Message::KernelName(..)
            | Message::Launched(..)
            | Message::Unfinished(..)
            | Message::StackDefined(..)
            | Message::CollectivesDefined(..)
            | Message::KernelRegisters(..)
            | Message::FunctionDefined(..)
            | Message::Refusal(..)
            | Message::FileSaved(..)
            | Message::Lost(..)
            | Message::StreamCreated(..)
            | Message::Paused(..)
            | Message::Resumed(..)
            | Message::Stop(..) => {}
        }
        Some(())
    }

    fn start_range(&mut self, id: u64, correlation: Correlation) {
        if self.started.len() >= MAX_STARTED {
            let mut all: Vec<_> = self.started.drain().collect();
            all.sort_unstable_by_key(|(_, correlation)| *correlation);
            self.started.extend(all.drain(MAX_STARTED / 2..));
        }
        self.started.insert(id, correlation);
    }

    pub fn lose(&self, cause: &str, count: u64, time: Nanos, to: &mut Correlator) {
        if count > 0 {
            self.out(to).push(Event::Loss(Loss {
                cause: cause.into(),
                count: count.min(MAX_LOST),
                time,
            }));
        }
    }

    /// Marks a pause of the whole session.
    pub fn pause(&self, time: Interval, to: &mut Correlator) {
        self.pauses.send(time, PauseCause::Schedule, &mut self.out(to));
    }

    /// `step` lasts from the previous call to now.
    pub fn report_waits(&self, step: Interval, to: &mut Correlator) {
        self.threads.values().for_each(|thread| thread.report_waits(step, &mut self.out(to)));
    }

    /// For when the session ends: what a process of the job does after that is missing.
    pub fn report_if_running(&self, time: Nanos, to: &mut Correlator) {
        let pid = self.pid;
        if !self.threads.is_empty() && !self.is_attached && pid != std::process::id() {
            self.out(to)
                .gap(&format!("process {pid} was still running when the tracing ended"), time);
        }
    }

    pub fn end(
        mut self,
        time: Nanos,
        paused_since: Option<Nanos>,
        shared: &mut Shared,
        to: &mut Correlator,
    ) {
        let out = &mut self.out(to);
        self.threads.drain().for_each(|(_, thread)| thread.end(time, &mut self.causes, out));
        self.gpus.flush_unfinished(out);
        self.gpus.flush_in_flight(&mut self.streams, out);
        self.gpus.release_early(Nanos::MAX, out);
        if self.gpus.graphs.has_mismatch {
            shared.notes.add(
                "some graphs' kernels lack the ranges, stacks and collectives of their capture, \
                 since what was replayed does not match it",
            );
        }
        if self.gpus.shifts.largest > 0 {
            shared.notes.add(&format!(
                "the GPU times of process {} were moved by up to {:.1?}, to lie after their launches \
                 and before they were read",
                self.pid,
                std::time::Duration::from_nanos(self.gpus.shifts.largest)
            ));
        }
        shared.sdk.decode(take(&mut self.files), &mut |event| out.push(event));
        self.pauses.end(paused_since, time, out);
        out.push(Event::ProcessEnd(Box::new(ProcessEnd { time, ..ProcessEnd::default() })));
    }
}

fn range(thread: Tid, start: Nanos, correlation: Correlation, name: Text) -> Range {
    Range { thread, name, start, scope: RangeScope::Thread, correlation, ..Range::default() }
}

fn allocation(thread: Tid, it: wire::Allocation) -> Memory {
    Memory {
        time: Interval::new(it.start, it.end),
        thread,
        correlation: it.correlation,
        pool: if it.is_virtual == 0 { Pool::Heap } else { Pool::Virtual },
        action: if it.bytes == 0 { MemoryAction::Free } else { MemoryAction::Allocate },
        agent: agent(it.agent),
        bytes: (it.bytes > 0).then_some(it.bytes),
        address: Some(it.address),
        ..Memory::default()
    }
}

fn scratch(thread: Tid, it: wire::Scratch) -> Memory {
    Memory {
        time: Interval::new(it.start, it.end),
        thread,
        pool: Pool::Scratch,
        action: match it.action {
            0 => MemoryAction::Allocate,
            1 => MemoryAction::Free,
            _ => MemoryAction::Reclaim,
        },
        agent: agent(it.agent),
        bytes: (it.action == 0).then_some(it.bytes),
        queue: Some(it.queue.into()),
        flags: Some(it.flags),
        ..Memory::default()
    }
}
