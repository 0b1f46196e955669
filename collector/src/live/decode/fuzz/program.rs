//! Makes up what a process writes to its rings: what the probe would, and then damaged.
//!
//! The exporter's test of the real sinks includes this file too.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use rocspan_wire::collectives::{self, Asked};
use rocspan_wire::functions::{self, HipFunction};
use rocspan_wire::graphs::{Action, Node};
use rocspan_wire::records::{self as wire, Body, push_pair};
use rocspan_wire::stacks::Definition;

pub const THREADS: u32 = 4;
/// The thread that reports the work.
const WATCHER: u32 = THREADS - 1;

const TEXTS: [&[u8]; 10] = [
    b"step 1",
    b"step 2",
    b"epoch",
    b"forward",
    b"backward",
    b"autograd::engine::evaluate_function: f",
    b"r 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    b"",
    b"\xff\0\n\"{",
    b"request",
];
const KERNELS: [&[u8]; 5] =
    [b"_Z1fPf", b"g", b"ncclDevKernel", b"__amd_rocclr_copyBuffer", b"__amd_rocclr_fillBuffer"];
const CALLS: [&str; 9] = [
    "hipEventRecord",
    "hipStreamWaitEvent",
    "hipLaunchHostFunc",
    "hipStreamSynchronize",
    "hipStreamCreate",
    "hipMalloc",
    "hipModuleGetFunction",
    "hipStreamBeginCapture",
    "hipStreamEndCapture",
];
const LINES: [&str; 4] = [
    "hipMemcpyNew dst:pointer@0 src:pointer@8 size:dim3@16 stream:stream@32",
    "hipGraphLaunchNew graph_nodes:u64@0 text:text@8",
    "ncclNew count:u64@0 type:datatype@8 stream:out@18446744073709551615",
    "hsa_new",
];

