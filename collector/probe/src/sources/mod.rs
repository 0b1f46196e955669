//! The hooks on each runtime. `hsa`, `hip` and `roctx` are the `runtime` source. With `sdk`,
//! rocprofiler-sdk takes the place of the first two. `sdk` uses `hip`, which uses `hsa`.

pub mod hip;
pub mod hsa;
pub mod rccl;
pub mod roctx;
pub mod sdk;
