//! Turns HIP, HSA and ROCTx calls and GPU work into records, joins them by correlation ID, and
//! feeds them to sinks.

pub mod cache;
pub mod classify;
pub mod correlate;
pub mod filter;
pub mod identity;
pub mod kernel_name;
pub mod live;
pub mod range_name;
pub mod record;
pub mod sink;
pub mod split;
pub mod stalls;
