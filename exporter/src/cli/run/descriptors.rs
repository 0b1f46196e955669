//! Lets go of the descriptors that are the command's.
//!
//! The other end of a pipe learns that the command has closed it only if rocspan does not hold it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc::{O_NONBLOCK, O_PATH, STDERR_FILENO};

use crate::cli::bindings::{is_inheritable, replace_inherited};

/// Puts `/dev/null` in the place of each inherited descriptor but standard error.
pub fn release_inherited() -> io::Result<()> {
    let null = null()?;
    let all = fs::read_dir("/proc/self/fd")?.flatten();
    let all: Vec<RawFd> = all.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    let inherited = all.into_iter().filter(|it| *it != STDERR_FILENO && is_inheritable(*it));
    inherited.for_each(|descriptor| replace_inherited(descriptor, &null));
    Ok(())
}

/// Standard error, if it is a pipe. rocspan needs it for its closing lines, so it holds it as long
/// as the command does, and opens it again at the end if anyone still reads it.
pub struct ErrorPipe {
    /// Names the pipe without being one of its ends.
    path: File,
    command: u32,
    /// In how many polls in a row the command did not have it. At its exit that is at most one.
    misses: u32,
}

impl ErrorPipe {
    pub fn find(command: u32) -> Option<Self> {
        let path =
            OpenOptions::new().read(true).custom_flags(O_PATH).open("/proc/self/fd/2").ok()?;
        let pipe = Self { path, command, misses: 0 };
        pipe.path.metadata().ok()?.file_type().is_fifo().then_some(pipe)
    }

    pub fn poll(&mut self) {
        if self.misses < 2 {
            self.misses = if self.is_held_by_command() { 0 } else { self.misses + 1 };
            if self.misses == 2
                && self.reopen().is_ok()
                && let Ok(null) = null()
            {
                replace_inherited(STDERR_FILENO, &null);
            }
        }
    }

    pub fn take_back(self) {
        if self.misses == 2
            && let Ok(pipe) = self.reopen()
        {
            replace_inherited(STDERR_FILENO, &pipe);
        }
    }

    /// Also true where that cannot be seen.
    fn is_held_by_command(&self) -> bool {
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        let (ours, folder) = (identity(self.path.metadata()), format!("/proc/{}/fd", self.command));
        let Ok(all) = fs::read_dir(&folder) else { return true };
        // That folder is empty once the main thread has ended, whatever the others hold.
        let is_visible = fs::read_link(format!("/proc/{}/exe", self.command)).is_ok();
        identity(fs::metadata(format!("{folder}/2"))) == ours
            || !is_visible
            || all.flatten().any(|entry| identity(fs::metadata(entry.path())) == ours)
    }

    /// It would wait for a reader, unless it is opened as non-blocking.
    fn reopen(&self) -> io::Result<File> {
        let path = format!("/proc/self/fd/{}", self.path.as_raw_fd());
        let pipe = OpenOptions::new().write(true).custom_flags(O_NONBLOCK).open(path)?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
        Ok(pipe)
    }
}

fn null() -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open("/dev/null")
}
