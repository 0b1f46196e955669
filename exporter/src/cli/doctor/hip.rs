//! Bindings: the one HIP call that a self-test traces.

use std::path::Path;

use anyhow::ensure;
use libloading::os::unix::{Library, RTLD_NOW};
use nix::libc::RTLD_NODELETE;

/// Loads HIP into this process for good, and starts it.
pub fn start(library: &Path) -> anyhow::Result<()> {
    let status = count_devices(library)?;
    ensure!(status == 0, "hipGetDeviceCount returned {status}");
    Ok(())
}

/// Returns the status of the call.
fn count_devices(library: &Path) -> Result<i32, libloading::Error> {
    // SAFETY: the library is HIP, which may be loaded at any time, and whose function has this type.
    let count = unsafe {
        let hip = Library::open(Some(library), RTLD_NOW | RTLD_NODELETE)?;
        *hip.get::<extern "C" fn(&mut i32) -> i32>(c"hipGetDeviceCount")?
    };
    // A HIP that was loaded by name is hooked during its first call, which is not recorded.
    count(&mut 0);
    Ok(count(&mut 0))
}
