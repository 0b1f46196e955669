//! Perfetto files.

pub(crate) mod read;
mod write;

pub use write::PerfettoSink;
