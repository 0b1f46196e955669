//! OpenTelemetry spans, and the delivery of OTLP requests.
//!
//! A record goes through the span `budget`, becomes `spans`, is batched and `encode`d by
//! `opentelemetry-otlp`, and leaves by an [`Outlet`]: a [`Delivery`] or [`JsonLines`].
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

mod budget;
mod delivery;
mod encode;
mod json_lines;
mod resource;
mod settings;
mod signal;
mod sink;
mod spans;
#[cfg(test)]
mod tests;

pub use delivery::{Backlog, Delivery, Endpoint, LastWait, Policy, knock};
pub use json_lines::{JsonLines, read_requests};
pub use resource::Resources;
pub(crate) use settings::variable;
pub use signal::{Outlet, Parcel, Signal, Traces};
pub use sink::{Options, OtlpSink};
pub use spans::{Detail, Observer};
