//! The decoding of one process.

mod capturing;

use std::borrow::Cow;

use foldhash::HashMap;
use rocspan_wire::records::{self as wire, Message, NO_AGENT, pairs};
use rocspan_wire::ring;
use rocspan_wire::segment::Chunk;

use super::pauses::Pauses;
use super::streams::Streams;
use super::thread::ThreadState;
use super::work::Gpus;
use super::{Out, Shared, agents};
use crate::correlate::Correlator;
use crate::identity;
use crate::live::drain::ProcessId;
use crate::live::sdk::ProcessFiles;
use crate::record::{
    AgentId, CodeObject, Correlation, CounterValue, Event, Fields, HostCallback, Interval, Loss,
    Mark, Memory, MemoryAction, Nanos, PauseCause, Pool, Process, ProcessEnd, ProcessKey, Range,
    RangeEnd, RangeScope, Text, Thread, Tid,
};

/// How many batches the stop of a range waits for its start, which may have been dropped. The start
/// is in the next batch at the latest, and a batch is read only when its successor has come.
const MAX_STOP_WAIT_BATCHES: usize = 3;

#[derive(Default)]
pub struct ProcessState {
    key: ProcessKey,
    pid: u32,
    /// The time of its first record.
    start: Nanos,
    /// Whether its [`Process`] record has been sent.
    has_record: bool,
    /// It was running before the session, and is meant to go on after it.
    is_attached: bool,
    threads: HashMap<Tid, ThreadState>,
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

pub fn agent(node: u32) -> Option<AgentId> {
    (node != NO_AGENT).then_some(AgentId(node))
}

impl ProcessState {
    pub fn new(key: ProcessKey, (pid, start): ProcessId, keeps_parts: bool) -> Self {
        let mut gpus = Gpus::default();
        gpus.keeps_parts = keeps_parts;
        Self { key, pid, start, gpus, pauses: Pauses::new(start), ..Self::default() }
    }

