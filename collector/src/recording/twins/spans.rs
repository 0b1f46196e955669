//! What is noted of each process's records while they are read, to tell processes apart by.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use crate::record::{Event, Interval, Nanos, Operation, Pool, Tid};

/// What a format holds either all of, or none.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    HipCall,
    HsaCall,
    OtherCall,
    Marker,
    Kernel,
    Transfer,
    Allocation,
    Scratch,
    Sample,
    Other,
    /// Formats differ in whether they have it, and that makes none of them a larger recording.
    Incidental,
}

/// The kinds that count.
pub const KINDS: usize = Kind::Incidental as usize;
/// Beyond so many threads, a process is taken to have any.
const MAX_THREADS: usize = 256;

/// What every format says alike of a record: its start, end and correlation ID, and then its kind.
pub type Print = [u64; 4];

pub fn print(event: &Event) -> Print {
    let time = event.interval().unwrap_or_default();
    let (kind, end, id) = match event {
        Event::Call(call) if call.domain.is_hip() => (Kind::HipCall, time.end, call.correlation),
        Event::Call(call) if call.domain.is_hsa() => (Kind::HsaCall, time.end, call.correlation),
        Event::Call(call) => (Kind::OtherCall, time.end, call.correlation),
        // A range's end may come as a record of its own.
        Event::Range(range) => (Kind::Marker, 0, range.correlation),
        Event::Mark(mark) => (Kind::Marker, 0, mark.correlation),
        Event::Work(work) | Event::UntimedKernel(work) => match work.operation {
            Operation::Kernel(_) => (Kind::Kernel, time.end, work.correlation),
            Operation::Transfer(_) => (Kind::Transfer, time.end, work.correlation),
        },
        Event::Memory(memory) if memory.pool == Pool::Scratch => (Kind::Scratch, time.end, 0),
        Event::Memory(_) => (Kind::Allocation, time.end, 0),
        Event::Sample(sample) => (Kind::Sample, 0, sample.correlation),
        Event::RangeEnd(end) => (Kind::Incidental, end.time, end.correlation),
        Event::CodeObject(code) => return [0, 0, code.id, Kind::Incidental as u64],
        _ => (Kind::Other, 0, 0),
    };
    [time.start, end, id, kind as u64]
}

/// The records of one kind.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Tally {
    pub count: u64,
    /// Of their prints, in any order.
    checksum: u64,
}

#[derive(Clone, Default)]
pub struct Spans {
    pub by_kind: [Tally; KINDS],
    /// The time that each kind covers. A time of 0 was never read, and is left out.
    pub times: [Option<Interval>; KINDS + 1],
    pub has_counters: bool,
    /// Some kernels came with their counters alone, and may be missing from the tally.
    pub has_untallied: bool,
    threads: HashSet<Tid>,
    last_thread: Tid,
}

impl Spans {
    pub fn cover(&mut self, event: &Event) {
        let thread = match event {
            Event::Call(call) => call.thread,
            Event::Work(work) => {
                self.has_counters |=
                    matches!(&work.operation, Operation::Kernel(k) if !k.counters.is_empty());
                work.thread
            }
            _ => 0,
        };
        if thread != 0 && thread != self.last_thread && self.threads.len() < MAX_THREADS {
            self.threads.insert(thread);
            self.last_thread = thread;
        }
        let print = print(event);
        if let Some(tally) = self.by_kind.get_mut(print[3] as usize) {
            tally.count += 1;
            tally.checksum = tally.checksum.wrapping_add(FixedState::default().hash_one(print));
        }
        self.widen(print[3] as usize, event.interval().unwrap_or_default());
    }

    pub fn cover_counted(&mut self, kernel: Interval) {
        (self.has_counters, self.has_untallied) = (true, true);
        self.widen(Kind::Kernel as usize, kernel);
    }

    pub fn whole(&self) -> Option<Interval> {
        self.times.into_iter().flatten().reduce(Interval::hull)
    }

    /// The start of the first record, or `start` if that is known and earlier.
    pub fn start_or(&self, start: Nanos) -> Nanos {
        let starts = [self.whole().map(|span| span.start), (start != 0).then_some(start)];
        starts.into_iter().flatten().min().unwrap_or(0)
    }

    pub fn count(&self) -> u64 {
        self.by_kind.iter().map(|tally| tally.count).sum()
    }

    pub fn has_calls(&self) -> bool {
        [Kind::HipCall, Kind::HsaCall].iter().any(|kind| self.by_kind[*kind as usize].count > 0)
    }

    pub fn may_share_a_thread(&self, other: &Self) -> bool {
        let is_known = |spans: &Self| (1..MAX_THREADS).contains(&spans.threads.len());
        !is_known(self) || !is_known(other) || !self.threads.is_disjoint(&other.threads)
    }

    fn widen(&mut self, kind: usize, time: Interval) {
        if time.start != 0 {
            let span = &mut self.times[kind];
            *span = Some(span.map_or(time.forward(), |span| span.hull(time.forward())));
        }
    }
}
