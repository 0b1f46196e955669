//! Bindings: processes, file systems, memory and the loader.

use std::ffi::{CString, c_char};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_NOW};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{Pid, geteuid};

use super::Error;

/// Whether a process has this ID.
pub fn exists(pid: u32) -> bool {
    kill(Pid::from_raw(pid.cast_signed()), None) != Err(Errno::ESRCH)
}

/// Our effective user ID.
pub fn user() -> u32 {
    geteuid().as_raw()
}

/// Whether libraries can be loaded from this folder's file system.
pub fn allows_code(folder: &Path) -> bool {
    statvfs(folder).is_ok_and(|system| !system.flags().contains(FsFlags::ST_NOEXEC))
}

/// Loads the probe into this process for good, and has it join a session.
pub fn load_probe(path: &Path, session: &str) -> Result<(), Error> {
    type Join = unsafe extern "C" fn(*const c_char) -> bool;
    let session = CString::new(session).map_err(|_| Error::Join)?;
    // SAFETY: the file is our probe, whose function has that type and takes a C string.
    let has_joined = unsafe {
        let probe =
            Library::open(Some(path), RTLD_NOW | libc::RTLD_NODELETE).map_err(Error::Load)?;
        probe.get::<Join>(c"rocspan_join").map_err(Error::Load)?(session.as_ptr())
    };
    if has_joined { Ok(()) } else { Err(Error::Join) }
}

/// Gives freed pages back to the system. glibc keeps those that lie between used ones until asked.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
