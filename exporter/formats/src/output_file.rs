//! Files that sinks write. They are their owner's alone.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const PERFETTO_EXTENSIONS: [&str; 2] = ["pftrace", "perfetto-trace"];
const SPANS_EXTENSION: &str = "jsonl";
const PARQUET_EXTENSION: &str = "parquet";

/// A file that a sink writes. It is not buffered, and its errors name it.
pub struct OutputFile {
    path: PathBuf,
    file: File,
    /// Where the bytes go on [`commit`](Self::commit), if they are not there yet.
    target: Option<Target>,
    earlier: Option<PathBuf>,
    bytes: u64,
}

struct Target {
    path: PathBuf,
    old: Old,
}

/// What becomes of a file that has the name already.
#[derive(Clone, Copy)]
enum Old {
    Replaced,
    SetAside,
    Stays,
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
        Self::stage(path, Old::Replaced)
    }

    /// The same where `path` is a recording, which is set aside and not replaced.
    pub(crate) fn staged_over_recording(path: &Path) -> io::Result<Self> {
        Self::stage(path, Old::SetAside)
    }

    /// The same, under the first name of `stem.extension`, `stem-2.extension` ... that is free.
    pub fn staged_new(stem: &str, extension: &str) -> io::Result<Self> {
        let free = names(stem, extension).find(|path| path.symlink_metadata().is_err());
        Self::stage(&free.unwrap_or_default(), Old::Stays)
    }

    /// A file that is at `path` from the start, so that what was written outlives the writer. An
    /// earlier file there is [set aside](Self::earlier). If another rocspan is still writing that,
    /// this one is `NAME-2` or the like.
    pub fn in_place(path: &Path) -> io::Result<Self> {
        let mut tries = (1..u32::MAX).map(|number| Self::claim(&numbered(path, number)));
        tries.find_map(Result::transpose).ok_or(io::ErrorKind::AlreadyExists)?
    }

    /// The same under just this name, or `None` if another rocspan has it.
    pub(crate) fn claim(path: &Path) -> io::Result<Option<Self>> {
        if is_stream(path) || path.is_dir() {
            return Self::open(path, &mut OpenOptions::new()).map(Some);
        }
        // The lock is held while it is moved, so that only one process does that.
        let old = OpenOptions::new().write(true).open(path).ok();
        if old.as_ref().is_some_and(|old| !lock(old, path)) {
            return Ok(None);
        }
        // An old file is never reused, since others may be allowed to read it.
        let earlier = if old.is_some() || path.exists() { set_aside(path)? } else { None };
        let mut options = OpenOptions::new();
        match Self::open(path, options.create(true).create_new(!path.is_symlink())) {
            Ok(new) => Ok(lock(&new.file, path).then_some(Self { earlier, ..new })),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The same, under the first free name, as for [`staged_new`](Self::staged_new).
    pub fn in_place_new(stem: &str, extension: &str) -> io::Result<Self> {
        let mut tries = names(stem, extension)
            .map(|path| Self::open(&path, OpenOptions::new().create_new(true)));
        let taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        let free = tries.find(|tried| !tried.as_ref().is_err_and(taken));
        free.ok_or(io::ErrorKind::AlreadyExists)?.inspect(|new| _ = lock(&new.file, &new.path))
    }

    /// A temporary file that never gets a name, and a handle by which to read it.
    pub fn unnamed() -> io::Result<(Self, File)> {
        let path = std::env::temp_dir();
        let file = tempfile::tempfile().map_err(|error| named(&path, error))?;
        Ok((Self { path, file: file.try_clone()?, target: None, earlier: None, bytes: 0 }, file))
    }

    /// The writing end of a pipe.
    pub fn of_pipe(pipe: io::PipeWriter) -> Self {
        let file = std::os::fd::OwnedFd::from(pipe).into();
        Self { path: "a pipe".into(), file, target: None, earlier: None, bytes: 0 }
    }

    /// The name that it was asked for under.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the file that had its name is now: `NAME.~1~`, or the next free number.
    pub fn earlier(&self) -> Option<&Path> {
        self.earlier.as_deref()
    }

    /// Removes a file that is in its place.
    pub(crate) fn remove(self) -> io::Result<()> {
        fs::remove_file(&self.path).map_err(|error| named(&self.path, error))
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

    /// Writes `new` in the place of `old`, which the file ends in. If that fails, `old` is put back
    /// as far as it can be. It is for files that are written in no other way.
    pub(crate) fn replace_end(&mut self, old: &[u8], new: &[u8]) -> io::Result<()> {
        let start = self.bytes - old.len() as u64;
        let end_in = |bytes: &[u8]| {
            self.file.write_all_at(bytes, start)?;
            self.file.set_len(start + bytes.len() as u64)
        };
        end_in(new).inspect_err(|_| _ = end_in(old)).map_err(|error| named(&self.path, error))?;
        self.bytes = start + new.len() as u64;
        Ok(())
    }

    /// Puts the file in its place, and returns its size.
    pub fn commit(self) -> io::Result<u64> {
        self.seal()?.commit()
    }

    /// Does all of [`commit`](Self::commit) that needs room on the disk, and closes the file.
    pub fn seal(self) -> io::Result<Sealed> {
        let Self { path, mut file, target, bytes, .. } = self;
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

    fn stage(path: &Path, old: Old) -> io::Result<Self> {
        // Through a link, it is the link's target that gets replaced.
        let absolute = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let target = Target { path: absolute, old };
        let file = fs::metadata(target.folder())
            .and_then(|_| tempfile::tempfile_in(target.folder()))
            .map_err(|error| named(path, error))?;
        Ok(Self { path: path.into(), file, target: Some(target), earlier: None, bytes: 0 })
    }

    fn open(path: &Path, options: &mut OpenOptions) -> io::Result<Self> {
        let file =
            options.write(true).mode(0o600).open(path).map_err(|error| named(path, error))?;
        Ok(Self { path: path.into(), file, target: None, earlier: None, bytes: 0 })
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
            Some((whole, Target { path, old: Old::Stays })) => whole.persist_noclobber(path),
            Some((whole, Target { path, old: Old::Replaced })) => whole.persist(path),
            Some((whole, Target { path, old: Old::SetAside })) => {
                set_aside(&path)?;
                whole.persist(path)
            }
            None => Ok(()),
        };
        placed.map(|()| self.bytes).map_err(|failed| named(&self.path, failed.error))
    }
}

/// Takes the lock that says that a rocspan is writing the file. Says whether no other has it, and
/// the file is still at `path`. A file system without locks refuses nobody.
fn lock(file: &File, path: &Path) -> bool {
    let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
    !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))
        && identity(file.metadata()) == identity(fs::metadata(path))
}

