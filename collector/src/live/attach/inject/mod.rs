//! Loads the probe into a running process, through ptrace.
//!
//! One thread that is waiting in a system call (`resting`) is borrowed for three calls (`loan`):
//! two of `mmap`, and one of a `stub` that starts a thread. It is that new thread that calls
//! `dlopen`, so it waits for the loader's lock as any thread would, and holds nothing meanwhile. It
//! then stays on as the probe's listener. No other thread is stopped, and no code is overwritten.

mod forbidden;
mod frame;
mod image;
mod loan;
#[allow(unsafe_code)]
mod ptrace;
mod resting;
#[allow(unsafe_code)]
mod stub;

use std::fs::Permissions;
use std::io::{
    Write, {self},
};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use forbidden::{ptrace_obstacle, why_forbidden};
use image::Image;
use loan::Loan;
use tempfile::NamedTempFile;

use super::process::{Mapping, Process};
use super::{PATIENCE, Refusal, wait_for};
use crate::live::{probe, system};

const PAGE: u64 = 4096;
/// How long a thread that may be borrowed is looked for in one attempt.
const LONGEST_SEARCH: Duration = Duration::from_millis(50);

/// Loads the probe, and waits until `has_started` has an answer.
pub fn load_probe<T>(
    process: Process,
    maps: &[Mapping],
    mut has_started: impl FnMut() -> Result<Option<T>, Refusal>,
) -> Result<T, Refusal> {
    let unloadable = |why: &str| Refusal::Unloadable(why.into());
    if process.status("x86_Thread_features").is_some_and(|on| on.contains("shstk")) {
        return Err(unloadable("it runs with a shadow stack"));
    }
    let image = Image::open(process).map_err(|_| why_forbidden(process))?;
    let Some(libc) = image.libc(maps) else {
        let has_changed = process.maps().is_ok_and(|now| now != maps);
        return Err(if has_changed {
            Refusal::Restless
        } else {
            unloadable("it does not use glibc")
        });
    };
    let (path, _copy) = place_probe(process)
        .ok_or_else(|| unloadable("it has no /tmp, /var/tmp or /dev/shm that may hold code"))?;

    // When a tracer's thread ends, the kernel lets go of whatever that still holds.
    let start = || start_loading(process, &image, &libc, &path);
    let data = std::thread::scope(|scope| scope.spawn(start).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let outcome = || match stub::failure(&image, data) {
        Ok(None) => has_started().transpose(),
        Ok(Some(failure)) => Some(Err(unloadable(&failure))),
        Err(_) => Some(Err(unloadable("it has ended, or become another program"))),
    };
    wait_for(PATIENCE, outcome).unwrap_or(Err(Refusal::Silent))
}

/// Returns the address of the stub's data.
fn start_loading(
    process: Process,
    image: &Image,
    libc: &image::Libc,
    path: &Path,
) -> Result<u64, Refusal> {
    let mut loan = wait_for(LONGEST_SEARCH, || borrow_thread(process, image, libc).transpose())
        .unwrap_or(Err(Refusal::Restless))?;
    let mut steps = || {
        let code = loan.map_page(libc::PROT_READ | libc::PROT_EXEC)?;
        let data = loan.map_page(libc::PROT_READ | libc::PROT_WRITE)?;
        image.write(code, stub::code())?;
        image.write(data, &stub::data(libc, path))?;
        loan.call(code, [data, 0, 0, 0, 0, 0]).map(|_| data)
    };
    let data = steps();
    // If this fails, the thread finds its own way back.
    _ = loan.give_back();
    data.map_err(|error| Refusal::Unloadable(error.to_string()))
}

fn borrow_thread<'a>(
    process: Process,
    image: &'a Image,
    libc: &'a image::Libc,
) -> Result<Option<Loan<'a>>, Refusal> {
    let maps = process.maps().map_err(|_| Refusal::Absent)?;
    let judge = resting::Judge { process, image, maps: &maps, sigreturn: libc.sigreturn };
    for thread in judge.candidates().map_err(|_| why_forbidden(process))? {
        match Loan::take(thread, image, libc) {
            Ok(Some(loan)) if judge.allows(thread, loan.registers()) => return Ok(Some(loan)),
            Ok(Some(loan)) => _ = loan.give_back(),
            // A thread that is ending refuses in the same way.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                if judge.candidates().is_ok_and(|still| still.contains(&thread)) {
                    return Err(why_forbidden(process));
                }
            }
            Ok(None) | Err(_) => {}
        }
    }
    Ok(None)
}

/// The path by which the process can read the probe. One that runs as another user, or has other
/// mounts, gets a copy for the while.
fn place_probe(process: Process) -> Option<(PathBuf, Option<NamedTempFile>)> {
    let from_here = |path: &Path| process.path(&format!("root{}", path.display()));
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_shared = |path: &PathBuf| {
        process.user() == Some(system::user())
            && path.as_os_str().len() < stub::LONGEST_PATH
            && identity(path) == identity(&from_here(path))
    };
    let copy_into = |folder: &Path| {
        system::allows_code(&from_here(folder)).then_some(())?;
        let mut name = tempfile::Builder::new();
        let mut file =
            name.prefix("librocspan-").suffix(".so").tempfile_in(from_here(folder)).ok()?;
        file.write_all(probe::PROBE).ok()?;
        file.as_file().set_permissions(Permissions::from_mode(0o444)).ok()?;
        Some((folder.join(file.path().file_name()?), Some(file)))
    };
    let cached = probe::path().ok().filter(is_shared).map(|path| (path, None));
    cached
        .or_else(|| ["/tmp", "/var/tmp", "/dev/shm"].map(Path::new).into_iter().find_map(copy_into))
}
