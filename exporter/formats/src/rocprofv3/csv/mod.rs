//! rocprofv3's CSV files.

mod columns;
pub mod read;
pub mod write;
