//! What the correlator adds to the records.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::{
    Correlation, Interval, Nanos, Operation, Owner, Owners, Placement, RangeKind, StepTime, Text,
    Tid, Work,
};

/// Numbers a process's records in the order in which they reached the correlator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(pub NonZeroU64);

impl Default for RecordId {
    fn default() -> Self {
        Self(NonZeroU64::MIN)
    }
}

/// Which other records of its process a record refers to. Those reach a sink first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Links {
    /// This record.
    pub id: RecordId,
    /// The innermost annotation, operator or replay that it belongs to, or for a frame the innermost
    /// range of any kind. For work, that is the range of its launch. It may be of another thread.
    pub range: Option<RecordId>,
    /// Every range that it belongs to, also those that a filter has left out. For a range, that is
    /// itself and those around it.
    pub owners: Owners,
    /// For a call: the call that it was made inside.
    pub caller: Option<RecordId>,
    /// For a call: how many records follow with it as their [`Launch`], not counting late ones.
    /// An [`Unreported`] stands for those that never come.
    pub expected_work: u32,
    /// For work: the call that launched it.
    pub launch: Option<Box<Launch>>,
    /// For work: what its stream was told to wait for before it.
    pub dependency: Option<Box<Dependency>>,
    /// What is wrong with its times.
    pub damage: Option<Damage>,
    /// In recordings of several ranks: the collective that a kernel is a part of, or RCCL's call
    /// where kernels were not traced.
    pub collective: Option<Box<Collective>>,
}

impl Links {
    /// From the start of the launch to that of its work, if both were read and can be true.
    pub fn launch_delay(&self, work: &Work) -> Option<u64> {
        let launch =
            self.launch.as_ref().filter(|it| self.damage.is_none() && it.time.start != 0)?;
        work.time.start.checked_sub(launch.time.start)
    }
}

/// One collective, over all the ranks that took part.
#[derive(Clone, Debug, PartialEq)]
pub struct Collective {
    /// The same for each rank's part of it, and for no other collective.
    pub number: u32,
    /// How many ranks' parts were found.
    pub members: u32,
    /// Whose kernel started last: `rank 3`.
    pub last: Text,
    /// Whether that is this one.
    pub came_last: bool,
    /// From the first of the kernels' starts to the last.
    pub arrivals: Interval,
    /// How long the first waited for the last. It is 0 where the clocks' error may explain that.
    pub late_ns: u64,
}

/// What a stream was told to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency {
    /// An event. Where that is known: the stream and the end of the work that it was recorded after.
    Event(Option<(Placement, Nanos)>),
    /// A host callback.
    HostCallback,
}

/// The call that launched a piece of work. Where an HSA call inside a HIP call has the work's ID,
/// this is the HIP call.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// The call.
    pub call: RecordId,
    /// Its function.
    pub name: Text,
    /// Its thread.
    pub thread: Tid,
    /// From its entry to its return.
    pub time: Interval,
    /// Which of the call's [`Links::expected_work`] this is, from 0. `None` if it is late: the call had
    /// gone to the sinks before this work was known to be its.
    pub flow: Option<u32>,
}

impl Launch {
    /// How many of the `count` operations that have this launch are among the call's
    /// [`Links::expected_work`]: all of them, or none if they are late.
    pub fn expected(&self, count: u32) -> u32 {
        if self.flow.is_some() { count } else { 0 }
    }
}

/// Times that cannot be true. They are passed on as they were recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The start is 0, as it is when a clock was never read.
    NoStart,
    /// The end is before the start.
    EndsBeforeStart,
    /// Work starts before the call that launched it.
    StartsBeforeLaunch,
}

impl Damage {
    /// The words for it in outputs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoStart => "has no start time",
            Self::EndsBeforeStart => "ends before it starts",
            Self::StartsBeforeLaunch => "starts before its launch",
        }
    }
}

/// A finished range with the GPU work that belongs to it. The record's [`Links::range`] is that
/// range, unless it [is replayed](Owner::is_replayed). It comes after the summaries of those inside.
#[derive(Clone, Debug, PartialEq)]
pub struct RangeSummary {
    /// The range's text.
    pub name: Text,
    /// The range's time on the host.
    pub time: Interval,
    /// How many ranges are around it.
    pub depth: u32,
    /// The work, summed.
    pub totals: GpuTotals,
    /// The part of it that other threads launched.
    pub from_other_threads: GpuTotals,
    /// Whether the totals mean anything. They do not while no kernel of the process has been tied
    /// to a launch or a range, as when kernels or calls are not traced.
    pub is_known: bool,
    /// The work, for each stream that it ran on.
    pub extents: Vec<Extent>,
    /// The range.
    pub owner: Arc<Owner>,
    /// What it adds to a row for its name.
    pub of_name: Unique,
    /// What it adds to a row for its family.
    pub of_family: Unique,
    /// Its time as a step, if it may be one.
    pub step: Option<StepTime>,
}

impl RangeSummary {
    /// What it stands for.
    pub fn kind(&self) -> RangeKind {
        self.owner.kind
    }
}

/// The part of a range that no other range of the same name counts, so that sums by name have
/// everything once, however the ranges nest or overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unique {
    /// Of the time on its thread.
    pub host_ns: u64,
    /// Of its work.
    pub work: GpuTotals,
}

/// Counts and sums over GPU work. Overlapping work counts in full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuTotals {
    /// The number of kernels.
    pub kernels: u64,
    /// The sum of their durations.
    pub kernel_ns: u64,
    /// The number of copies and fills.
    pub copies: u64,
    /// The sum of their durations.
    pub copy_ns: u64,
    /// The sum of their sizes, where those are known.
    pub copy_bytes: u64,
}

impl GpuTotals {
    /// The sum of all durations.
    pub fn ns(self) -> u64 {
        self.kernel_ns.saturating_add(self.copy_ns)
    }

    /// Of one operation. One that has no start adds no time.
    pub fn of(work: &Work) -> Self {
        let ns = work.time.usable_duration().unwrap_or(0);
        match &work.operation {
            Operation::Kernel(_) => Self { kernels: 1, kernel_ns: ns, ..Self::default() },
            Operation::Transfer(transfer) => {
                let copy_bytes = transfer.bytes.unwrap_or(0);
                Self { copies: 1, copy_ns: ns, copy_bytes, ..Self::default() }
            }
        }
    }
}

impl std::ops::AddAssign for GpuTotals {
    fn add_assign(&mut self, other: Self) {
        self.kernels += other.kernels;
        self.kernel_ns = self.kernel_ns.saturating_add(other.kernel_ns);
        self.copies += other.copies;
        self.copy_ns = self.copy_ns.saturating_add(other.copy_ns);
        self.copy_bytes = self.copy_bytes.saturating_add(other.copy_bytes);
    }
}

/// The stretch of one stream that a range's work covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The stream, as a [`Placement::line`].
    pub line: Placement,
    /// From the first start to the last end.
    pub time: Interval,
    /// The number of operations.
    pub operations: u64,
}

/// Work that a call launched and that was never reported. The record's [`Links::launch`] is that
/// call, with the first of the flows that are left.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreported {
    /// The ID that the work would have carried.
    pub correlation: Correlation,
    /// How many operations are missing.
    pub count: u32,
    /// When the correlator gave up on them.
    pub until: Nanos,
}
