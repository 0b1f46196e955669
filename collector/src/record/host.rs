//! What threads do: calls, ranges and marks.

use rocspan_wire::roles::{Api, Role};

use super::{Correlation, Fields, Interval, Nanos, Text, Tid};

/// The table of functions that a call belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Domain {
    /// HIP's runtime API.
    #[default]
    Hip,
    /// The HIP functions that compiled code calls, such as `__hipPushCallConfiguration`.
    HipCompiler,
    /// HSA's core API.
    Hsa,
    /// AMD's extension of HSA.
    HsaAmd,
    /// HSA's image extension.
    HsaImage,
    /// HSA's finaliser extension.
    HsaFinalize,
    /// RCCL.
    Rccl,
    /// Another library, by its name in lower case: `rocdecode`.
    Other(Text),
}

impl Domain {
    /// The domain of the function with this name, if that tells.
    pub fn of(function: &str) -> Option<Self> {
        Some(match Api::of(function)? {
            Api::Hip => Self::Hip,
            Api::HipCompiler => Self::HipCompiler,
            Api::HsaCore => Self::Hsa,
            Api::HsaAmd => Self::HsaAmd,
            Api::HsaImage => Self::HsaImage,
            Api::Rccl => Self::Rccl,
        })
    }

    /// The library, as outputs name it: `hip`, `hsa`, `rccl`.
    pub fn library(&self) -> &str {
        match self {
            Self::Hip | Self::HipCompiler => "hip",
            Self::Hsa | Self::HsaAmd | Self::HsaImage | Self::HsaFinalize => "hsa",
            Self::Rccl => "rccl",
            Self::Other(name) => name,
        }
    }

    /// Whether it is one of HIP's tables.
    pub fn is_hip(&self) -> bool {
        matches!(self, Self::Hip | Self::HipCompiler)
    }

    /// Whether it is one of HSA's tables.
    pub fn is_hsa(&self) -> bool {
        matches!(self, Self::Hsa | Self::HsaAmd | Self::HsaImage | Self::HsaFinalize)
    }
}

/// A call of a runtime's function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// The calling thread.
    pub thread: Tid,
    /// From entry to return.
    pub time: Interval,
    /// The library.
    pub domain: Domain,
    /// The function.
    pub name: Text,
    /// The ID that its GPU work carries too.
    pub correlation: Correlation,
    /// How many [`Work`](super::Work) records carry that ID. The correlator remembers the call
    /// until it has seen so many, and reports those that never come.
    pub launched: u32,
    /// The arguments, as text.
    pub args: Fields,
    /// The status that it returned, where that was recorded. 0 is success.
    pub result: Option<i32>,
    /// It had not returned when the process or the tracing ended, which is the end of `time`.
    pub unfinished: bool,
}

impl Call {
    /// A call that returned, with no arguments, result or work.
    pub fn new(thread: Tid, time: Interval, domain: Domain, name: Text, id: Correlation) -> Self {
        Self { thread, time, domain, name, correlation: id, ..Self::default() }
    }

    /// What its function does.
    pub fn role(&self) -> Role {
        match self.domain {
            Domain::Other(_) => Role::Other,
            _ => Role::of(&self.name),
        }
    }
}

/// How a range was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RangeScope {
    /// By push and pop, so it nests on its thread; or the recording does not say.
    #[default]
    Thread,
    /// By start and stop, so it may overlap others and end on another thread.
    Process,
}

/// A stretch of time that the program named. What its thread launches meanwhile belongs to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Range {
    /// The thread that began it.
    pub thread: Tid,
    /// The program's text.
    pub name: Text,
    /// When it began.
    pub start: Nanos,
    /// When it ended. Where that is not yet known, a [`RangeEnd`] follows.
    pub end: Option<Nanos>,
    /// How it was made.
    pub scope: RangeScope,
    /// Its ID, which must be unique among the process's ranges that have no `end`.
    pub correlation: Correlation,
    /// How many [`Work`](super::Work) records carry that ID, as some do when calls are not traced.
    pub launched: u32,
    /// What the program said about it, such as an operator's shapes.
    pub args: Fields,
}

impl Range {
    /// An argument of a range that a piece of a rotated trace repeats: the piece where it began.
    pub const FIRST_PIECE: &str = "rocspan.first_piece";

    /// A whole range that nests on its thread.
    pub fn new(thread: Tid, time: Interval, name: Text, correlation: Correlation) -> Self {
        let (start, end, scope) = (time.start, Some(time.end), RangeScope::Thread);
        Self { thread, name, start, end, scope, correlation, launched: 0, args: Fields::default() }
    }
}

/// Ends a [`Range`] that came without an end. Its [`Links::range`](super::Links) is that range.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RangeEnd {
    /// The range's ID.
    pub correlation: Correlation,
    /// When it ended.
    pub time: Nanos,
    /// It was still open when the process or the tracing ended.
    pub unfinished: bool,
}

/// A moment that the program named.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mark {
    /// The thread.
    pub thread: Tid,
    /// The program's text.
    pub name: Text,
    /// When.
    pub time: Nanos,
    /// Its ID.
    pub correlation: Correlation,
}
