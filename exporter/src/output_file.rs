//! Files that sinks write. They are their owner's alone.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A file that a sink writes. It is not buffered, and its errors name it.
pub struct OutputFile {
    path: PathBuf,
    file: File,
    /// Where the bytes wait until [`commit`](Self::commit), and the place that they then take.
    staged: Option<(TempPath, PathBuf)>,
    bytes: u64,
}

impl OutputFile {
    /// A file that takes the place of `path` on [`commit`](Self::commit), and leaves no trace if
    /// it is dropped. A pipe or device is written as it is.
    pub fn staged(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Self::in_place(path);
        }
        // Through a link, it is the link's target that gets replaced.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        let (file, temporary) = fs::metadata(folder)
            .and_then(|_| tempfile::Builder::new().prefix(".rocspan-").tempfile_in(folder))
            .map_err(|error| named(path, error))?
            .into_parts();
        Ok(Self { path: path.into(), file, staged: Some((temporary, target)), bytes: 0 })
    }

    /// A file that is at `path` from the start, so that what was written outlives the writer.
    pub fn in_place(path: &Path) -> io::Result<Self> {
        // An old file is unlinked and not reused, since others may be allowed to read it.
        if let Ok(old) = fs::canonicalize(path)
            && old.is_file()
        {
            fs::remove_file(old).map_err(|error| named(path, error))?;
        }
        let file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
        let file = file.map_err(|error| named(path, error))?;
        Ok(Self { path: path.into(), file, staged: None, bytes: 0 })
    }

    /// The name that it was asked for under.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts the file in its place, and returns its size.
    pub fn commit(self) -> io::Result<u64> {
        if let Some((temporary, target)) = self.staged {
            temporary.persist(target).map_err(|failed| named(&self.path, failed.error))?;
        }
        Ok(self.bytes)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes).map_err(|error| named(&self.path, error))?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn named(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
