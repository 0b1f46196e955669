//! Processes that repeat one thing for ever, to make some table grow.

use rocspan_wire::collectives::{self, Asked};
use rocspan_wire::functions;
use rocspan_wire::graphs::Action;
use rocspan_wire::records::{self as wire, Body};
use rocspan_wire::stacks::Definition;

use super::program::new;
use super::*;
use crate::sink::Report;

/// Counts nothing and keeps nothing.
struct Discard;

impl Sink for Discard {
    fn write(&mut self, _: &[Record]) -> Result<(), SinkError> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Report::default())
    }
}

/// Writes the records of one round, each with a new number.
struct Flood {
    id: u64,
    written: Vec<Written>,
}

impl Flood {
    fn write<B: Body>(&mut self, body: B, tail: &[u8]) -> &mut Self {
        self.written.push(Written::new(1, body, tail));
        self
    }

    fn time(&self) -> Nanos {
        START + self.id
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

    fn captured(&mut self, action: Action, capture: u32) -> &mut Self {
        let (stream, event) = (self.id % 256, self.id);
        self.write(wire::Captured { action: action as u32, capture, stream, event, ..new() }, &[])
    }
}

type Round = fn(&mut Flood) -> &mut Flood;

/// Each with whether it meets one of the bounds that can be made tiny.
const FLOODS: [(&str, bool, Round); 28] = [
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
    ("parts of one copy", false, |it| {
        it.work(|work, _| wire::Dispatch { correlation: 1, part: 1, ..work })
    }),
    ("parts of copies", false, |it| it.work(|work, _| wire::Dispatch { part: 1, ..work })),
    ("nodes without replays", false, |it| {
        it.work(|work, replay| wire::Dispatch { replay, ..work })
    }),
    ("collectives", true, |it| {
        let asked = Asked { function: functions::rccl_index("ncclSend") as u64, ..Asked::NOTHING };
        it.write(
            wire::CollectivesDefined { id: it.id as u32 },
            &collectives::tail(0, &[asked; 100]),
        );
        it.work(|work, collectives| wire::Dispatch { collectives, ..work })
    }),
    ("stacks", true, |it| {
        let (id, text) = (it.id as u32, it.text(1000));
        let frame = Definition::Source { function: &text, file: &text[1..], line: 1 };
        let stack = Definition::Stack { frames: &[(!id).to_le_bytes(); 64], is_cut: false };
        it.write(wire::StackDefined { id: !id }, &frame.to_tail());
        it.write(wire::StackDefined { id }, &stack.to_tail());
        it.work(|work, stack| wire::Dispatch { stack, ..work })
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

/// A sweep has so many rounds, or else 1 MB.
fn flood(
    session: &mut Session<impl Sink>,
    flood: &mut Flood,
    round: Round,
    sweeps: usize,
    rounds: u32,
) {
    for _ in 0..sweeps {
        let mut bytes = 0;
        for _ in 0..rounds {
            let before = flood.written.len();
            flood.id += 1;
            bytes +=
                round(flood).written[before..].iter().map(|it| it.content.len()).sum::<usize>();
            if bytes > 1 << 20 {
                break;
            }
        }
        session.sweep(flood.time(), chunks(flood.written.drain(..)));
    }
    session.flush();
}

#[test]
fn what_finds_no_room_is_counted() {
    for (name, is_counted, round) in FLOODS {
        let settings = Settings { keeps_parts: true, ..guest() };
        let mut session = Session::new(&settings, tiny(Bounds::OF_GUEST, 4), Contract::default());
        flood(&mut session, &mut Flood { id: 0, written: Vec::new() }, round, 4, 25);
        let (sink, account) = session.finish();
        assert!(sink.have_all_ended() && account.gaps.len() + account.lost.len() < 80, "{name}");
        assert_eq!(account.records_lost() + account.evicted > 0, is_counted, "{name}");
    }
}

/// The most memory that this process has had since the last call, in MB.
fn peak() -> u64 {
    let status = procfs::process::Process::myself().unwrap().status().unwrap();
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    status.vmhwm.unwrap() >> 10
}

#[test]
#[ignore = "it takes minutes, and measures the memory of the whole process"]
fn no_flood_makes_a_guest_grow_for_ever() {
    let mut growing = Vec::new();
    for (name, _, round) in FLOODS {
        crate::live::system::return_free_memory();
        peak();
        let settings = Settings { keeps_parts: true, ..guest() };
        let mut session = Session::new(&settings, Bounds::OF_GUEST, Discard);
        let mut rounds = Flood { id: 0, written: Vec::new() };
        let [first, second] = [(); 2].map(|()| {
            flood(&mut session, &mut rounds, round, 280, 4096);
            peak()
        });
        eprintln!("{name}: {first} MB, then {second} MB, in {} rounds", rounds.id);
        growing.extend((second > first + first / 4 + 8).then_some(name));
    }
    assert_eq!(growing, [""; 0]);
}
