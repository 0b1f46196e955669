//! OpenTelemetry spans, and the delivery of OTLP requests.
//!
//! [`OtlpSink`] passes each record through the span `budget`, turns it into `spans`, and gives
//! those in batches to a [`Destination`]:
//!
//! - [`Delivery`] sends them to an OTLP receiver, as the HTTP client of `opentelemetry-otlp`.
//! - `JsonLines` writes them to a file, with the feature `files`.
//! - [`ExporterThread`] gives them to any `SpanExporter` of your own.
//!
//! ```no_run
//! use std::time::Duration;
//! use rocspan::otlp::{Delivery, Endpoint, Options, OtlpSink, Policy, Traces};
//!
//! let endpoint = Endpoint::<Traces>::new(Some("http://localhost:4318"))?;
//! let (deadline, say) = (Duration::from_secs(60), |line| eprintln!("{line}"));
//! let policy = Policy { live: false, deadline, keep_unsent: true, say };
//! let sink = OtlpSink::new(Delivery::start(endpoint, policy)?, Options::default())?;
//! # Ok::<(), rocspan::sink::SinkError>(())
//! ```

mod batch;
mod budget;
mod delivery;
mod destination;
mod exporter_thread;
mod failures;
mod json;
mod json_lines;
mod range_text;
pub(crate) mod resource;
pub(crate) mod runtime;
pub(crate) mod settings;
mod signal;
mod sink;
#[cfg(feature = "files")]
mod span_file;
mod spans;
#[cfg(test)]
mod tests;

pub use delivery::{
    Backlog, Delivery, DeliveryError, Endpoint, Policy, ShutdownWait, check_endpoint,
};
pub use destination::{Destination, Durability};
pub use exporter_thread::ExporterThread;
pub use json_lines::{LineError, LineFault, read_requests};
/// The release of the SDK whose types this module takes.
pub use opentelemetry_sdk;
pub use resource::Resources;
pub use settings::{SettingError, is_disabled, warn_of_variables_with};
pub use signal::{EncodedRequest, Encoding, Signal, Traces};
pub use sink::{Options, OtlpSink};
#[cfg(feature = "files")]
pub use span_file::JsonLines;
pub use spans::{Detail, Observer};
