//! Tells what a file is from its content.

use std::io;
use std::path::Path;

use super::content::Content;
use super::csv::Header;

/// How much of a file is looked at.
const HEAD: u64 = 1 << 16;

pub enum Format {
    /// A SQLite database, which only its tables can tell more of.
    Database,
    /// One of rocprofv3's CSV tables.
    Csv(Header),
    /// Made by a profiler, and not read by us. It has a name: "a Perfetto file".
    Foreign(&'static str),
    /// Holds nothing that the files beside it do not.
    Derived(&'static str),
    Empty,
    Unknown,
}

impl Format {
    pub fn of(path: &Path) -> io::Result<Self> {
        let head = Content::open_text(path)?.head(HEAD)?;
        Ok(if head.trim_ascii().is_empty() {
            Self::Empty
        } else if head.starts_with(b"SQLite format 3\0") {
            Self::Database
        } else {
            Header::recognise(&head)
        })
    }
}
