//! Traces AMD GPUs, and gives the records to Perfetto, OpenTelemetry or a sink of your own.
//!
//! Records come from a running program ([`live`]) or from files (`recording`). They are joined by
//! [`correlate`], and go to any [`sink::Sink`]. Each of rocspan's own sinks is behind a Cargo
//! feature. The default feature, `cli`, has them all and the command.

#[cfg(any(feature = "metrics", feature = "summary"))]
pub mod busy;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "otlp")]
pub mod otlp;
#[cfg(feature = "files")]
pub mod retention;
#[cfg(feature = "summary")]
pub mod summary;
#[cfg(feature = "viewer")]
pub mod viewer;

pub use rocspan_collector::{
    classify, correlate, filter, identity, kernel_name, live, range_name, record, sink, split,
    stalls,
};
#[cfg(feature = "files")]
pub use rocspan_formats::{
    RocpdSink, naming, output_file, parquet, pftrace as perfetto, recording, rocprofv3,
};
