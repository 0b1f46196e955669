//! Opens a database without changing it, and asks it questions whose errors name the table.

use std::fmt::Display;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocspan_collector::record::{Interval, Nanos};
use rusqlite::functions::{Aggregate, FunctionFlags};
use rusqlite::types::{Null, ValueRef};
use rusqlite::{Connection, OpenFlags};
use tempfile::TempPath;

use crate::import::InputError;
use crate::import::content::Content;

pub struct Database {
    /// As the user named it.
    path: PathBuf,
    /// The plain copy of a gzipped file.
    unpacked: Option<Arc<TempPath>>,
    connection: Connection,
}

impl Database {
    /// `None` if the file is gzipped.
    pub fn open_plain(path: &Path) -> Result<Option<Self>, InputError> {
        let content = Content::open(path).map_err(|error| InputError::io(path, &error))?;
        (!content.gzipped).then(|| Self::connect(path, None)).transpose()
    }

    pub fn open(path: &Path) -> Result<Self, InputError> {
        if let Some(plain) = Self::open_plain(path)? {
            return Ok(plain);
        }
        let unpack = || {
            let mut copy = tempfile::Builder::new().prefix("rocspan-").tempfile()?;
            io::copy(&mut Content::open(path)?, &mut copy)?;
            Ok(Arc::new(copy.into_temp_path()))
        };
        Self::connect(path, Some(unpack().map_err(|error| InputError::io(path, &error))?))
    }

    fn connect(path: &Path, unpacked: Option<Arc<TempPath>>) -> Result<Self, InputError> {
        let plain = unpacked.as_deref().map_or(path, |copy| copy);
        check_length(plain).map_err(|cause| InputError::new(path, cause))?;
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(uri(plain), flags);
        let connection = connection.map_err(|error| InputError::new(path, error))?;
        Ok(Self { path: path.into(), unpacked, connection })
    }

    /// Why this is no database of rocpd, rpd or rocprof v1.
    pub fn refusal(&self) -> Result<Option<String>, InputError> {
        let tables = self.table_names()?;
        let is_rocpd = tables.iter().any(|table| table.starts_with("rocpd_metadata"));
        Ok(if is_rocpd || self.is_rpd()? || !self.rocprof_tables()?.is_empty() {
            None
        } else if tables.iter().any(|table| table.starts_with("compute_")) {
            Some("it is a database of rocprof-compute, which rocspan does not read".into())
        } else {
            Some("not a recording: it is a SQLite database without rocpd's tables".into())
        })
    }

    /// rocmProfileData's tables have rocpd's prefix too.
    pub fn is_rpd(&self) -> Result<bool, InputError> {
        let tables = self.table_names()?;
        Ok(["rocpd_api", "rocpd_op"].iter().all(|name| tables.iter().any(|table| table == name)))
    }

    /// Those of rocprof v1's tables that it has, with calls before work.
    pub fn rocprof_tables(&self) -> Result<Vec<&'static str>, InputError> {
        let tables = self.table_names()?;
        let has = |name: &&str| tables.iter().any(|table| table == name);
        Ok(["rocTX", "HSA", "HIP", "OPS", "KERN", "COPY"].into_iter().filter(has).collect())
    }

    pub fn unsuffixed(self) -> Tables {
        Tables { database: self, suffix: String::new() }
    }

    /// Each run has its own tables, told apart by a suffix. Returns the suffixes.
    pub fn runs(&self) -> Result<Vec<String>, InputError> {
        let suffix = |table: &String| table.strip_prefix("rocpd_metadata").map(String::from);
        Ok(self.table_names()?.iter().filter_map(suffix).collect())
    }

    fn table_names(&self) -> Result<Vec<String>, InputError> {
        let sql = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid";
        let names =
            |mut query: rusqlite::Statement<'_>| query.query_map([], |r| r.get(0))?.collect();
        self.connection.prepare(sql).and_then(names).map_err(|e| InputError::new(&self.path, e))
    }
}

