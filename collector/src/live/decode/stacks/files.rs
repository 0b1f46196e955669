//! Opens the files that a traced process names.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The folder at which absolute paths begin.
pub struct Root(PathBuf);

impl Root {
    pub fn ours() -> Self {
        Self("/".into())
    }

    pub fn of(pid: u32) -> Self {
        Self(format!("/proc/{pid}/root").into())
    }

    /// `None` unless it is a regular file. Opening a pipe would hang, and opening a device may do
    /// anything. So the path is first only resolved, and then that very file is opened.
    pub fn open(&self, path: &Path) -> Option<File> {
        let path = self.0.join(path.strip_prefix("/").ok()?);
        let found = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
        found.metadata().ok()?.is_file().then_some(())?;
        File::open(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()
    }
}
