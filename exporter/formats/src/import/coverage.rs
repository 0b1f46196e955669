//! What a process's records cover: their counts, checksums, times and threads. It is gathered while
//! they are read, and tells whether two inputs hold the same process.

use std::hash::{BuildHasher, Hash};

use foldhash::HashSet;
use foldhash::quality::FixedState;
use rocspan_collector::record::{CounterValue, Event, Interval, Nanos, Operation, Pool, Tid, Work};

/// A format holds either all of a run's records of such a kind, or none.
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
    /// An event of a thread trace, or a counter of a kernel without times.
    Untimed,
    Other,
    /// Not counted: only some formats have it, and it says nothing of how much of a run they hold.
    Incidental,
}

/// The kinds that count.
pub const KINDS: usize = Kind::Incidental as usize;
/// Beyond so many threads, a process is taken to have any.
const MAX_THREADS: usize = 256;

/// What every format says alike of a record: its start, its end, a number, and then its kind.
pub type Fingerprint = [u64; 4];

pub fn fingerprint(event: &Event) -> Fingerprint {
    let time = event.interval().unwrap_or_default();
    let (kind, end, id) = match event {
        Event::Call(call) if call.domain.is_hip() => (Kind::HipCall, time.end, call.correlation),
        Event::Call(call) if call.domain.is_hsa() => (Kind::HsaCall, time.end, call.correlation),
        Event::Call(call) => (Kind::OtherCall, time.end, call.correlation),
        // A range's end may come as a record of its own, and JSON makes up an ID where there is none.
        Event::Range(range) => (Kind::Marker, 0, range.thread.into()),
        Event::Mark(mark) => (Kind::Marker, 0, mark.thread.into()),
        Event::Work(work) | Event::UntimedKernel(work) => match work.operation {
            Operation::Kernel(_) => (Kind::Kernel, time.end, work.correlation),
            Operation::Transfer(_) => (Kind::Transfer, time.end, work.correlation),
        },
        Event::Memory(memory) if memory.pool == Pool::Scratch => (Kind::Scratch, time.end, 0),
        Event::Memory(_) => (Kind::Allocation, time.end, 0),
        Event::Sample(sample) => (Kind::Sample, 0, sample.correlation),
        Event::RangeEnd(end) => (Kind::Incidental, end.time, end.correlation),
        Event::HostCallback(callback) => (Kind::Incidental, time.end, callback.correlation),
        Event::Barrier(barrier) => (Kind::Incidental, time.end, barrier.correlation),
        Event::CodeObject(code) => return [0, 0, code.id, Kind::Incidental as u64],
        // They are all alike, so that sorting by fingerprints keeps their order.
        Event::ThreadTrace(_) => (Kind::Untimed, 0, 0),
        Event::Process(_)
        | Event::Thread(_)
        | Event::Agent(_)
        | Event::Clock(_)
        | Event::Counter(_)
        | Event::SideFile(_)
        | Event::Pause(_)
        | Event::Loss(_)
        | Event::Gap(_)
        | Event::Wait(_)
        | Event::Pending(_)
        | Event::ThreadEnd(_)
        | Event::RangeSummary(_)
        | Event::Unreported(_)
        | Event::ProcessEnd(_) => (Kind::Other, 0, 0),
    };
    // rocprof v1's JSON has no IDs. A record's times tell it from all others.
    let is_timed = matches!(event, Event::Call(_) | Event::Work(_)) && time.start != 0;
    [time.start, end, if is_timed { 0 } else { id }, kind as u64]
}

/// The records of one kind.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Tally {
    pub count: u64,
    /// Of their fingerprints, in any order.
    checksum: u64,
}

#[derive(Clone, Default)]
pub struct Coverage {
    pub by_kind: [Tally; KINDS],
    /// The time that each kind covers. A time of 0 was never read, and is left out.
    pub times: [Option<Interval>; KINDS + 1],
    pub has_counters: bool,
    /// Some kernels came with their counters alone, and may be missing from the tally.
    pub has_untallied: bool,
    threads: HashSet<Tid>,
    last_thread: Tid,
}

impl Coverage {
    pub fn cover(&mut self, event: &Event) {
        let thread = match event {
            Event::UntimedKernel(work) => return self.cover_counted(work),
            Event::ThreadTrace(it) => {
                return self.tally(Kind::Untimed as usize, (it.site, it.cycle, it.cycles));
            }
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
        let fingerprint = fingerprint(event);
        self.tally(fingerprint[3] as usize, fingerprint);
        self.widen(fingerprint[3] as usize, event.interval().unwrap_or_default());
    }

    pub fn cover_counted(&mut self, work: &Work) {
        self.has_counters = true;
        if work.time != Interval::default() {
            self.has_untallied = true;
            self.widen(Kind::Kernel as usize, work.time);
        } else if let Operation::Kernel(kernel) = &work.operation {
            for CounterValue { name, value } in &kernel.counters {
                let row = (work.thread, kernel.dispatch_id, name.as_str(), value.to_bits());
                self.tally(Kind::Untimed as usize, row);
            }
        }
    }

    /// Takes a time that records cover, which are not read yet.
    pub fn reach(&mut self, time: Interval) {
        let known = if time.start == 0 { Interval::at(time.end) } else { time };
        self.widen(Kind::Incidental as usize, known);
    }

    pub fn whole(&self) -> Option<Interval> {
        self.times.into_iter().flatten().reduce(Interval::hull)
    }

    /// A `start` that the recording states, which identifies the run; else that of the first record.
    pub fn start_or(&self, start: Nanos) -> Nanos {
        if start != 0 { start } else { self.whole().unwrap_or_default().start }
    }

    pub fn first_kernel(&self) -> Option<Nanos> {
        Some(self.times[Kind::Kernel as usize]?.start)
    }

    pub fn count(&self) -> u64 {
        self.by_kind.iter().map(|tally| tally.count).sum()
    }

    pub fn has_calls(&self) -> bool {
        [Kind::HipCall, Kind::HsaCall].iter().any(|kind| self.by_kind[*kind as usize].count > 0)
    }

    pub fn may_share_a_thread(&self, other: &Self) -> bool {
        let is_known = |coverage: &Self| (1..MAX_THREADS).contains(&coverage.threads.len());
        !is_known(self) || !is_known(other) || self.shares_a_thread(other)
    }

    pub fn shares_a_thread(&self, other: &Self) -> bool {
        !self.threads.is_disjoint(&other.threads)
    }

    fn tally(&mut self, kind: usize, fingerprint: impl Hash) {
        if let Some(tally) = self.by_kind.get_mut(kind) {
            tally.count += 1;
            tally.checksum =
                tally.checksum.wrapping_add(FixedState::default().hash_one(fingerprint));
        }
    }

    fn widen(&mut self, kind: usize, time: Interval) {
        if time.start != 0 {
            let span = &mut self.times[kind];
            *span = Some(span.map_or(time.forward(), |span| span.hull(time.forward())));
        }
    }
}

/// Whether times that count from a host's boot are close enough to count from the same one.
pub fn may_be_one_boot(one: Interval, other: Interval) -> bool {
    const HOUR: Nanos = 3600 * 1_000_000_000;
    one.start <= other.end.saturating_add(HOUR) && other.start <= one.end.saturating_add(HOUR)
}
