//! Holds calls back from the sink until it is known how much of their work is kept.

use std::collections::BTreeSet;

use crate::correlate::window::Position;

/// With more records than this behind it, a call stops waiting.
const MAX_WAITING: usize = 1 << 16;

#[derive(Default)]
pub struct Holds {
    /// Where the calls that wait are in the window.
    pub waiting: BTreeSet<Position>,
    /// The window's next position at the last flush, and at the one before.
    flushed: [Position; 2],
}

impl Holds {
    /// Ends the wait of the calls that have waited since the flush before this one.
    pub fn flush(&mut self, next: Position) {
        self.flushed = [next, self.flushed[0]];
    }

    /// The position of the first call that still waits, or else `next`.
    pub fn first(&self, next: Position) -> Position {
        let overdue = self.flushed[1].max(next.saturating_sub(MAX_WAITING));
        self.waiting.range(overdue..).next().copied().unwrap_or(next)
    }
}
