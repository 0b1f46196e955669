//! How an output takes its place.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::output_file::{OutputFile, has_parquet_name, make_folders_above};
use crate::parquet::is_of_live_run;
use crate::pftrace::read::Signature;

/// How an output takes its place.
#[derive(Clone, Debug)]
pub enum Placing {
    /// Once it is whole, and never that of one of `inputs`.
    WhenWhole {
        /// The files that are being read.
        inputs: Vec<PathBuf>,
    },
    /// From the start, so that it outlives a crash.
    AtOnce,
}

impl Placing {
    /// Fails if `path` is an input, under any name.
    pub fn check(&self, path: &Path) -> io::Result<()> {
        let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let (Self::WhenWhole { inputs }, Some(existing)) = (self, identity(path)) else {
            return Ok(());
        };
        if inputs.iter().any(|input| identity(input) == Some(existing)) {
            let path = path.display();
            return Err(io::Error::other(format!("{path} is also an input: name another output")));
        }
        Ok(())
    }

    /// Opens the file, and makes the folders above it.
    pub fn open(&self, path: &Path) -> io::Result<OutputFile> {
        make_folders_above(path)?;
        self.open_in_existing_folder(path)
    }

    /// Opens the file.
    pub fn open_in_existing_folder(&self, path: &Path) -> io::Result<OutputFile> {
        self.check(path)?;
        match self {
            // An export can be made again, and a recording cannot.
            Self::WhenWhole { .. } if is_recording(path) => OutputFile::staged_over_recording(path),
            Self::WhenWhole { .. } => OutputFile::staged(path),
            Self::AtOnce => OutputFile::in_place(path),
        }
    }
}

fn is_recording(path: &Path) -> bool {
    let is_first = |signature: Signature| signature.generation == 0;
    path.is_file()
        && (Signature::of(path).is_some_and(is_first)
            || has_parquet_name(path) && is_of_live_run(path))
}
