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
    #[error("{}", crate::live::Error::NoProbe)]
    NoProbe,
    #[error("there is no such process")]
    NoSuchProcess,
    #[error("neither it nor any of its descendants has loaded HIP, HSA or ROCTx")]
    NoRocm,
    #[error("it belongs to another user; attach as that user, or as root")]
    OtherUser,
    #[error("a trace can hold the processes of only one other user; attach to it by itself")]
    SecondUser,
    #[error("it is in a container; run rocspan in there, or under `nsenter --target {0} --ipc`")]
    Container(u32),
    #[error("a `rocspan run` that cannot be reached has it; attach with that build, as its user")]
    UnderRun,
    #[error("another rocspan is attached to it")]
    Busy,
    #[error("its probe is from another build of rocspan; attach with that one, or restart it")]
    OtherBuild,
    #[error("its probe does not answer; is the process stopped?")]
    NoAnswer,
    #[error("its probe could not map the rings, or one of its threads is stuck; see `ulimit -v`")]
    CannotJoin,
    #[error("ptrace is forbidden, because {0}, {INSTEAD}")]
    Forbidden(PtraceObstacle),
    #[error("none of its threads came to rest where it can be used safely; try again, {INSTEAD}")]
    NoSafeThread,
    #[error("the probe cannot be loaded into it ({0}); start it with `rocspan run --dormant`")]
    Unloadable(LoadFailure),
    #[error("{0}: {1}")]
    System(&'static str, io::Error),
}

const AS_ROOT: &str = "attach as root with CAP_SYS_PTRACE (in Docker, --cap-add SYS_PTRACE)";

/// The setting that forbids ptrace. Each one's message says how to change it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum PtraceObstacle {
    #[error("kernel.yama.ptrace_scope is 3: change that and reboot")]
    YamaForbidsAll,
    #[error(
        "kernel.yama.ptrace_scope is {scope}: run `sysctl kernel.yama.ptrace_scope=0`, {AS_ROOT}"
    )]
    Yama { scope: u32 },
    #[error("process {pid} is debugging it: detach that")]
    Debugger { pid: u32 },
    #[error("it has turned PR_SET_DUMPABLE off, or has changed its user: {AS_ROOT}")]
    Undumpable,
    #[error(
        "rocspan runs under a seccomp filter: allow ptrace in it (in Docker, --cap-add SYS_PTRACE)"
    )]
    Seccomp,
    #[error(
        "it has capabilities that rocspan lacks, or a security module refuses (SELinux's \
         deny_ptrace, or an AppArmor profile): change that, {AS_ROOT}"
    )]
    Unknown,
}

/// Why the probe cannot be loaded through ptrace. Each one's message says what it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum LoadFailure {
    #[error("it runs with a shadow stack")]
    ShadowStack,
    #[error("it does not use glibc")]
    NotGlibc,
    #[error("it has no /tmp, /var/tmp or /dev/shm that may hold code")]
    NoFolder,
    #[error("it has ended, or become another program")]
    Gone,
    #[error("no new thread: {0}")]
    Thread(io::Error),
    /// What the process's own `dlerror` said.
    #[error("{0}")]
    Loader(String),
    #[error("{0}")]
    RemoteCall(io::Error),
}
