//! Turns HIP, HSA and ROCTx calls and GPU work into records, joins them by correlation ID, and
//! feeds them to sinks.

pub mod correlate;
pub mod record;
pub mod sink;
