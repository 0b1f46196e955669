//! What the correlator adds to the records.

use std::num::NonZeroU64;

use super::{Correlation, Interval, Nanos, Operation, Placement, Text, Tid, Work};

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
    /// The innermost range that it belongs to. For work, that is the range of its launch.
    pub range: Option<RecordId>,
    /// For a call: the call that it was made inside.
    pub caller: Option<RecordId>,
    /// For a call: how many records follow with it as their [`Launch`], not counting late ones.
    /// An [`Unreported`] stands for those that never come.
    pub expected_work: u32,
    /// For work: the call that launched it.
    pub launch: Option<Box<Launch>>,
    /// What is wrong with its times.
    pub damage: Option<Damage>,
    /// For a kernel in recordings of several ranks: the collective that it is a part of.
    pub collective: Option<Box<Collective>>,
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

/// A finished range with the GPU work that it and the ranges inside it launched. The record's
/// [`Links::range`] is that range, and it comes after the summaries of those inside.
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
    /// The work, for each stream that it ran on.
    pub extents: Vec<Extent>,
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
