//! The formats that are read.

/// Where a run is there in two formats, the earlier one counts, being the richer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    #[default]
    Pftrace,
    Database,
    Rocprofv3Json,
    Kineto,
    Csv,
    /// It has no allocations, and cuts the kernels that overlap.
    Rocprofv3Pftrace,
    Roctracer,
    RocprofDatabase,
    RocprofJson,
    RocprofTable,
    ThreadTrace,
}
