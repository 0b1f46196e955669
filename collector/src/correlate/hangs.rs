//! Notices that a live process has stopped making progress.

use crate::record::{Interval, Nanos, RecordId, Wait};

/// A process may hang if a call of it is blocked, if its oldest launch stays unfinished, or if its
/// threads have gone silent. Deep queues and long ranges alone are no sign of that.
#[derive(Default)]
pub struct HangWatch {
    /// The source has reported a blocked call since the last look.
    pub has_blocked_call: bool,
    /// The end of the latest record that has a time.
    pub active_until: Nanos,
    /// The oldest launch that waits for work, and how much of that had come; and since when.
    oldest: Option<((RecordId, u32), Nanos)>,
    looked_at: Nanos,
}

impl HangWatch {
    /// Whether the open ranges and the pending work are to be reported now.
    pub fn is_due(&mut self, oldest: Option<(RecordId, u32)>, now: Nanos) -> bool {
        let step = Interval::new(std::mem::replace(&mut self.looked_at, now), now);
        let since = self.oldest.filter(|(known, _)| Some(*known) == oldest).map(|(_, it)| it);
        self.oldest = oldest.map(|oldest| (oldest, since.unwrap_or(now)));
        std::mem::take(&mut self.has_blocked_call)
            || since.is_some_and(|since| Wait::is_due(since, step))
            || Wait::is_due(self.active_until, step)
    }
}
