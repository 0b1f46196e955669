//! Processes that repeat one thing for ever, to make some table grow.
//!
//! The exporter's test of the real sinks includes this file too.

use rocspan_wire::collectives::{self, Asked};
use rocspan_wire::functions;
use rocspan_wire::graphs::Action;
use rocspan_wire::records::{self as wire, Body};
use rocspan_wire::stacks::Definition;

use super::program::{Written, new, poll};

/// Writes the records of one round, each with a new number.
pub struct Flood {
    start: u64,
    id: u64,
    written: Vec<Written>,
}

impl Flood {
    pub fn new(start: u64) -> Self {
        Self { start, id: 0, written: Vec::new() }
    }

    pub fn next(&mut self, round: Round) -> Vec<Written> {
        self.id += 1;
        std::mem::take(&mut round(self).written)
    }

    fn write<B: Body>(&mut self, body: B, tail: &[u8]) -> &mut Self {
        self.written.push(Written::new(1, body, tail));
        self
    }

    pub fn time(&self) -> u64 {
        self.start + self.id
    }

    /// No number is left in it when ranges are grouped.
    fn text(&self, bytes: usize) -> Vec<u8> {
        self.id
            .to_string()
            .bytes()
            .map(|digit| digit + 50)
            .chain([b' '])
            .cycle()
            .take(bytes)
            .collect()
    }

    fn push(&mut self, bytes: usize) -> &mut Self {
        self.write(wire::Push { time: self.time(), correlation: self.id }, &self.text(bytes))
    }

    fn pop(&mut self) -> &mut Self {
        self.write(wire::Pop { time: self.time() }, &[])
    }

    fn enter(&mut self) -> &mut Self {
        self.write(wire::Enter { time: self.time(), correlation: self.id, ..new() }, &[])
    }

    fn launch(&mut self, launched: u32) -> &mut Self {
        let time = self.time();
        self.enter().write(wire::Exit { time, launched, ..new() }, &[])
    }

    fn dispatch(&self) -> wire::Dispatch {
        wire::Dispatch { start: self.time(), end: self.time(), correlation: self.id, ..new() }
    }

    fn work(&mut self, change: impl Fn(wire::Dispatch, u32) -> wire::Dispatch) -> &mut Self {
        self.write(change(self.dispatch(), self.id as u32), &[])
    }

    fn collectives(&mut self, count: usize) -> &mut Self {
        let asked = Asked { function: functions::rccl_index("ncclSend") as u64, ..Asked::NOTHING };
        let tail = collectives::tail(0, &vec![asked; count]);
        self.write(wire::CollectivesDefined { id: self.id as u32 }, &tail)
    }

    fn unfinished(&self) -> wire::Unfinished {
        let (time, id) = (self.time(), self.id as u32);
        wire::Unfinished {
            time,
            agent: id,
            operations: 1,
            dispatch: self.id,
            collectives: id,
            ..new()
        }
    }

    fn captured(&mut self, action: Action, capture: u32) -> &mut Self {
        let (stream, event) = (self.id % 256, self.id);
        self.write(wire::Captured { action: action as u32, capture, stream, event, ..new() }, &[])
    }
}

pub type Round = fn(&mut Flood) -> &mut Flood;

