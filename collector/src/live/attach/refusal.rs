//! Why a process cannot be traced, and what to do about it.

use std::io;

/// A process that cannot be traced.
#[derive(Debug, thiserror::Error)]
#[error("cannot attach to process {pid}: {why}")]
pub struct Error {
    /// The process, which may be a descendant of the one that was named.
    pub pid: u32,
    /// The cause, with its remedy.
    pub why: Refusal,
}

const INSTEAD: &str = "or start the program with `rocspan run --dormant`";

/// The cause of an [`Error`]. Each one's message says what it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Refusal {
    #[error("there is no such process")]
    Absent,
    #[error("neither it nor any of its descendants has loaded HIP, HSA or ROCTx")]
    NoRocm,
    #[error("it belongs to another user; attach as that user, or as root")]
    Stranger,
    #[error("a trace can hold the processes of only one other user; attach to it by itself")]
    SecondUser,
    #[error("it is in a container; run rocspan in there, or under `nsenter --target {0} --ipc`")]
    Container(u32),
    #[error("`rocspan run` has it already; only `rocspan run --dormant` waits for attachments")]
    UnderRun,
    #[error("another rocspan is attached to it")]
    Busy,
    #[error("its probe is from another build of rocspan; attach with that one, or restart it")]
    OtherBuild,
    #[error("its probe does not answer; is the process stopped?")]
    Silent,
    #[error("its probe could not map the rings, or one of its threads is stuck; see `ulimit -v`")]
    Declined,
    /// The setting that forbids ptrace, and how to change it.
    #[error("ptrace is forbidden, because {0}, {INSTEAD}")]
    Forbidden(String),
    #[error("none of its threads came to rest where it can be used safely; try again, {INSTEAD}")]
    Restless,
    #[error("the probe cannot be loaded into it ({0}); start it with `rocspan run --dormant`")]
    Unloadable(String),
    #[error("{0}: {1}")]
    System(&'static str, io::Error),
}