/// Gives a file a numbered backup's name, as `mv --backup=numbered` would, and returns that. An
/// empty file is removed. Through a link, it is the link's target that moves.
pub fn set_aside(path: &Path) -> io::Result<Option<PathBuf>> {
    let Some(found) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
        return Ok(None);
    };
    let old = if path.is_symlink() { fs::canonicalize(path)? } else { path.into() };
    let backups = (1..u32::MAX).map(|number| old.with_added_extension(format!("~{number}~")));
    let moved = match backups.into_iter().find(|it| it.symlink_metadata().is_err()) {
        Some(backup) if found.len() > 0 => fs::rename(&old, &backup).map(|()| Some(backup)),
        _ => fs::remove_file(&old).map(|()| None),
    };
    moved.map_err(|error| named(path, error))
}

/// Whether the name is that of a file which was set aside.
pub(crate) fn is_backup(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"~")
}

pub(crate) fn make_folders_above(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|error| named(path, error))
}

/// Whether the name ends as those of Perfetto files do.
pub fn has_perfetto_name(path: &Path) -> bool {
    PERFETTO_EXTENSIONS.iter().any(|extension| has_extension(path, extension))
}

/// Whether the name ends as those of span files do.
pub fn has_spans_name(path: &Path) -> bool {
    has_extension(path, SPANS_EXTENSION)
}

/// Whether the name ends as those of Parquet files do.
pub fn has_parquet_name(path: &Path) -> bool {
    has_extension(path, PARQUET_EXTENSION)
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
    let ours = [
        PERFETTO_EXTENSIONS[0],
        PERFETTO_EXTENSIONS[1],
        SPANS_EXTENSION,
        "otlp",
        PARQUET_EXTENSION,
        "db",
    ];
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
