//! What a process that may hang is waiting for.

use super::{Correlation, Interval, Nanos, Text, Tid};

/// A call, range or launch that is not over. Its own record comes only when it is, so these are
/// the evidence that a hung job leaves if it is killed together with rocspan.
///
/// One is sent after two seconds, and again each time that the wait has doubled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wait {
    /// What is not over.
    pub kind: WaitKind,
    /// The thread that began it.
    pub thread: Tid,
    /// The function, or the range's text.
    pub name: Text,
    /// From its start to now.
    pub time: Interval,
    /// Its ID.
    pub correlation: Correlation,
    /// For a launch: how many of its operations have not finished.
    pub operations: u32,
}

/// What a [`Wait`] is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitKind {
    /// A call that has not returned.
    #[default]
    Call,
    /// A range that has not ended.
    Range,
    /// The work of a launch.
    Work,
}

impl WaitKind {
    /// Each of them.
    pub const ALL: [Self; 3] = [Self::Call, Self::Range, Self::Work];

    /// The word for it in outputs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Range => "range",
            Self::Work => "work",
        }
    }

    /// What outputs call a wait for the function or range with this name.
    pub fn title(self, name: &str) -> String {
        match self {
            Self::Call => format!("Blocked in {name}"),
            Self::Range => format!("Still in {name}"),
            Self::Work => format!("Pending work of {name}"),
        }
    }
}

impl Wait {
    /// Whether a wait that began at `since` is to be reported at the end of `step`, which lasts
    /// from one look at it to the next.
    pub(crate) fn is_due(since: Nanos, step: Interval) -> bool {
        const FIRST: Nanos = 2_000_000_000;
        let doublings = |now: Nanos| (now.saturating_sub(since) / FIRST).checked_ilog2();
        doublings(step.end) > doublings(step.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_reported_each_time_that_it_has_doubled() {
        let second = |number: u64| number * 1_000_000_000;
        let is_due =
            |now: &u64| Wait::is_due(second(10), Interval::new(second(now - 1), second(*now)));
        assert_eq!((1..50).filter(is_due).collect::<Vec<_>>(), [12, 14, 18, 26, 42]);
    }
}
