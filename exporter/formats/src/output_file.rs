//! Files that sinks write. They are their owner's alone.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const PERFETTO_EXTENSIONS: [&str; 2] = ["pftrace", "perfetto-trace"];
const SPANS_EXTENSION: &str = "jsonl";

/// A file that a sink writes. It is not buffered, and its errors name it.
pub struct OutputFile {
    path: PathBuf,
    file: File,
    /// Where the bytes go on [`commit`](Self::commit), if they are not there yet.
    target: Option<Target>,
    bytes: u64,
}

struct Target {
    path: PathBuf,
    replace: bool,
}

impl Target {
    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

impl OutputFile {
    /// A file that takes the place of `path` on [`commit`](Self::commit). Until then it has no
    /// name, so it leaves no trace however the process ends. A pipe or device is written as it is.
    pub fn staged(path: &Path) -> io::Result<Self> {
        // A folder is refused by that at once, and not when all is written.
        if is_stream(path) || path.is_dir() {
            return Self::in_place(path);
        }
        Self::stage(path, true)
    }

    /// The same, under the first name of `stem.extension`, `stem-2.extension` ... that is free.
    pub fn staged_new(stem: &str, extension: &str) -> io::Result<Self> {
        let free = names(stem, extension).find(|path| path.symlink_metadata().is_err());
        Self::stage(&free.unwrap_or_default(), false)
    }

    /// A file that is at `path` from the start, so that what was written outlives the writer.
    pub fn in_place(path: &Path) -> io::Result<Self> {
        // An old file is unlinked and not reused, since others may be allowed to read it.
        if let Ok(old) = fs::canonicalize(path)
            && old.is_file()
        {
            fs::remove_file(old).map_err(|error| named(path, error))?;
        }
        Self::open(path, OpenOptions::new().create(true).truncate(true))
    }

    /// The same, under the first free name, as for [`staged_new`](Self::staged_new).
    pub fn in_place_new(stem: &str, extension: &str) -> io::Result<Self> {
        let mut tries = names(stem, extension)
            .map(|path| Self::open(&path, OpenOptions::new().create_new(true)));
        let taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        tries.find(|tried| !tried.as_ref().is_err_and(taken)).ok_or(io::ErrorKind::AlreadyExists)?
    }

    /// A temporary file that never gets a name, and a handle by which to read it.
    pub fn unnamed() -> io::Result<(Self, File)> {
        let path = std::env::temp_dir();
        let file = tempfile::tempfile().map_err(|error| named(&path, error))?;
        Ok((Self { path, file: file.try_clone()?, target: None, bytes: 0 }, file))
    }

    /// The name that it was asked for under.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many bytes have been written.
    pub fn size(&self) -> u64 {
        self.bytes
    }

    /// Whether what is written is lost unless it is committed.
    pub fn is_staged(&self) -> bool {
        self.target.is_some()
    }

    /// Writes all of `bytes` or, as far as the file can be cut back, none of them.
    pub fn write_whole(&mut self, bytes: &[u8]) -> io::Result<()> {
        let before = self.bytes;
        self.write_all(bytes).inspect_err(|_| _ = self.file.set_len(before))
    }

    /// Puts the file in its place, and returns its size.
    pub fn commit(self) -> io::Result<u64> {
        self.seal()?.commit()
    }

    /// Does all of [`commit`](Self::commit) that needs room on the disk, and closes the file.
    pub fn seal(self) -> io::Result<Sealed> {
        let Self { path, mut file, target, bytes } = self;
        // Not every file system can give a name to a file that has none, so it is copied.
        let copy = |target: Target| {
            let mut whole =
                tempfile::Builder::new().prefix(".rocspan-").tempfile_in(target.folder())?;
            file.rewind()?;
            io::copy(&mut file, whole.as_file_mut())?;
            Ok((whole.into_temp_path(), target))
        };
        let waiting = target.map(copy).transpose().map_err(|error| named(&path, error))?;
        Ok(Sealed { path, waiting, bytes })
    }

    fn stage(path: &Path, replace: bool) -> io::Result<Self> {
        // Through a link, it is the link's target that gets replaced.
        let absolute = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let target = Target { path: absolute, replace };
        let file = fs::metadata(target.folder())
            .and_then(|_| tempfile::tempfile_in(target.folder()))
            .map_err(|error| named(path, error))?;
        Ok(Self { path: path.into(), file, target: Some(target), bytes: 0 })
    }

    fn open(path: &Path, options: &mut OpenOptions) -> io::Result<Self> {
        let file =
            options.write(true).mode(0o600).open(path).map_err(|error| named(path, error))?;
        Ok(Self { path: path.into(), file, target: None, bytes: 0 })
    }
}

/// A whole file that has only to take its name. If it is dropped before that, it is removed.
pub struct Sealed {
    path: PathBuf,
    waiting: Option<(tempfile::TempPath, Target)>,
    bytes: u64,
}

impl Sealed {
    /// Puts the file in its place, and returns its size.
    pub fn commit(self) -> io::Result<u64> {
        let placed = match self.waiting {
            Some((whole, Target { path, replace: true })) => whole.persist(path),
            Some((whole, Target { path, .. })) => whole.persist_noclobber(path),
            None => Ok(()),
        };
        placed.map(|()| self.bytes).map_err(|failed| named(&self.path, failed.error))
    }
}

/// Whether the name ends as those of Perfetto files do.
pub fn has_perfetto_name(path: &Path) -> bool {
    PERFETTO_EXTENSIONS.iter().any(|extension| has_extension(path, extension))
}

/// Whether the name ends as those of span files do.
pub fn has_spans_name(path: &Path) -> bool {
    has_extension(path, SPANS_EXTENSION)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(&format!(".{extension}"))
}

/// Whether `path` is a pipe or device.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn names(stem: &str, extension: &str) -> impl Iterator<Item = PathBuf> {
    let first = PathBuf::from(format!("{stem}.{extension}"));
    (1..u32::MAX).map(move |number| numbered(&first, number))
}

/// `a-2.pftrace` for the second file that would be `a.pftrace`.
pub(crate) fn numbered(path: &Path, number: u32) -> PathBuf {
    if number < 2 { path.into() } else { with_suffix(path, &format!("-{number}")) }
}

/// `path` with `suffix` before the endings that say its format, as in `a-2.otlp.jsonl`.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let (mut stem, mut endings) = (path.to_path_buf(), Vec::new());
    let ours = [PERFETTO_EXTENSIONS[0], PERFETTO_EXTENSIONS[1], SPANS_EXTENSION, "otlp"];
    while let Some(ending) = stem.extension()
        && ours.iter().any(|it| ending.eq_ignore_ascii_case(it))
    {
        endings.push(format!(".{}", ending.display()));
        stem.set_extension("");
    }
    let mut name = stem.into_os_string();
    name.push(suffix);
    endings.iter().rev().for_each(|ending| name.push(ending));
    name.into()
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

pub(crate) fn named(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