/// `quick`, unless `ROCSPAN_TEST_FUZZ` names other seeds, as in `1000..50000`.
pub fn seeds(quick: Range<u64>) -> Range<u64> {
    std::env::var("ROCSPAN_TEST_FUZZ").map_or(quick, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}

#[derive(Clone)]
pub struct Written {
    pub thread: u32,
    pub kind: u32,
    pub content: Vec<u8>,
}

impl Written {
    pub fn new<B: Body>(thread: u32, body: B, tail: &[u8]) -> Self {
        Self { thread, kind: B::KIND, content: [body.as_bytes(), tail].concat() }
    }
}

pub struct Program {
    pub random: Rng,
    pub time: u64,
    /// Of a thousand records, so many are damaged.
    pub damage: u32,
    functions: Vec<HipFunction>,
    last_id: u64,
    started: Vec<u64>,
    pushed: [u32; THREADS as usize],
    /// The nodes of each graph, which has the number of its capture.
    graphs: Vec<Vec<Node>>,
    /// Work that is yet to be reported.
    in_flight: Vec<Written>,
    written: Vec<Written>,
}

impl Program {
    pub fn new(seed: u64, time: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let damage = [0, 10, 60, 300][random.usize(..4)];
        let functions = functions::hip().chain(functions::rccl_exports()).collect();
        let (last_id, started, pushed, graphs, in_flight, written) = Default::default();
        let mut program = Self {
            random,
            time,
            damage,
            functions,
            last_id,
            started,
            pushed,
            graphs,
            in_flight,
            written,
        };
        program.introduce();
        program
    }

    /// The records of so many more actions.
    pub fn run(&mut self, actions: usize) -> Vec<Written> {
        (0..actions).for_each(|_| self.act(0));
        let sound = std::mem::take(&mut self.written);
        sound.into_iter().flat_map(|record| self.damaged(record)).collect()
    }

    /// The work that is left.
    pub fn finish(&mut self) -> Vec<Written> {
        self.written.append(&mut self.in_flight);
        self.run(0)
    }

    fn introduce(&mut self) {
        for thread in 0..THREADS {
            let mut tail = Vec::new();
            push_pair(&mut tail, "thread", if thread == 2 { b"pt_autograd_0" } else { b"main" });
            push_pair(&mut tail, "RANK", b"3");
            self.write(thread, wire::Hello {}, &tail);
        }
        let agents = b"HIP_VISIBLE_DEVICES\x001\0node\x000\0node\x001\0device\x001\0node\x002\0device\x001\0";
        self.write(0, wire::Agents {}, agents);
        for (kernel, name) in (0..).zip(KERNELS) {
            self.write(0, wire::KernelName { kernel, code_object: 1 }, name);
        }
    }

    fn write<B: Body>(&mut self, thread: u32, body: B, tail: &[u8]) {
        self.written.push(Written::new(thread, body, tail));
    }

    fn tick(&mut self) -> u64 {
        self.time += self.random.u64(1..2000);
        self.time
    }

    fn id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.random.usize(..all.len())]
    }

    fn act(&mut self, depth: u32) {
        let (thread, text) = (self.random.u32(..WATCHER), self.pick(&TEXTS));
        let (time, correlation) = (self.tick(), self.id());
        match self.random.u32(..if self.damage == 0 { 40 } else { 44 }) {
            0..5 => {
                self.pushed[thread as usize] += 1;
                match self.random.u32(..8) {
                    0 => self.write(thread, wire::PausedPush { time, correlation }, text),
                    _ => self.write(thread, wire::Push { time, correlation }, text),
                }
            }
            5..11 if self.pushed[thread as usize] > 0 => {
                self.pushed[thread as usize] -= 1;
                match self.random.u32(..8) {
                    0 => self.write(thread, wire::PausedPop { time }, &[]),
                    _ => self.write(thread, wire::Pop { time }, &[]),
                }
            }
            11..13 => {
                self.started.push(correlation);
                self.write(thread, wire::Start { time, correlation, id: correlation }, text);
            }
            13..16 if !self.started.is_empty() => {
                let id = self.started.swap_remove(self.random.usize(..self.started.len()));
                self.write(thread, wire::Stop { time, id }, &[]);
            }
            16..22 => self.launch(thread),
            22..24 => self.copy(thread),
            24 => self.capture(thread),
            25..28 => self.replay(thread),
            28..32 => {
                let name = self.pick(&CALLS);
                self.call(thread, name, |program, _| {
                    (0..program.random.u32(..3 - depth.min(2)))
                        .for_each(|_| program.act(depth + 1));
                    0
                });
            }
            32 => {
                let function = self.random.usize(..self.functions.len());
                self.call(thread, self.functions[function].name, |_, _| 0);
            }
            33..36 => self.seldom(thread, text),
            36 => self.polls(thread),
            37 => self.unfinished(),
            40.. => {
                let words: Vec<_> = (0..self.random.u32(..24)).map(|_| self.word()).collect();
                let content = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                self.written.push(Written { thread, kind: self.random.u32(1..48), content });
            }
            _ => {
                let count = self.random.usize(..=self.in_flight.len());
                self.written.extend(self.in_flight.drain(..count));
            }
        }
    }

    fn seldom(&mut self, thread: u32, text: &[u8]) {
        let (time, correlation, small) = (self.tick(), self.id(), self.random.u32(..3));
        let (start, end, number) = (time, time + 9, u64::from(small));
        match self.random.u32(..14) {
            0 => self.write(thread, wire::Mark { time, correlation }, text),
            1 => self.write(thread, wire::StreamCreated { time, handle: number + 3 }, &[]),
            2 => self.write(thread, wire::Resumed { since: time - 500, time }, &[]),
            3 => self.write(thread, wire::Paused { since: time }, &[]),
            4 => self.write(thread, wire::Title {}, text),
            5 => self.write(thread, wire::Note {}, text),
            6 => self.write(thread, wire::Scratch { start, end, action: small, ..new() }, &[]),
            7 => self.write(thread, wire::CodeObject { time, id: small, ..new() }, text),
            8 => self.write(thread, wire::HostCallback { start, end, correlation, ..new() }, &[]),
            9 => self.write(thread, wire::Allocation { start, end, bytes: number, ..new() }, &[]),
            _ if self.damage == 0 => {}
            10 => self.write(thread, wire::Lost { count: number }, text),
            11 => self.write(thread, wire::Gap {}, text),
            12 => self.write(thread, wire::GraphGone { capture: small, graph: small }, &[]),
            _ => {
                let (line, function) = (self.pick(&LINES), 1 << 31 | self.random.u32(..8));
                self.write(thread, wire::FunctionDefined { number: function }, line.as_bytes());
                self.call_of(thread, function, |program, _| program.random.u32(..3));
            }
        }
    }

    fn polls(&mut self, thread: u32) {
        let (mut tail, mut calls) = (Vec::new(), 1);
        for left in (0..self.random.u32(1..4)).rev() {
            calls = self.random.u32(left.min(1)..4);
            tail.extend(poll(self.tick(), self.id(), calls));
        }
        self.write(thread, wire::Polls {}, &tail);
        if calls == 0 {
            let time = self.tick();
            self.write(thread, wire::Exit { time, ..new() }, &[]);
        }
    }

    fn unfinished(&mut self) {
        let kernels = self.in_flight.iter().filter(|it| it.kind == wire::Dispatch::KIND);
        let operations = kernels.clone().count() as u32;
        let oldest =
            kernels.filter_map(|it| wire::Dispatch::read(&it.content)).map(|it| it.0).next();
        let wire::Dispatch { agent, bounds, dispatch, kernel, collectives, replay, node, .. } =
            oldest.unwrap_or_default();
        let (time, launched) = (self.tick(), bounds[0]);
        let it = wire::Unfinished {
            time,
            agent,
            operations,
            launched,
            dispatch,
            kernel,
            collectives,
            replay,
            node,
        };
        self.write(WATCHER, it, &[]);
    }

    /// `inside` gets the call's ID, and returns how much it has launched.
    fn call(&mut self, thread: u32, name: &str, inside: impl FnOnce(&mut Self, u64) -> u32) {
        let function = self.functions.iter().find(|it| it.name == name).unwrap().number;
        self.call_of(thread, function, inside);
    }

    fn call_of(&mut self, thread: u32, function: u32, inside: impl FnOnce(&mut Self, u64) -> u32) {
        let (time, correlation) = (self.tick(), self.id());
        let mut tail: Vec<_> = (0..32).flat_map(|_| self.random.u64(..5).to_le_bytes()).collect();
        let argument_bytes = tail.len() as u32;
        tail.extend(self.pick(&TEXTS));
        self.write(thread, wire::Enter { time, correlation, function, argument_bytes }, &tail);
        let launched = inside(self, correlation);
        let (time, out, source) = (self.tick(), self.random.u64(..5), self.random.u32(..3));
        self.write(thread, wire::Exit { time, out, launched, source, ..new() }, &[]);
    }

    fn dispatch(&mut self, thread: u32, correlation: u64) -> wire::Dispatch {
        let (start, stream) = (self.time + self.random.u64(..9000), self.random.u64(..5));
        wire::Dispatch {
            start,
            end: start + self.random.u64(..5000),
            bounds: [self.time, start + 4000],
            correlation,
            stream,
            dispatch: self.id(),
            thread,
            agent: self.random.u32(1..3),
            kernel: self.random.u32(..3),
            ..new()
        }
    }

    /// The IDs of a stack and of collectives, which may be 0.
    fn context(&mut self, thread: u32) -> (u32, u32) {
        if self.random.u32(..4) > 0 {
            return (0, 0);
        }
        let [binary, address, source, stack] = [(); 4].map(|()| self.id() as u32);
        let frames = [address, source].map(u32::to_le_bytes);
        for (id, definition) in [
            (binary, Definition::Binary { path: b"lib.so", stamp: None }),
            (address, Definition::Address { binary, offset: 64 }),
            (source, Definition::Source { function: b"f", file: b"/a.py", line: stack }),
            (stack, Definition::Stack { frames: &frames, is_cut: false }),
        ] {
            self.write(thread, wire::StackDefined { id }, &definition.to_tail());
        }
        let function = functions::rccl_index("ncclAllReduce") as u64;
        let (count, sequence, ranks) = (self.id(), self.id(), self.random.u64(..4));
        let asked = Asked {
            function,
            count,
            datatype: 7,
            communicator: 1,
            sequence,
            ranks,
            ..Asked::NOTHING
        };
        let tail = collectives::tail(self.random.u32(..3), &vec![asked; self.random.usize(1..4)]);
        self.write(thread, wire::CollectivesDefined { id: stack }, &tail);
        (stack, stack)
    }

    fn launch(&mut self, thread: u32) {
        let launch = |program: &mut Self, correlation| {
            let (stack, collectives) = program.context(thread);
            let it = wire::Dispatch { stack, collectives, ..program.dispatch(thread, correlation) };
            program.write(thread, wire::Launched {}, it.as_bytes());
            let untimed = wire::Untimed { correlation, dispatch: it.dispatch, ..new() };
            program.in_flight.push(match program.random.u32(..12) {
                0 if program.damage > 0 => Written::new(WATCHER, untimed, &[]),
                1 => Written::new(WATCHER, it, b"SQ_WAVES\x0012\0"),
                _ => Written::new(WATCHER, it, &[]),
            });
            1
        };
        self.call(thread, "hipLaunchKernel", |program, correlation| {
            if program.random.bool() {
                return launch(program, correlation);
            }
            let doorbell = functions::hsa_index("hsa_signal_store_screlease") as u32;
            program.call_of(thread, doorbell, launch);
            0
        });
    }

    fn copy(&mut self, thread: u32) {
        let name = self.pick(&["hipMemcpy", "hipMemcpy2DAsync", "hipMemsetD32"]);
        self.call(thread, name, |program, correlation| {
            let parts = program.random.u32(1..4);
            for _ in 0..parts {
                let kernel = program.random.u32(3..5);
                let it =
                    wire::Dispatch { kernel, part: 1, ..program.dispatch(thread, correlation) };
                let wire::Dispatch { start, end, agent: source, .. } = it;
                let copy = wire::Transfer { start, end, correlation, source, part: 1, ..new() };
                program.in_flight.push(match program.random.bool() {
                    true => Written::new(WATCHER, it, &[]),
                    false => Written::new(WATCHER, copy, &[]),
                });
            }
            parts
        });
    }

    fn capture(&mut self, thread: u32) {
        let (capture, mut nodes) = (self.graphs.len() as u32 + 1, Vec::new());
        let add = |program: &mut Self, action: Action, name: &[u8]| {
            let (stack, collectives) = program.context(thread);
            let captured = wire::Captured {
                time: program.tick(),
                last_correlation: program.last_id,
                stream: program.random.u64(..3),
                event: program.random.u64(..2),
                capture,
                action: action as u32,
                shape: 1,
                stack,
                collectives,
                unused: 0,
            };
            program.write(thread, captured, name);
        };
        add(self, Action::Begin, &[]);
        let mut depth = 0;
        for _ in 0..self.random.u32(1..10) {
            let (time, correlation, text) = (self.tick(), self.id(), self.pick(&TEXTS));
            if self.random.bool() {
                self.write(thread, wire::Push { time, correlation }, text);
                depth += 1;
            } else if depth > 0 {
                self.write(thread, wire::Pop { time }, &[]);
                depth -= 1;
            }
            let other = self.pick(&[Action::RecordEvent, Action::WaitEvent, Action::Detach]);
            add(self, other, &[]);
            let kernel = self.random.u32(..3);
            nodes.push(Node { kernel, shape: 1 });
            add(self, Action::Kernel, KERNELS[kernel as usize]);
        }
        self.pushed[thread as usize] += depth;
        add(self, Action::End, &[]);
        self.graphs.push(nodes);
    }

    fn replay(&mut self, thread: u32) {
        let index = self.random.usize(..self.graphs.len().max(1));
        let Some(nodes) = self.graphs.get(index).cloned() else { return };
        let (graph, count, is_whole) = (index as u32 + 1, nodes.len() as u32, self.random.bool());
        self.call(thread, "hipGraphLaunch", |program, correlation| {
            let (id, order) = (program.id() as u32, Node::order(&nodes));
            let tail: Vec<_> = nodes.iter().flat_map(|node| node.to_bytes()).collect();
            program.write(thread, wire::Nodes { first: 0 }, &tail);
            let (capture, timed) = (graph, count);
            let replay = wire::Replay { order, id, graph, capture, number: 1, nodes: count, timed };
            program.write(thread, replay, &[]);
            for (place, Node { kernel, .. }) in (0..).zip(nodes) {
                let node = if is_whole { wire::Replay::WHOLE } else { place };
                let it = program.dispatch(thread, correlation);
                let it = wire::Dispatch { kernel, replay: id, node, ..it };
                program.in_flight.push(Written::new(WATCHER, it, &[]));
            }
            if is_whole { 1 } else { count }
        });
    }

    /// A number that is likely to matter.
    fn word(&mut self) -> u64 {
        let near = match self.random.u32(..7) {
            0 | 1 => 0,
            2 => self.time - self.random.u64(..20_000),
            3 => self.last_id.saturating_sub(self.random.u64(..30)),
            4 => 1 << self.random.u32(..64),
            5 => return self.pick(&[0, u64::MAX, u32::MAX.into(), 1 << 32 | 1]),
            _ => return self.random.u64(..),
        };
        near.wrapping_add_signed(self.random.i64(-2..4))
    }

    fn damaged(&mut self, mut record: Written) -> Vec<Written> {
        while self.random.u32(..1000) < self.damage {
            let (length, word) = (record.content.len(), self.word().to_le_bytes());
            let mut overwrite = |at: usize, bytes: &[u8]| {
                record.content.iter_mut().skip(at).zip(bytes).for_each(|(old, new)| *old = *new);
            };
            // The fields that matter most come first.
            let at =
                self.random.usize(..=length.min(if self.random.clone().bool() { 32 } else { 160 }));
            match self.random.u32(..16) {
                0 => return Vec::new(),
                1 => return vec![record; self.random.usize(2..5)],
                2 => record.thread = self.random.u32(..THREADS),
                3 => record.kind = self.random.u32(1..48),
                4 => record.content.truncate(at.max(1)),
                5 => record.content.extend(self.pick(&TEXTS).repeat(self.random.usize(..400))),
                6 => overwrite(self.random.usize(..=length), &word[..1]),
                7..11 => overwrite(at / 4 * 4, &word[..4]),
                _ => overwrite(at / 8 * 8, &word),
            }
        }
        vec![record]
    }
}

/// One kind of call in the tail of a [`wire::Polls`].
pub fn poll(time: u64, id: u64, calls: u32) -> Vec<u8> {
    static QUERY: LazyLock<u32> =
        LazyLock::new(|| functions::hip().find(|it| it.name == "hipEventQuery").unwrap().number);
    [time, id, (*QUERY).into(), id, time + 1, 1 << 32 | u64::from(calls)]
        .map(u64::to_ne_bytes)
        .concat()
}

pub fn new<T: Default>() -> T {
    T::default()
}
