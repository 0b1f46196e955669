//! RCCL's collectives, by name.

use serde::Serialize;

/// The collectives of one function, over all ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CollectiveTotals {
    /// The function, such as `ncclAllReduce`.
    pub name: String,
    /// How many were run. Each rank's counts, and each replay's.
    pub calls: u64,
    /// The sum of the sizes that are known: each call's count times the size of its type.
    pub bytes: Option<u64>,
    /// The time of their kernels. One that runs several functions is shared out by their bytes.
    pub total_ns: u64,
    /// The algorithm bandwidth of nccl-tests, over the kernels that ran nothing else.
    pub algorithm_bytes_per_second: Option<f64>,
    /// The bus bandwidth, likewise.
    pub bus_bytes_per_second: Option<f64>,
}