/// SQLite would read the pages that are there, and fail only if a query strayed past them.
fn check_length(path: &Path) -> Result<(), String> {
    let len = path.metadata().map_err(|error| error.to_string())?.len();
    let head = Content::open(path).and_then(|content| content.head(100));
    let head = head.map_err(|error| error.to_string())?;
    let number =
        |at: std::ops::Range<usize>| head[at].iter().fold(0, |n, b| n << 8 | u64::from(*b));
    let expected = match head.len() {
        // The count of pages holds only if it was written with the change counter.
        100 if head[24..28] == head[92..96] => {
            number(28..32) * if number(16..18) == 1 { 1 << 16 } else { number(16..18) }
        }
        _ => 100,
    };
    if len < expected {
        return Err(format!("the file is cut off: it has {len} bytes, and needs {expected}"));
    }
    Ok(())
}

/// `immutable` takes no lock and leaves no file beside the database, so it suits read-only and
/// network folders. It would also ignore a journal, so it is left out where there is one.
fn uri(path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let has_journal = ["-wal", "-journal"].iter().any(|ending| {
        let journal = [bytes, ending.as_bytes()].concat();
        Path::new(std::ffi::OsStr::from_bytes(&journal)).metadata().is_ok_and(|m| m.len() > 0)
    });
    let escaped: String = bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
    format!("file:{escaped}?immutable={}", u8::from(!has_journal))
}

/// The tables of one run.
pub struct Tables {
    database: Database,
    suffix: String,
}

impl Tables {
    /// The same tables, for another thread.
    pub fn reopen(&self) -> Result<Self, InputError> {
        let database = Database::connect(&self.database.path, self.database.unpacked.clone())?;
        Ok(Self { database, suffix: self.suffix.clone() })
    }

    /// Turns to the tables of a run. A connection holds the schema of all runs, so one serves all.
    pub fn turn_to(&mut self, suffix: &str) -> Result<(), InputError> {
        suffix.clone_into(&mut self.suffix);
        let sql = "SELECT value FROM {rocpd_metadata} WHERE tag = 'schema_version'";
        let version = self.one(sql, |row| Ok(row.text(0).into_owned()))?;
        let version = version.as_deref().unwrap_or("none");
        if version.split('.').next() != Some("3") {
            let cause = format!("it has rocpd schema {version}, and rocspan reads schema 3.x");
            return Err(self.error(cause));
        }
        Ok(())
    }

    pub fn error(&self, cause: impl Display) -> InputError {
        InputError::new(&self.database.path, cause)
    }

    pub fn has(&self, table: &str) -> Result<bool, InputError> {
        let found = self.database.connection.table_exists(None, &*self.named(table));
        found.map_err(|error| self.error(error))
    }

    pub fn has_column(&self, table: &str, column: &str) -> Result<bool, InputError> {
        let found = self.database.connection.column_exists(None, &*self.named(table), column);
        found.map_err(|error| self.error(error))
    }

    /// `alias.column` for each of these that the table has, and `NULL` for the others.
    pub fn columns(&self, table: &str, alias: &str, names: &str) -> Result<String, InputError> {
        let column = |name| match self.has_column(table, name)? {
            true => Ok(format!("{alias}.{name}")),
            false => Ok("NULL".to_owned()),
        };
        Ok(names.split(", ").map(column).collect::<Result<Vec<_>, _>>()?.join(", "))
    }

    fn named(&self, table: &str) -> String {
        format!("{table}{}", self.suffix)
    }

    /// The number of rows, or more if their IDs have gaps.
    pub fn count(&self, table: &str) -> Result<u64, InputError> {
        let sql = format!("SELECT max(rowid) FROM {{{table}}}");
        Ok(self.one(&sql, |row| row.maybe(0))?.flatten().unwrap_or(0))
    }

