//! The errors of live tracing.

use std::error::Error as _;
use std::io;

use super::sdk;

/// Why a recording cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This build is for a target that the probe does not support.
    #[error(
        "this build of rocspan has no probe, since live tracing needs Linux on x86-64 with glibc; \
         it can still read recordings"
    )]
    NoProbe,
    /// The system refused the session's memory.
    #[error("cannot get shared memory for the rings (see kernel.shmmax and vm.overcommit_memory)")]
    Memory(#[source] io::Error),
    /// The system refused a thread.
    #[error("cannot start a thread")]
    Thread(#[source] io::Error),
    /// No folder can hold the probe's file. The text names each that was tried, and why it cannot.
    #[error("cannot store the probe; set XDG_CACHE_HOME to a folder of yours ({0})")]
    Store(String),
    /// The agent cannot use the folder for its probe and socket.
    #[error("cannot keep the probe in {}", .0.display())]
    ProbeFolder(std::path::PathBuf, #[source] io::Error),
    /// The probe would not load into this process.
    #[error("cannot load the probe: {}", loader_reason(.0))]
    Load(libloading::Error),
    /// The probe was loaded into this process, and could not join the session.
    #[error("cannot load the probe: it could not attach the shared memory")]
    Join,
    /// The source cannot give what was asked for.
    #[error(transparent)]
    Refused(#[from] sdk::Refusal),
}

/// libloading says only which call failed. The loader's own reason is its source.
fn loader_reason(error: &libloading::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}
