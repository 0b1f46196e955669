//! Keeps long traces within bounds: in pieces of one size, or only their last seconds, or only the
//! stretch that an attachment asks for.

mod context;
mod flight;
mod history;
mod piece_sink;
mod relay;
mod rotation;
mod shelf;
mod slow;

use std::path::{Path, PathBuf};

pub use flight::{Flight, FlightRecorder};
pub use relay::Relay;
pub use rotation::Rotation;
pub use slow::SlowRange;

/// `train.0002.pftrace` for `train.pftrace` and `0002`.
fn beside(first: &Path, label: &str) -> PathBuf {
    let extension = first.extension().unwrap_or("pftrace".as_ref());
    first.with_extension(format!("{label}.{}", extension.display()))
}