/// Each with whether a short one loses anything under tiny bounds.
pub const FLOODS: &[(&str, bool, Round)] = &[
    ("open ranges", true, |it| it.push(8)),
    ("open ranges with long texts", true, |it| it.push(16_000)),
    ("ranges of one ID", true, |it| it.write(wire::Push { time: it.time(), correlation: 1 }, b"r")),
    ("started ranges", true, |it| {
        it.write(wire::Start { time: it.time(), correlation: it.id, id: it.id }, b"r")
    }),
    ("overlapping ranges", true, |it| {
        let time = it.time();
        it.write(wire::Start { time, correlation: it.id, id: it.id }, &it.text(8)).launch(1);
        it.write(wire::Stop { time, id: it.id.wrapping_sub(100) }, &[])
    }),
    ("open calls", true, |it| it.enter()),
    ("calls on many threads", true, |it| {
        it.enter().written.last_mut().unwrap().thread = it.id as u32 % 1024;
        it
    }),
    ("launches in ranges", true, |it| it.push(1000).launch(1).pop()),
    ("launches in long ranges", true, |it| it.push(16_000).launch(1).pop()),
    ("huge launches", true, |it| it.launch(1 << 19)),
    ("work without calls", true, |it| it.work(|work, _| work)),
    ("work in the future", true, |it| it.work(|work, _| wire::Dispatch { end: u64::MAX, ..work })),
    ("streams and GPUs in nested ranges", true, |it| {
        it.push(8).launch(1).work(|work, id| wire::Dispatch {
            stream: id.into(),
            agent: id % 300,
            ..work
        })
    }),
    ("steps on many GPUs", true, |it| {
        it.write(wire::Push { time: it.time(), correlation: it.id }, b"step").launch(2).pop();
        it.work(|work, id| wire::Dispatch { agent: id % 256, ..work })
    }),
    ("parts of one copy", true, |it| {
        it.work(|work, _| wire::Dispatch { correlation: 1, part: 1, ..work })
    }),
    ("parts of copies", true, |it| it.work(|work, _| wire::Dispatch { part: 1, ..work })),
    ("nodes without replays", true, |it| it.work(|work, replay| wire::Dispatch { replay, ..work })),
    ("collectives", true, |it| {
        it.collectives(100)
            .launch(1)
            .work(|work, collectives| wire::Dispatch { collectives, ..work })
    }),
    ("pending collectives", true, |it| {
        let unfinished = it.unfinished();
        it.collectives(100).write(unfinished, &[])
    }),
    ("pending graphs", true, |it| {
        let (id, node) = (it.id as u32, wire::Replay::WHOLE);
        let kernel =
            wire::Captured { action: Action::Kernel as u32, capture: id, collectives: id, ..new() };
        it.captured(Action::Begin, id).collectives(8).write(kernel, &[]).captured(Action::End, id);
        it.write(wire::Replay { id, graph: id, capture: id, timed: 1, ..new() }, &[]);
        it.write(wire::Unfinished { replay: id / 2, node, ..it.unfinished() }, &[])
    }),
    ("kernels in flight", false, |it| {
        let dispatch = wire::Dispatch { dispatch: it.id, ..it.dispatch() };
        it.write(wire::Launched {}, dispatch.as_bytes())
    }),
    ("polls", false, |it| it.write(wire::Polls {}, &poll(it.time(), it.id, u32::MAX))),
    ("polls that never return", true, |it| it.write(wire::Polls {}, &poll(it.time(), it.id, 0))),
    ("names of ranges", false, |it| it.push(200).launch(1).pop().work(|work, _| work)),
    ("names of running kernels", true, |it| {
        it.write(wire::KernelName { kernel: it.id as u32, ..new() }, &it.text(200));
        it.launch(1).work(|work, kernel| wire::Dispatch { kernel, ..work })
    }),
    ("stacks", true, |it| {
        let (id, text) = (it.id as u32, it.text(1000));
        let frame = Definition::Source { function: &text, file: &text[1..], line: 1 };
        let stack = Definition::Stack { frames: &[(!id).to_le_bytes(); 64], is_cut: false };
        it.write(wire::StackDefined { id: !id }, &frame.to_tail());
        it.write(wire::StackDefined { id }, &stack.to_tail());
        it.launch(1).work(|work, stack| wire::Dispatch { stack, ..work })
    }),
    ("kernels", true, |it| {
        it.write(wire::KernelName { kernel: it.id as u32, ..new() }, &it.text(900))
    }),
    ("functions", false, |it| {
        it.write(wire::FunctionDefined { number: !(it.id as u32) }, &b"f a:u32@0 ".repeat(200))
    }),
    ("streams", false, |it| it.write(wire::StreamCreated { time: it.time(), handle: it.id }, &[])),
    ("blocks of memory", false, |it| {
        let (start, address) = (it.time(), it.id);
        it.write(wire::Allocation { start, end: start, address, bytes: 1, ..new() }, &[])
    }),
    ("notes and causes", true, |it| {
        let text = it.text(5000);
        it.write(wire::Note {}, &text).write(wire::Refusal {}, &text);
        it.write(wire::Gap {}, &text).write(wire::Lost { count: u64::MAX }, &text)
    }),
    ("agents", true, |it| it.write(wire::Agents {}, format!("a\0\0node\0{}\0", it.id).as_bytes())),
    ("captures", true, |it| it.captured(Action::Begin, it.id as u32)),
    ("events in a capture", true, |it| {
        let capture = (it.id >> 16) as u32 + 1;
        if it.id % (1 << 16) == 1 {
            it.captured(Action::Begin, capture);
        }
        it.captured(Action::Kernel, capture).captured(Action::RecordEvent, capture)
    }),
    ("graphs", true, |it| {
        let id = it.id as u32;
        it.write(wire::Nodes { first: 0 }, &[1; 800]);
        it.write(wire::Replay { id, graph: id, timed: 2, ..new() }, &[])
    }),
];
