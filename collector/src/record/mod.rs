//! The record model: what sources make and sinks take.
//!
//! A source makes [`Record`]s whose [`Links`] are blank. The correlator fills those in, and adds
//! the events that only it can know.

mod bit_fields;
mod collectives;
mod context;
mod counts;
mod deep;
mod fields;
mod gpu;
mod host;
mod job;
mod links;
mod memory;
mod owners;
mod pause;
mod pending;
mod process;
mod stack;
mod step;
mod text;
mod time;
mod wait;

pub use bit_fields::BitFields;
pub use collectives::*;
pub use context::{Context, GraphNode};
pub use counts::{Gap, Loss, RecordCounts};
pub use deep::{Cycles, Instruction, SideContent, SideFile, ThreadTrace, WaveEvent, WaveSite};
pub use fields::{Fields, FieldsBuilder, RawFields};
pub use gpu::{
    Barrier, Counter, CounterValue, Direction, Kernel, Operation, Placement, Registers, Sample,
    Transfer, WavePlace, WaveState, Work,
};
pub use host::{
    Call, Domain, Folded, Gradient, HostCallback, Mark, Range, RangeEnd, RangeKind, RangeScope,
};
pub use job::JobIdentity;
pub use links::{
    Collective, Damage, Dependency, Extent, GpuTotals, Launch, Links, RangeSummary, RecordId,
    Unique, Unreported,
};
pub use memory::{CodeObject, Memory, MemoryAction, Pool, Usage};
pub(crate) use owners::Link;
pub use owners::{Owner, Owners};
pub use pause::{Pause, PauseCause};
pub use pending::{Pending, PendingOperation};
pub use process::{Agent, AgentId, AgentKind, Process, ProcessEnd, ProcessKey, Thread, Tid};
pub use rocspan_wire::roles::Role;
pub use stack::*;
pub use step::{Candidate, Split, Step, StepTime, Undecided};
pub use text::{Interner, Text};
pub use time::{Anchor, AnchorOrigin, Interval, Nanos};
pub use wait::{Wait, WaitKind};

/// The number that joins a call to the GPU work that it launched. It is unique within a process
/// at best, and 0 means that there is none.
pub type Correlation = u64;

/// One thing that happened in one process.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The process. Its [`Event::Process`] is the first record with this key.
    pub process: ProcessKey,
    /// What happened.
    pub event: Event,
    /// What the correlator found out about it.
    pub links: Links,
}

impl Record {
    /// A record that has not been through the correlator.
    pub fn new(process: ProcessKey, event: Event) -> Self {
        Self { process, event, links: Links::default() }
    }
}

/// The kinds of record.
///
/// rocspan's own sinks name every kind, so a new one does not compile until each has a place for it.
/// A sink of yours that ends in `_ => {}` keeps compiling.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Introduces a process.
    Process(Box<Process>),
    /// Names a thread. Threads need no introduction.
    Thread(Thread),
    /// In a live trace: a thread ended a while ago, so a sink may forget it. A range that it began
    /// with `roctxRangeStart`, or work that it launched, may still go on. No file keeps this.
    ThreadEnd(Tid),
    /// Describes a CPU or GPU, before any record that uses it. Agents need no introduction.
    Agent(Box<Agent>),
    /// Ties the process's clock to the wall clock, from here on.
    Clock(Anchor),
    /// A call of a runtime's function.
    Call(Call),
    /// A range, whole or just begun.
    Range(Range),
    /// The end of a range that came without one.
    RangeEnd(RangeEnd),
    /// A ROCTx mark.
    Mark(Mark),
    /// A function of the program that ran in a stream.
    HostCallback(HostCallback),
    /// A kernel, copy or fill.
    Work(Box<Work>),
    /// A queue's record of a HIP event, or its wait for one.
    Barrier(Box<Barrier>),
    /// An allocation or release of memory or scratch.
    Memory(Box<Memory>),
    /// The loading of GPU code.
    CodeObject(Box<CodeObject>),
    /// A reading of a counter over time. Counters of one dispatch are in its [`Kernel`].
    Counter(Box<Counter>),
    /// A sample of a wave's program counter.
    Sample(Box<Sample>),
    /// A kernel whose counters were recorded and whose times were not. Its `time` is zero.
    UntimedKernel(Box<Work>),
    /// An event of a decoded thread trace. These follow the process's records that have times.
    ThreadTrace(Box<ThreadTrace>),
    /// A file that belongs to the trace.
    SideFile(Box<SideFile>),
    /// Time that was not traced on purpose. It is no traced event, so it has no `interval`.
    Pause(Pause),
    /// Records that did not reach us.
    Loss(Loss),
    /// Records are missing, and their number is not known.
    Gap(Gap),
    /// In a live trace: something has been going on for long, and is not over.
    Wait(Box<Wait>),
    /// In a live trace: what a GPU has yet to finish.
    Pending(Box<Pending>),
    /// From the correlator: a range is over, and so is all that it launched. Each range gets one.
    RangeSummary(Box<RangeSummary>),
    /// From the correlator: work that was launched and never heard of again.
    Unreported(Box<Unreported>),
    /// The last record of a process. The correlator adds it where the source does not.
    ProcessEnd(Box<ProcessEnd>),
}

