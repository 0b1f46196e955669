//! rocprofv3's CSV files.

pub mod read;
pub mod write;
