//! The sinks of rocspan: Perfetto files, OpenTelemetry spans, and rocprofv3's CSV and JSON.

pub mod busy;
pub mod metrics;
pub mod otlp;
mod range_text;
pub mod retention;
pub mod summary;
pub mod viewer;

pub use rocspan_collector::{
    classify, correlate, filter, identity, kernel_name, live, record, sink, stalls,
};
pub use rocspan_formats::{naming, output_file, pftrace as perfetto, recording, rocprofv3};
