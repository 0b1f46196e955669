//! The sinks of rocspan: Perfetto files and OpenTelemetry spans.

pub mod kernel_name;
pub mod otlp;
pub mod output_file;
