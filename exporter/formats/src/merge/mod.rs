//! Makes one trace of all the inputs.

pub mod dedup;
pub mod inputs;
pub mod job;
pub mod play;
