//! GPU time by the line that launched it.

use serde::Serialize;

/// A row.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SourceLine {}
