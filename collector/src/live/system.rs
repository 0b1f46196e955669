//! Bindings: processes, memory and the loader.

use std::ffi::{CStr, CString, c_char, c_void};
use std::io;
use std::mem::{MaybeUninit, transmute};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether a process has this ID.
pub fn exists(pid: u32) -> bool {
    // SAFETY: signal 0 sends nothing.
    let answer = unsafe { libc::kill(pid as i32, 0) };
    answer == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

pub fn user() -> u32 {
    // SAFETY: it cannot fail.
    unsafe { libc::geteuid() }
}

/// Whether libraries can be loaded from this folder's file system.
pub fn allows_code(folder: &Path) -> bool {
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    let mut system = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: on success it has filled in the structure.
    unsafe {
        libc::statvfs(folder.as_ptr(), system.as_mut_ptr()) == 0
            && system.assume_init().f_flag & libc::ST_NOEXEC == 0
    }
}

/// Loads the probe into this process for good, and has it join a session.
pub fn load_probe(path: &Path, session: &str) -> Result<(), String> {
    type Join = unsafe extern "C" fn(*const c_char) -> bool;
    let session = CString::new(session).map_err(|error| error.to_string())?;
    let join = function_of(path, c"rocspan_join")?;
    // SAFETY: the file is our probe, whose function has that type.
    unsafe {
        let joined = transmute::<*mut c_void, Join>(join)(session.as_ptr());
        joined.then_some(()).ok_or_else(|| "it could not attach the shared memory".into())
    }
}

/// Loads HIP into this process for good, starts it, and returns the status of a call.
pub fn count_hip_devices(library: &Path) -> Result<i32, String> {
    type Count = unsafe extern "C" fn(*mut i32) -> i32;
    let count = function_of(library, c"hipGetDeviceCount")?;
    // SAFETY: HIP's function has that type.
    unsafe {
        let count = transmute::<*mut c_void, Count>(count);
        // A HIP that was loaded by name is hooked during its first call, which is not recorded.
        count(&mut 0);
        Ok(count(&mut 0))
    }
}

/// Loads a library for good, and returns the address of one of its functions.
fn function_of(library: &Path, name: &CStr) -> Result<*mut c_void, String> {
    let path = CString::new(library.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the callers name our probe or a ROCm library, and the loader explains each failure.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NODELETE);
        let function =
            if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) };
        if function.is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
        }
        Ok(function)
    }
}

/// glibc keeps freed pages that lie between used ones until it is asked for them.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}
