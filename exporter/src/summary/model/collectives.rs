//! RCCL's collectives, by name.

use serde::Serialize;

/// A row.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CollectiveTotals {}
