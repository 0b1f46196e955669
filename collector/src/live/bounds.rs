//! How much a session keeps at most. All but the backlog are for each process.

use crate::correlate::Limits;

#[derive(Clone, Copy)]
pub struct Bounds {
    /// The bytes that may wait for the sink. Then sweeping stops, the rings fill up, and the probe
    /// drops records and counts them.
    pub backlog_bytes: usize,
    pub correlator: Limits,
}

impl Bounds {
    /// For programs that the user has chosen to trace. After a stall, one ring may hold a great many
    /// launches and another all their work. Whichever is read first must be able to wait.
    pub const OF_JOB: Self = Self {
        backlog_bytes: 1 << 30,
        correlator: Limits { launches: 1 << 20, early_work: 1 << 20, open_ranges: 1 << 16 },
    };

    /// For a process that is not trusted, and is one of many.
    pub const OF_GUEST: Self = Self {
        backlog_bytes: 16 << 20,
        correlator: Limits { launches: 1 << 17, early_work: 1 << 16, open_ranges: 1 << 12 },
    };
}
