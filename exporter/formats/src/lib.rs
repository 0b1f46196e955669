//! The file formats of rocspan, each with its schema, its reader and its writer side by side.
//!
//! Readers hand events to `import`, and `merge` makes one trace of what was imported.

mod att;
mod import;
mod kineto;
mod left_out;
mod merge;
pub mod naming;
pub mod output_file;
pub mod parquet;
pub mod pftrace;
pub mod recording;
mod rocpd;
mod rocprof;
pub mod rocprofv3;
mod roctracer;
mod rpd;
mod varint;

pub use rocpd::write::RocpdSink;
