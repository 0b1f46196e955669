//! The words in which our CSV and JSON files keep what rocprofv3's have no place for: that a trace
//! is not whole.

/// Causes of loss, for counts that a Perfetto file keeps apart.
pub const UNREPORTED: &str = "launched and never reported";
pub const EVICTED: &str = "not waited for";

/// The cause of a gap.
pub const UNFINISHED: &str = "rocspan was killed, or is still writing these files";