    /// Runs a query that has one row at most.
    pub fn one<T>(
        &self,
        sql: &str,
        take: impl Fn(Row<'_>) -> Result<T, Fault>,
    ) -> Result<Option<T>, InputError> {
        let mut found = None;
        self.each_row(sql, |row| take(row).map(|value| found = Some(value)))?;
        Ok(found)
    }

    /// Runs a query in which tables stand in braces, without their suffix. Errors name the first.
    pub fn each_row(
        &self,
        sql: &str,
        mut take: impl FnMut(Row<'_>) -> Result<(), Fault>,
    ) -> Result<(), InputError> {
        let table = sql.split(['{', '}']).nth(1).unwrap_or_default();
        let failed = |cause: &dyn Display, row: Option<u64>| {
            let row = row.map(|row| format!(", row {row}")).unwrap_or_default();
            self.error(cause).at(format_args!("table {table}{row}"))
        };
        let mut query = self.prepare(sql).map_err(|cause| failed(&cause, None))?;
        let mut rows = query.raw_query();
        for number in 1.. {
            match rows.next().map_err(|error| failed(&error, Some(number)))? {
                Some(row) => take(Row(row)).map_err(|cause| failed(&cause, Some(number)))?,
                None => break,
            }
        }
        Ok(())
    }

    /// Gives `function` these columns of each row.
    pub fn aggregate<A: UnwindSafe + RefUnwindSafe + Send>(
        &self,
        table: &str,
        columns: &str,
        function: impl Aggregate<A, Null> + Send + 'static,
    ) -> Result<(), InputError> {
        let run = || -> Result<(), Fault> {
            let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY;
            self.database.connection.create_aggregate_function("take", -1, flags, function)?;
            let mut query = self.prepare(&format!("SELECT take({columns}) FROM {{{table}}}"))?;
            Ok(query.query_row([], |_| Ok(()))?)
        };
        run().map_err(|cause| self.error(cause).at(format_args!("table {table}")))
    }

    fn prepare(&self, sql: &str) -> Result<rusqlite::Statement<'_>, Fault> {
        let suffix = self.suffix.replace('`', "``");
        let sql = sql.replace('{', "`").replace('}', &format!("{suffix}`"));
        self.database.connection.prepare(&sql).map_err(|error| match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.into(),
            other => other.into(),
        })
    }
}

/// What is wrong with a row.
pub type Fault = Box<dyn std::error::Error>;

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a rusqlite::Row<'a>);

impl<'a> Row<'a> {
    /// SQLite's integers are signed, so those from 2^63 on are stored as negative ones.
    #[inline]
    pub fn maybe<T: TryFrom<u64>>(self, column: usize) -> Result<Option<T>, Fault> {
        match self.0.get_ref_unwrap(column) {
            ValueRef::Null => Ok(None),
            ValueRef::Integer(value) => match T::try_from(value.cast_unsigned()) {
                Ok(value) => Ok(Some(value)),
                Err(_) => Err(self.fault(column, "is out of range")),
            },
            _ => Err(self.fault(column, "is not a whole number")),
        }
    }

    #[inline]
    pub fn whole<T: TryFrom<u64>>(self, column: usize) -> Result<T, Fault> {
        self.maybe(column)?.ok_or_else(|| self.fault(column, "is empty"))
    }

    pub fn time(self, column: usize) -> Result<Nanos, Fault> {
        Ok(self.whole::<i64>(column)?.cast_unsigned())
    }

    /// From this column and the next.
    pub fn interval(self, column: usize) -> Result<Interval, Fault> {
        Ok(Interval::new(self.time(column)?, self.time(column + 1)?))
    }

    pub fn real(self, column: usize) -> Result<f64, Fault> {
        Ok(self.0.get::<_, Option<f64>>(column)?.unwrap_or(0.0))
    }

    /// Empty if the cell is.
    #[inline]
    pub fn bytes(self, column: usize) -> &'a [u8] {
        self.0.get_ref_unwrap(column).as_bytes().unwrap_or_default()
    }

    pub fn text(self, column: usize) -> std::borrow::Cow<'a, str> {
        String::from_utf8_lossy(self.bytes(column))
    }

    pub fn cells(self) -> impl Iterator<Item = ValueRef<'a>> {
        (0..self.0.as_ref().column_count()).map(move |column| self.0.get_ref_unwrap(column))
    }

    #[cold]
    fn fault(self, column: usize, cause: &str) -> Fault {
        format!("{} {cause}", self.0.as_ref().column_name(column).unwrap_or_default()).into()
    }
}
