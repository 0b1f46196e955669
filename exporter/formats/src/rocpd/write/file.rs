//! A database on its way into an [`OutputFile`].
//!
//! A live one grows in its place, through a write-ahead log, so that it is whole at each commit.
//! An export is built in a file without a name, and copied once it is done.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::batch::Batch;
use crate::naming::Placing;
use crate::output_file::{OutputFile, Sealed, is_stream, named, set_aside};

/// The `application_id` of an export, which may be replaced since it can be made again.
const EXPORT: [u8; 4] = *b"rspx";
const APPLICATION_ID_AT: u64 = 68;
/// What SQLite adds to a database's name for the files that it keeps beside it.
const COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];
const FLAGS: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

pub struct DatabaseFile {
    /// It is dropped first, since closing any handle of a file ends SQLite's locks on it.
    connection: Connection,
    file: OutputFile,
    /// Where it is built, unless that is `file`.
    scratch: Option<File>,
}

impl DatabaseFile {
    /// Starts the first transaction, with the statements of `schema` in it.
    pub fn create(path: &Path, placing: &Placing, schema: &str) -> io::Result<Self> {
        let file = placing.open(path)?;
        let path = file.path().to_owned();
        let (connection, scratch) = if file.is_staged() || is_stream(&path) {
            let (connection, scratch) = unnamed(&path).map_err(|error| named(&path, error))?;
            (connection, Some(scratch))
        } else {
            move_companions(&path, file.earlier())?;
            (in_place(&path).map_err(|error| failed(&path, error))?, None)
        };
        connection.set_prepared_statement_cache_capacity(Batch::STATEMENTS);
        let database = Self { connection, file, scratch };
        database.run(&format!("BEGIN; {schema}"))?;
        Ok(database)
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Whether what is committed outlives this process.
    pub fn is_in_place(&self) -> bool {
        self.scratch.is_none()
    }

    pub fn run(&self, sql: &str) -> io::Result<()> {
        self.connection.execute_batch(sql).map_err(|error| failed(self.path(), error))
    }

    pub fn insert(&self, batch: &mut Batch) -> io::Result<()> {
        batch.unload(&self.connection).map_err(|error| failed(self.path(), error))
    }

    /// Ends the transaction, and starts the next. The log is copied into the file, so that a copy
    /// of that alone is nearly always whole too. If there is no room for that, the log still counts.
    pub fn commit(&self) -> io::Result<()> {
        self.run("COMMIT")?;
        _ = self.run("PRAGMA wal_checkpoint");
        self.run("BEGIN")
    }

    pub fn close(self) -> io::Result<Closed> {
        self.run("COMMIT")?;
        // Back to one plain file. That fails while another program reads it, and does no harm.
        _ = self.run("PRAGMA journal_mode = OFF");
        let Self { connection, mut file, scratch } = self;
        let (path, is_staged) = (file.path().to_owned(), file.is_staged());
        connection.close().map_err(|(_, error)| failed(&path, error))?;
        let bytes = match scratch {
            Some(mut scratch) => {
                scratch.rewind()?;
                io::copy(&mut BufReader::with_capacity(1 << 20, scratch), &mut file)?
            }
            None => fs::metadata(&path).map_or(0, |found| found.len()),
        };
        Ok(Closed { sealed: file.seal()?, path, bytes, is_staged })
    }
}

/// A whole database that may have yet to take its name.
pub struct Closed {
    sealed: Sealed,
    pub path: PathBuf,
    pub bytes: u64,
    is_staged: bool,
}

impl Closed {
    /// Puts it in its place. Returns where the recording that was there is now.
    pub fn commit(self) -> io::Result<Option<PathBuf>> {
        let mut earlier = None;
        if self.is_staged {
            earlier = if is_export(&self.path) { None } else { set_aside(&self.path)? };
            move_companions(&self.path, earlier.as_deref())?;
        }
        self.sealed.commit().map(|_| earlier)
    }
}

fn unnamed(output: &Path) -> io::Result<(Connection, File)> {
    let output = std::path::absolute(output)?;
    let folder = output.parent().filter(|_| !is_stream(&output));
    let folder = folder.map_or_else(std::env::temp_dir, Into::into);
    let scratch = tempfile::Builder::new().prefix(".rocspan-").tempfile_in(folder)?;
    let id = u32::from_be_bytes(EXPORT);
    let settings = format!("PRAGMA journal_mode = OFF; PRAGMA application_id = {id}");
    let connection = open_alone(scratch.path(), &settings).map_err(io::Error::other)?;
    Ok((connection, scratch.into_file()))
}

fn in_place(path: &Path) -> rusqlite::Result<Connection> {
    // The first page is written without a journal, which a kill would leave behind.
    const LOGGED: &str = "PRAGMA journal_mode = OFF; PRAGMA journal_mode = WAL";
    // A relative name might start with `file:`, which SQLite takes for a URI.
    let path = Path::new(".").join(path);
    let shared = || {
        let connection = set_up(Connection::open_with_flags(&path, FLAGS)?, LOGGED)?;
        connection.execute_batch("BEGIN IMMEDIATE; COMMIT").map(|()| connection)
    };
    // Lustre may have no locks, and on NFS the file's own lock stands in the way of SQLite's.
    // Other programs then cannot lock it either, and so leave it alone.
    shared().or_else(|_| open_alone(&path, LOGGED))
}

/// Takes no locks.
fn open_alone(path: &Path, settings: &str) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags_and_vfs(path, FLAGS, "unix-none")?;
    set_up(connection, &format!("PRAGMA locking_mode = EXCLUSIVE; {settings}"))
}

/// Nothing waits, for the disk or for another program.
fn set_up(connection: Connection, settings: &str) -> rusqlite::Result<Connection> {
    connection.busy_timeout(Duration::ZERO)?;
    connection.execute_batch(&format!("PRAGMA synchronous = OFF; {settings}"))?;
    Ok(connection)
}

fn is_export(path: &Path) -> bool {
    let mut id = [0; 4];
    File::open(path).and_then(|file| file.read_exact_at(&mut id, APPLICATION_ID_AT)).is_ok()
        && id == EXPORT
}

/// The log of a killed run holds its last rows, and would ruin another database of that name. So
/// it follows its own to `earlier`, or is removed if that is gone.
fn move_companions(path: &Path, earlier: Option<&Path>) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    for ending in COMPANIONS {
        let beside = |path: &Path| {
            let mut name = path.as_os_str().to_owned();
            name.push(ending);
            PathBuf::from(name)
        };
        let old = beside(&path);
        match earlier.map_or_else(|| fs::remove_file(&old), |new| fs::rename(&old, beside(new))) {
            Err(error) if old.exists() => return Err(named(&old, error)),
            _ => {}
        }
    }
    Ok(())
}

fn failed(path: &Path, cause: impl Display) -> io::Error {
    named(path, io::Error::other(cause.to_string()))
}
