//! Loads the probe into a running process, through ptrace.
//!
//! One thread that is waiting in a system call (`safe_thread`) makes three calls for us
//! (`remote_call`): two of `mmap`, and one of a `stub` that starts a thread. That new thread calls
//! `dlopen`, so it waits for the loader's lock as any thread would, and holds nothing meanwhile. It
//! then stays on as the probe's listener. No other thread is stopped, and no code is overwritten.

mod forbidden;
mod frame;
mod memory;
#[allow(unsafe_code)]
mod ptrace;
mod remote_call;
mod safe_thread;
#[allow(unsafe_code)]
mod stub;

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use forbidden::{ptrace_obstacle, why_forbidden};
use memory::Memory;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;
use remote_call::RemoteCall;
use tempfile::NamedTempFile;

use super::{LoadFailure, RESPONSE_TIMEOUT, Refusal, wait_for};
use crate::live::process::{Mapping, Process};
use crate::live::{probe, system};

const PAGE: u64 = 4096;
/// How long one attempt looks for a thread that is safe to use.
const SEARCH_TIMEOUT: Duration = Duration::from_millis(50);

/// Loads the probe, and waits until `has_started` has an answer.
pub fn load_probe<T>(
    process: Process,
    maps: &[Mapping],
    mut has_started: impl FnMut() -> Result<Option<T>, Refusal>,
) -> Result<T, Refusal> {
    if process.status_field("x86_Thread_features").is_some_and(|on| on.contains("shstk")) {
        return Err(Refusal::Unloadable(LoadFailure::ShadowStack));
    }
    let memory = Memory::open(process).map_err(|_| why_forbidden(process))?;
    let Some(libc) = memory.libc(maps) else {
        let has_changed = process.maps().is_ok_and(|now| now != maps);
        return Err(if has_changed {
            Refusal::NoSafeThread
        } else {
            Refusal::Unloadable(LoadFailure::NotGlibc)
        });
    };
    let (path, _copy) = place_probe(process).ok_or(Refusal::Unloadable(LoadFailure::NoFolder))?;

    // In a thread of its own: when that ends, the kernel detaches whatever it still traces.
    let start = || start_loading(process, &memory, &libc, &path);
    let data = std::thread::scope(|scope| scope.spawn(start).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let outcome = || match stub::failure(&memory, data) {
        Ok(None) => has_started().transpose(),
        Ok(Some(failure)) => Some(Err(Refusal::Unloadable(failure))),
        Err(_) => Some(Err(Refusal::Unloadable(LoadFailure::Gone))),
    };
    wait_for(RESPONSE_TIMEOUT, outcome).unwrap_or(Err(Refusal::NoAnswer))
}

/// Returns the address of the stub's data.
fn start_loading(
    process: Process,
    memory: &Memory,
    libc: &memory::Libc,
    path: &Path,
) -> Result<u64, Refusal> {
    let mut remote =
        wait_for(SEARCH_TIMEOUT, || stop_safe_thread(process, memory, libc).transpose())
            .unwrap_or(Err(Refusal::NoSafeThread))?;
    let mut steps = || {
        let code = remote.map_page(libc::PROT_READ | libc::PROT_EXEC)?;
        let data = remote.map_page(libc::PROT_READ | libc::PROT_WRITE)?;
        memory.write(code, stub::code())?;
        memory.write(data, &stub::data(libc, path))?;
        remote.call(code, [data, 0, 0, 0, 0, 0]).map(|_| data)
    };
    let data = steps();
    // If this fails, the signal frame restores the thread.
    _ = remote.restore();
    data.map_err(|error| Refusal::Unloadable(LoadFailure::RemoteCall(error)))
}

fn stop_safe_thread<'a>(
    process: Process,
    memory: &'a Memory,
    libc: &'a memory::Libc,
) -> Result<Option<RemoteCall<'a>>, Refusal> {
    let maps = process.maps().map_err(|_| Refusal::NoSuchProcess)?;
    let check =
        safe_thread::ThreadCheck { process, memory, maps: &maps, sigreturn: libc.sigreturn };
    for thread in check.candidates().map_err(|_| why_forbidden(process))? {
        match RemoteCall::stop_thread(thread, memory, libc) {
            Ok(Some(remote)) if check.allows(thread, remote.registers()) => {
                return Ok(Some(remote));
            }
            Ok(Some(remote)) => _ = remote.restore(),
            // A thread that is ending refuses in the same way.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                if check.candidates().is_ok_and(|still| still.contains(&thread)) {
                    return Err(why_forbidden(process));
                }
            }
            Ok(None) | Err(_) => {}
        }
    }
    Ok(None)
}

/// The path by which the process can read the probe. One that runs as another user, or has other
/// mounts, gets a temporary copy, which comes with its folder.
fn place_probe(process: Process) -> Option<(PathBuf, Option<(NamedTempFile, OwnedFd)>)> {
    let from_here = |path: &Path| process.path(&format!("root{}", path.display()));
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_shared = |path: &PathBuf| {
        process.user() == Some(system::user())
            && path.as_os_str().len() < stub::MAX_PATH_BYTES
            && identity(path) == identity(&from_here(path))
    };
    let copy_into = |folder: &Path| {
        // A link in the process's tree could lead to any folder of ours.
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let root = open(&process.path("root"), flags, Mode::empty()).ok()?;
        let enter = |outer, name| openat(outer, name, flags | OFlag::O_NOFOLLOW, Mode::empty());
        let opened = folder.iter().skip(1).try_fold(root, enter).ok()?;
        let here = PathBuf::from(format!("/proc/self/fd/{}", opened.as_raw_fd()));
        if !system::allows_code(&here) {
            return None;
        }
        let mut name = tempfile::Builder::new();
        let mut file = name.prefix("librocspan-").suffix(".so").tempfile_in(here).ok()?;
        file.write_all(probe::PROBE).ok()?;
        file.as_file().set_permissions(Permissions::from_mode(0o444)).ok()?;
        Some((folder.join(file.path().file_name()?), Some((file, opened))))
    };
    let cached = probe::path().ok().filter(is_shared).map(|path| (path, None));
    cached
        .or_else(|| ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new).into_iter().find_map(copy_into))
}
