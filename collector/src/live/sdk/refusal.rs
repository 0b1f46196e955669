//! Why rocprofiler-sdk cannot give what was asked for.

use std::path::PathBuf;

/// What [`Sdk::choose`](super::Sdk::choose) knows to be impossible before the program starts.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The `runtime` source was named, and the request needs the SDK.
    #[error("counters, PC samples, thread trace and copies of code objects need `--source sdk`")]
    WrongSource,
    /// The SDK is in none of the usual places.
    #[error(
        "rocprofiler-sdk is not in LD_LIBRARY_PATH, ROCM_PATH, /opt/rocm or the Python \
         environment: install it, or set ROCM_PATH to the ROCm that has it"
    )]
    NotFound,
    /// The program's ROCm lacks the SDK.
    #[error("{} has no rocprofiler-sdk: install that package of ROCm", folder.display())]
    NotInstalled {
        /// The folder of that ROCm's libraries.
        folder: PathBuf,
    },
    /// The program's runtime never shows itself to the SDK.
    #[error(
        "{} is not linked with rocprofiler-register, so rocprofiler-sdk cannot trace it: use \
         AMD's own build of ROCm, or `--source runtime`",
        runtime.display()
    )]
    NotRegistered {
        /// The library of HIP or HSA.
        runtime: PathBuf,
    },
    /// The SDK was started with the request, and refused it for these reasons.
    #[error("{}", .0.join("; "))]
    Preflight(Vec<String>),
}
