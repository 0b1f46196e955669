//! Times, and their tie to the wall clock.

/// Nanoseconds on the recording's own clock, which is `CLOCK_BOOTTIME` for ROCm.
pub type Nanos = u64;

/// A start and an end exactly as they were recorded, so the end may come first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Interval {
    /// When it began.
    pub start: Nanos,
    /// When it was over.
    pub end: Nanos,
}

impl Interval {
    /// From `start` to `end`.
    pub fn new(start: Nanos, end: Nanos) -> Self {
        Self { start, end }
    }

    /// A point in time.
    pub fn at(time: Nanos) -> Self {
        Self::new(time, time)
    }

    /// The length, or 0 if the end comes first.
    pub fn duration(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// The length, unless there is no start or the end comes first.
    pub fn usable_duration(self) -> Option<u64> {
        self.end.checked_sub(self.start).filter(|_| self.start != 0)
    }

    /// The interval as it can be drawn: one that ends before it starts becomes a point.
    pub fn forward(self) -> Self {
        Self::new(self.start, self.end.max(self.start))
    }

    /// The shortest interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }

    /// The length of what both hold.
    pub fn overlap(self, other: Self) -> u64 {
        self.end.min(other.end).saturating_sub(self.start.max(other.start))
    }

    /// Whether `other` lies inside, the ends included.
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// One moment, read on both the recording's clock and the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    /// The moment on the recording's clock.
    pub time: Nanos,
    /// The same moment in nanoseconds since 1970.
    pub unix_ns: u64,
    /// How far to trust it.
    pub origin: AnchorOrigin,
}

impl Anchor {
    /// `time` in nanoseconds since 1970.
    pub fn to_unix(self, time: Nanos) -> u64 {
        self.unix_ns.saturating_add_signed(time.wrapping_sub(self.time).cast_signed())
    }
}

/// Where an [`Anchor`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnchorOrigin {
    /// The user said when the recording started.
    Given,
    /// Both clocks were read together while the program ran.
    Recorded,
    /// A guess: the recording ended when its file was last changed.
    Estimated,
}

impl AnchorOrigin {
    /// The word for it in outputs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Given => "given",
            Self::Recorded => "recorded",
            Self::Estimated => "estimated",
        }
    }
}
