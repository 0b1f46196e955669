//! How much a session keeps at most. All but the backlog and the texts are for each process.

use rocspan_wire::records::MAX_TAIL;

use crate::correlate::Limits;
use crate::record::Nanos;

#[derive(Clone, Copy, Default)]
pub struct Bounds {
    /// The bytes that may wait for the sink. Then sweeping stops, the rings fill up, and the probe
    /// drops records and counts them.
    pub backlog_bytes: usize,
    pub correlator: Limits,
    /// The bytes of long texts and of stacks that are in use anywhere. The names of kernels may take
    /// half as much, and so may collectives, and what replays inherit from their captures.
    pub held_bytes: usize,
    /// The text of a range or mark.
    pub text_bytes: usize,
    /// The open calls and ranges of all threads, with the records inside those calls.
    pub thread_records: usize,
    /// The records of all captures, and again the nodes of all graphs.
    pub graph_nodes: usize,
    /// The copies and parts that wait for further parts, which may have been dropped.
    pub copy_parts: usize,
    /// How many more operations calls may announce than have come. The outputs pay for each.
    pub announced_work: i64,
    /// How long after its sweep a record may be dated. The outputs cut and drop by the latest time
    /// of any process.
    pub time_ahead: Nanos,
}

impl Bounds {
    /// For programs that the user has chosen to trace. After a stall, one ring may hold a great many
    /// launches and another all their work. Whichever is read first must be able to wait.
    pub const OF_JOB: Self = Self {
        backlog_bytes: 1 << 30,
        correlator: Limits { launches: 1 << 20, early_work: 1 << 20, open_ranges: 1 << 16 },
        held_bytes: 3 << 30,
        text_bytes: MAX_TAIL,
        thread_records: 1 << 23,
        graph_nodes: 1 << 23,
        copy_parts: 1 << 18,
        announced_work: 1 << 40,
        time_ahead: Nanos::MAX,
    };

    /// For a process that is not trusted, and is one of many.
    pub const OF_GUEST: Self = Self {
        backlog_bytes: 16 << 20,
        correlator: Limits { launches: 1 << 17, early_work: 1 << 16, open_ranges: 1 << 12 },
        held_bytes: 64 << 20,
        text_bytes: 16 << 10,
        thread_records: 1 << 19,
        graph_nodes: 1 << 20,
        copy_parts: 1 << 16,
        announced_work: 1 << 20,
        time_ahead: 5_000_000_000,
    };
}
