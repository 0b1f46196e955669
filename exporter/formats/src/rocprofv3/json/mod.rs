//! rocprofv3's JSON files.

pub mod read;
pub mod write;
