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
    /// The calls that it stands for, if it is more than one. `time` then covers them all, with what
    /// lies between them, and the ID is the first one's.
    pub folded: Folded,
}

/// Repeated polls with the same function, arguments and result, which are kept as one [`Call`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Folded {
    /// How many they are, or 0 for a single call.
    pub calls: u32,
    /// The sum of their durations.
    pub ns: u32,
}

impl Call {
    /// How many calls it stands for.
    #[inline]
    pub fn count(&self) -> u64 {
        self.folded.calls.max(1).into()
    }

    /// The sum of the durations of those, unless its times cannot be true.
    #[inline]
    pub fn total_ns(&self) -> Option<u64> {
        let whole = self.time.usable_duration()?;
        Some(if self.folded.calls == 0 { whole } else { self.folded.ns.into() })
    }

    /// A call that returned, with no arguments, result or work.
    pub fn new(thread: Tid, time: Interval, domain: Domain, name: Text, id: Correlation) -> Self {
        Self { thread, time, domain, name, correlation: id, ..Self::default() }
    }

    /// What its function does.
    pub fn role(&self) -> Role {
        match self.domain {
            Domain::Other(_) => Role::Other,
            _ => self.name.role(),
        }
    }

    /// Whether it returned an error, if its status was recorded. Some statuses other than success
    /// are ordinary answers.
    pub fn has_failed(&self) -> Option<bool> {
        const HIP_ERROR_NOT_READY: i32 = 600;
        const HSA_STATUS_INFO_BREAK: i32 = 1;
        const NCCL_IN_PROGRESS: i32 = 7;
        Some(match self.result? {
            0 => false,
            HIP_ERROR_NOT_READY => !self.domain.is_hip(),
            HSA_STATUS_INFO_BREAK => !self.domain.is_hsa(),
            NCCL_IN_PROGRESS => self.domain != Domain::Rccl,
            _ => true,
        })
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

/// What a range stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RangeKind {
    /// The program's own: ROCTx, `record_function`, or a profiler step.
    #[default]
    Annotation,
    /// One of PyTorch's operators.
    Operator,
    /// A call of a Python function.
    Frame,
    /// A graph's replay. The correlator makes one around each launch of a graph, so it is no traced
    /// record, and has no [`interval`](super::Event::interval).
    Replay,
}

impl RangeKind {
    /// Each kind that a program makes.
    pub const ALL: [Self; 3] = [Self::Annotation, Self::Operator, Self::Frame];

    /// The word for it in outputs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Annotation => "annotation",
            Self::Operator => "operator",
            Self::Frame => "frame",
            Self::Replay => "replay",
        }
    }

    /// What PyTorch means by a range of this name, for the files that did not keep the kind.
    pub fn in_pytorch(name: &str) -> Self {
        let word = name.trim_end_matches(|it: char| it.is_ascii_digit());
        if name.contains("): ") || name.starts_with("<built-in ") || name.starts_with("nn.Module: ")
        {
            Self::Frame
        } else if name.contains("::") || word.ends_with("Backward") || name == "record_param_comms"
        {
            Self::Operator
        } else {
            Self::Annotation
        }
    }
}

/// Ties an operator of a forward pass to the one that computes its gradient. Both have one number,
/// which is unique within their process. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gradient {
    /// The number of the pair in which it is the forward operator.
    pub forward: u32,
    /// The number of the pair in which it is the backward operator.
    pub backward: u32,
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
    /// What it stands for.
    pub kind: RangeKind,
    /// For an operator: its partner in the other pass.
    pub gradient: Gradient,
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

    /// A whole annotation that nests on its thread.
    pub fn new(thread: Tid, time: Interval, name: Text, correlation: Correlation) -> Self {
        let (start, end, scope) = (time.start, Some(time.end), RangeScope::Thread);
        let (kind, gradient, launched, args) = Default::default();
        Self { thread, name, start, end, scope, kind, gradient, correlation, launched, args }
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

/// The run of a function that the program put into a stream, which stood still meanwhile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostCallback {
    /// From its entry to its return.
    pub time: Interval,
    /// The runtime's thread that ran it.
    pub thread: Tid,
    /// HIP's stream, where 0 is the default stream.
    pub stream: Option<u64>,
    /// The ID of the call that put it there.
    pub correlation: Correlation,
}

impl HostCallback {
    /// What it is called in outputs.
    pub const NAME: &str = "Host callback";
}