#[deny(clippy::wildcard_enum_match_arm)]
impl Event {
    /// When it happened, for the kinds that a source puts on the timeline. A point in time, and a
    /// range that is still open, has no length.
    pub fn interval(&self) -> Option<Interval> {
        Some(match self {
            Self::Call(call) => call.time,
            Self::Range(range) if range.kind == RangeKind::Replay => return None,
            Self::Range(range) => Interval::new(range.start, range.end.unwrap_or(range.start)),
            Self::Mark(mark) => Interval::at(mark.time),
            Self::HostCallback(callback) => callback.time,
            Self::Work(work) => work.time,
            Self::Barrier(barrier) => barrier.time,
            Self::Memory(memory) => memory.time,
            Self::CodeObject(code) => Interval::at(code.time),
            Self::Counter(counter) => Interval::at(counter.time),
            Self::Sample(sample) => Interval::at(sample.time),
            Self::Process(_)
            | Self::Thread(_)
            | Self::ThreadEnd(_)
            | Self::Agent(_)
            | Self::Clock(_)
            | Self::RangeEnd(_)
            | Self::UntimedKernel(_)
            | Self::ThreadTrace(_)
            | Self::SideFile(_)
            | Self::Pause(_)
            | Self::Loss(_)
            | Self::Gap(_)
            | Self::Wait(_)
            | Self::Pending(_)
            | Self::RangeSummary(_)
            | Self::Unreported(_)
            | Self::ProcessEnd(_) => return None,
        })
    }

    /// Puts a source's record on another clock. Anchors are left as they are.
    pub fn move_times(&mut self, moved: impl Fn(Nanos) -> Nanos) {
        let both = |time: &mut Interval| *time = Interval::new(moved(time.start), moved(time.end));
        match self {
            Self::Process(process) => process.start = moved(process.start),
            Self::Call(call) => both(&mut call.time),
            Self::Range(range) => {
                (range.start, range.end) = (moved(range.start), range.end.map(moved))
            }
            Self::RangeEnd(end) => end.time = moved(end.time),
            Self::Mark(mark) => mark.time = moved(mark.time),
            Self::HostCallback(callback) => both(&mut callback.time),
            Self::Work(work) => both(&mut work.time),
            Self::Barrier(barrier) => both(&mut barrier.time),
            Self::Memory(memory) => both(&mut memory.time),
            Self::CodeObject(code) => code.time = moved(code.time),
            Self::Counter(counter) => counter.time = moved(counter.time),
            Self::Sample(sample) => sample.time = moved(sample.time),
            Self::Pause(pause) => both(&mut pause.time),
            Self::Loss(loss) => loss.time = moved(loss.time),
            Self::Gap(gap) => gap.time = moved(gap.time),
            Self::Wait(wait) => both(&mut wait.time),
            Self::Pending(pending) => {
                pending.time = moved(pending.time);
                pending.oldest.iter_mut().for_each(|it| it.launched = it.launched.map(&moved));
            }
            Self::ProcessEnd(end) => end.time = moved(end.time),
            Self::Thread(_)
            | Self::ThreadEnd(_)
            | Self::Agent(_)
            | Self::Clock(_)
            | Self::UntimedKernel(_)
            | Self::ThreadTrace(_)
            | Self::SideFile(_)
            | Self::RangeSummary(_)
            | Self::Unreported(_) => {}
        }
    }

    /// For work, and for work that never came: its correlation ID, and how many operations it is.
    pub fn operations(&self) -> Option<(Correlation, u32)> {
        if let Self::Work(work) = self {
            Some((work.correlation, 1))
        } else if let Self::Unreported(missing) = self {
            Some((missing.correlation, missing.count))
        } else {
            None
        }
    }

    /// Whether it is the range of a graph's replay.
    pub fn is_replay(&self) -> bool {
        matches!(self, Self::Range(range) if range.kind == RangeKind::Replay)
    }

    /// How many records it is in an account: one, but for polls that were [`Folded`].
    #[inline]
    pub fn count(&self) -> u64 {
        if let Self::Call(call) = self { call.count() } else { 1 }
    }

    /// Whether it is a source's record that has no place on the process's clock.
    pub fn is_untimed(&self) -> bool {
        matches!(self, Self::UntimedKernel(_) | Self::ThreadTrace(_) | Self::SideFile(_))
    }
}