    pub fn out<'a>(&self, correlator: &'a mut Correlator) -> Out<'a> {
        Out { key: self.key, correlator }
    }

    /// Reads a record that other records may depend on.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn define(&mut self, tid: Tid, message: Message, shared: &mut Shared, to: &mut Correlator) {
        let out = &mut self.out(to);
        match message {
            Message::Hello(_, tail) => self.hello(tid, tail, shared, out),
            Message::Note(_, text) => _ = shared.notes.insert(String::from_utf8_lossy(text).into()),
            Message::Gap(_, cause) => out.gap(&shared.text(cause), rocspan_wire::now()),
            Message::Agents(_, tail) => {
                for agent in agents::read(tail) {
                    self.gpus.add_agent(&agent);
                    out.push(Event::Agent(Box::new(agent)));
                }
            }
            Message::Title(_, title) => {
                out.push(Event::Thread(Thread { tid: self.pid, name: shared.text(title) }))
            }
            Message::KernelName(name, text) => self.gpus.name(name, shared.text(text)),
            Message::Launched(_, dispatch) => self.gpus.launch(dispatch),
            Message::Unfinished(it, _) => out.push(Event::Pending(self.gpus.pending(&it).into())),
            Message::StackDefined(it, tail) => {
                self.gpus.contexts.stacks.define(it.id, tail, self.pid, shared)
            }
            Message::CollectivesDefined(it, tail) => {
                self.gpus.contexts.collectives.define(it.id, tail)
            }
            Message::KernelRegisters(it, _) => self.gpus.registers(it),
            Message::FunctionDefined(it, line) => shared.calls.define(it.number, line),
            Message::Refusal(_, why) => {
                _ = shared.sdk.refusals.insert(String::from_utf8_lossy(why).into())
            }
            Message::FileSaved(it, path) => {
                if let Some(event) = shared.sdk.file(it, path, &mut self.files) {
                    out.push(event);
                }
            }
            Message::Lost(it, cause) => {
                self.lose(&shared.text(cause), it.count, rocspan_wire::now(), to)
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
    pub fn end_batch(&mut self, time: Nanos) {
        self.streams.read_until = time;
        self.stopped.rotate_right(1);
        self.stopped[0] = HashMap::default();
    }

    fn hello(&mut self, tid: Tid, tail: &[u8], shared: &mut Shared, out: &mut Out) {
        let fact = |name| pairs(tail).find(|pair| pair.0 == name).map(|pair| Text::from(&*pair.1));
        shared.sdk.was_source |= fact("source").is_some();
        if !std::mem::replace(&mut self.has_record, true) {
            self.is_attached = fact("attached").is_some();
            let variable = |name: &str| pairs(tail).find(|it| it.0 == name).map(|it| it.1);
            let devices = identity::visible_devices(variable);
            let versions: Fields = pairs(tail).filter(|it| it.0.ends_with("_version")).collect();
            let is_first = shared.living.insert((self.pid, fact("namespace")));
            let after_exec = (!is_first).then_some((Process::AFTER_EXEC, "1"));
            out.push(Event::Process(Box::new(Process {
                pid: self.pid,
                name: fact("process"),
                host: shared.host.clone(),
                source: fact("source").unwrap_or("runtime".into()),
                start: self.start,
                job: identity::job(variable),
                properties: devices.iter().chain(versions.iter()).chain(after_exec).collect(),
            })));
            let time = self.start;
            let unix_ns = shared.clock.to_unix(time);
            out.push(Event::Clock(crate::record::Anchor { time, unix_ns, ..shared.clock }));
        }
        self.pauses.pause(fact("paused").and_then(|since| since.parse().ok()).unwrap_or(0));
        out.push(Event::Thread(Thread { tid, name: fact("thread").unwrap_or_default() }));
    }

    /// Reads a part of a chunk, but for the definitions. `time` is when the chunk was taken.
    pub fn read(
        &mut self,
        chunk: &Chunk,
        part: std::ops::Range<usize>,
        time: Nanos,
        shared: &mut Shared,
        to: &mut Correlator,
    ) {
        let tid = chunk.owner.thread;
        self.gpus.now = time;
        let mut thread = self.threads.remove(&tid).unwrap_or_default();
        let (out, mut damaged) = (&mut self.out(to), 0);
        let is_over = part.end == chunk.bytes.len();
        for (kind, content) in ring::split(&chunk.bytes[part]) {
            let message = Message::read(kind, content);
            let read = message.and_then(|it| self.record(it, tid, &mut thread, shared, out));
            damaged += u64::from(read.is_none());
        }
        self.gpus.release_early(time, out);
        if damaged > 0 || chunk.dropped > 0 {
            self.gpus.graphs.abandon_captures();
            self.gpus.in_flight.clear();
        }
        if chunk.last && is_over {
            thread.end(time, out);
        } else {
            thread.tell_of_launch(out);
            self.threads.insert(tid, thread);
        }
        self.lose("ring full", if is_over { chunk.dropped } else { 0 }, time, to);
        self.lose("overwritten in the ring", damaged, time, to);
        while let Some((cause, count)) = self.gpus.untimed.pop_first() {
            self.lose(cause, count, time, to);
        }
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
            Message::Exit(exit, _) => {
                let (open, place) = thread.innermost()?;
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
            Message::Push(push, text) => {
                let range = range(tid, push.time, push.correlation, shared.text(text));
                thread.push_range(range, out);
            }
            Message::Pop(pop, _) => thread.pop_range(pop.time, false, out)?,
            Message::PausedPush(push, text) => {
                thread.push_in_pause(range(tid, push.time, push.correlation, shared.text(text)));
            }
            Message::PausedPop(pop, _) => thread.pop_in_pause(pop.time, out)?,
            Message::Start(start, text) => {
                thread.flush_paused_ranges(out);
                let (range, end) = (
                    range(tid, start.time, start.correlation, shared.text(text)),
                    self.stopped.iter_mut().rev().find_map(|stops| stops.remove(&start.id)),
                );
                // A stop that came before its start was one with an ID that was not in use.
                let end = end.filter(|&end| end >= start.time);
                if end.is_none() {
                    self.started.insert(start.id, range.correlation);
                }
                if self.gpus.graphs.is_capturing() {
                    self.started_in_captures.start(&range, end);
                }
                // At once, since its end may come from another thread at any time.
                out.push(Event::Range(Range { end, scope: RangeScope::Process, ..range }));
            }
            Message::Mark(wire::Mark { time, correlation }, text) => {
                let mark = Mark { thread: tid, name: shared.text(text), time, correlation };
                thread.add(Event::Mark(mark), out);
            }
            Message::Dispatch(dispatch, counters) => {
                let value = |(name, value): (&str, Cow<str>)| {
                    Some(CounterValue {
                        name: shared.texts.intern(name),
                        value: value.parse().ok()?,
                    })
                };
                let counters: Vec<_> = pairs(counters).filter_map(value).collect();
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
                out.push(shared.sdk.sample(&it, &mut self.files, &mut shared.texts))
            }
            Message::Transfer(transfer, _) => self.gpus.transfer(&transfer, &mut self.streams, out),
            Message::Untimed(it, _) => self.gpus.untimed(it, out),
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

    pub fn lose(&self, cause: &str, count: u64, time: Nanos, to: &mut Correlator) {
        if count > 0 {
            self.out(to).push(Event::Loss(Loss { cause: cause.into(), count, time }));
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
        self.threads.drain().for_each(|(_, thread)| thread.end(time, out));
        self.gpus.flush_unfinished(out);
        self.gpus.flush_in_flight(&mut self.streams, out);
        self.gpus.release_early(Nanos::MAX, out);
        if self.gpus.graphs.has_mismatch {
            shared.notes.insert(
                "some graphs' kernels lack the ranges, stacks and collectives of their capture, \
                 since what was replayed does not match it"
                    .into(),
            );
        }
        if self.gpus.shifts.largest > 0 {
            shared.notes.insert(format!(
                "the GPU times of process {} were moved by up to {:.1?}, to lie after their launches \
                 and before they were read",
                self.pid,
                std::time::Duration::from_nanos(self.gpus.shifts.largest)
            ));
        }
        shared.sdk.decode(std::mem::take(&mut self.files), &mut |event| out.push(event));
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
