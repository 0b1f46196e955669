//! Puts a recording's events into the order that the correlator asks for.
//!
//! Two sorts do it. The first, by correlation ID, brings each piece of work to the call that owns
//! it. The second, by time, has each call followed by its work. So the correlator never waits for
//! long, however late a kernel ran, and no link is lost.

mod assembler;
mod nearly_sorted;
mod owners;
pub mod pack;
mod packed_events;
mod runs;
pub mod sorter;

use std::io;

use assembler::Assembler;
pub use nearly_sorted::NearlySorted;
use owners::{ById, Owner};
use pack::{Pack, Packer, Unpacker, pack_enum};
use rocspan_collector::record::{
    Correlation, Event, Gradient, Interval, Nanos, ProcessKey, Tid, Work,
};
use sorter::{Sorted, Sorter};

/// Of two events with the same times, the one that comes first here is taken to be around the other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Nesting {
    Range,
    LibraryCall,
    HipCall,
    HsaCall,
    Other,
}

pack_enum!(Nesting: 0 Range, 1 LibraryCall, 2 HipCall, 3 HsaCall, 4 Other);

/// A place in the order of time.
#[derive(Clone, Copy)]
struct Position {
    process: ProcessKey,
    time: Interval,
    nesting: Nesting,
    thread: Tid,
    correlation: Correlation,
}

impl Position {
    fn of(process: ProcessKey, event: &Event) -> Self {
        let mut time = event.interval().unwrap_or_default();
        let (nesting, thread, correlation) = match event {
            Event::Range(range) => {
                time.end = range.end.unwrap_or(Nanos::MAX);
                (Nesting::Range, range.thread, range.correlation)
            }
            Event::RangeEnd(end) => {
                time = Interval::at(end.time);
                (Nesting::Other, 0, end.correlation)
            }
            Event::Call(call) => {
                let nesting = match &call.domain {
                    hip if hip.is_hip() => Nesting::HipCall,
                    hsa if hsa.is_hsa() => Nesting::HsaCall,
                    _ => Nesting::LibraryCall,
                };
                (nesting, call.thread, call.correlation)
            }
            Event::Mark(mark) => (Nesting::Other, mark.thread, mark.correlation),
            Event::Memory(memory) => (Nesting::Other, memory.thread, memory.correlation),
            Event::Work(work) => (Nesting::Other, work.thread, work.correlation),
            // The sort is stable, so these come last, in the order in which they were read.
            Event::ThreadTrace(_) => {
                time = Interval::at(Nanos::MAX);
                (Nesting::Other, 0, 0)
            }
            _ => (Nesting::Other, 0, 0),
        };
        Self { process, time, nesting, thread, correlation }
    }

    /// At one position, the count of launched work comes first, then the event, then that work.
    fn key(self, step: u64) -> Key {
        let Self { process, time, nesting, thread, correlation } = self;
        let nesting_and_thread = (nesting as u64) << 32 | u64::from(thread);
        [process.0.into(), time.start, !time.end, nesting_and_thread, correlation, step]
    }
}

type Key = [u64; 6];

const COUNT_STEP: u64 = 0;
const EVENT_STEP: u64 = 1;
/// Plus the work's start.
const WORK_STEP: u64 = 2;

enum Timed {
    /// How much work the next event owns.
    Launched(u32),
    Event(Event),
    /// Belongs to the first operator that begins at its time on this thread.
    Gradient((Tid, Gradient)),
}

pack_enum!(Timed: 0 Launched(count), 1 Event(event), 2 Gradient(gradient));

/// Whether an event has a place in the order. The others come before all of their process's.
#[inline]
pub fn is_ordered(event: &Event) -> bool {
    event.interval().is_some()
        || matches!(event, Event::RangeEnd(_) | Event::UntimedKernel(_) | Event::ThreadTrace(_))
}

pub struct Order {
    by_id: ById,
    by_time: Sorter<6, Timed>,
    len: u64,
}

impl Default for Order {
    fn default() -> Self {
        Self { by_id: ById::default(), by_time: Sorter::grouped(), len: 0 }
    }
}

impl Order {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn push(&mut self, process: ProcessKey, event: Event) -> io::Result<()> {
        self.len += 1;
        if let Event::Work(work) = event {
            return self.by_id.push_work(process, work, false);
        }
        let position = Position::of(process, &event);
        if let Some(owner) = Owner::of(position, &event) {
            self.by_id.push_owner(owner)?;
        }
        self.by_time.push(position.key(EVENT_STEP), &Timed::Event(event))
    }

    pub fn push_gradient(
        &mut self,
        process: ProcessKey,
        (thread, start): (Tid, Nanos),
        gradient: Gradient,
    ) -> io::Result<()> {
        self.by_time
            .push([process.0.into(), start, 0, 0, 0, 0], &Timed::Gradient((thread, gradient)))
    }

    pub fn push_counted(&mut self, process: ProcessKey, kernel: Box<Work>) -> io::Result<()> {
        self.len += 1;
        self.by_id.push_work(process, kernel, true)
    }

    pub fn finish(self) -> io::Result<Ordered> {
        self.finish_renumbered(|process| process)
    }

    /// Gives each process another key, and so another turn.
    pub fn finish_renumbered(mut self, new: impl Fn(u64) -> u64) -> io::Result<Ordered> {
        let repeats = self.by_id.join(&mut self.by_time)?;
        let sorted = self.by_time.finish_renumbered(new)?;
        Ok(Ordered { sorted, assembler: Assembler::default(), repeated_work: repeats })
    }
}

pub struct Ordered {
    sorted: Sorted<6, Timed>,
    assembler: Assembler,
    repeated_work: u64,
}

impl Ordered {
    /// The process's next event. Processes are to be asked for in the order of their keys.
    #[inline]
    pub fn next_of(&mut self, process: ProcessKey) -> io::Result<Option<Event>> {
        while self.sorted.peek().is_some_and(|key| key[0] == u64::from(process.0))
            && let Some((key, timed)) = self.sorted.next()?
        {
            if let Some(event) = self.assembler.take(&key, timed, self.sorted.peek()) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// How many events were dropped because they stood twice.
    pub fn repeats(&self) -> u64 {
        self.repeated_work + self.assembler.repeats
    }
}
