//! Perfetto files, which are also rocspan's stored format: they hold every record whole.
//!
//! [`PerfettoSink`] writes them, and [`Inputs`](crate::recording::Inputs) reads them back.

// From the bottom up: `wire`, `spelling`, `encoder` and `decoded` know track events and nothing of
// GPUs. `schema` says what each record is called and which arguments it has, in both directions,
// and `index` where they are. `write` lays records out on tracks, and `read` pairs them up again.
mod decoded;
mod dialect;
mod encoder;
mod index;
pub(crate) mod read;
mod schema;
mod spelling;
mod wire;
mod write;

pub use dialect::Dialect;
pub use schema::signature::{FORMAT_VERSION, signature};
pub use write::PerfettoSink;

pub use crate::import::pieces::PieceEnd;
