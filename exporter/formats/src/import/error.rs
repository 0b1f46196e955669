//! What is wrong with an input.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

/// Why an input cannot be read.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    /// The file or folder.
    pub path: PathBuf,
    /// Where in it, such as `line 12`.
    pub place: Option<String>,
    /// What is wrong, and what to do about it where that is known.
    pub cause: String,
}

impl InputError {
    pub(crate) fn new(path: &Path, cause: impl Display) -> Self {
        Self { path: path.into(), place: None, cause: cause.to_string() }
    }

    pub(crate) fn io(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::new(path, "the file is cut off"),
            _ => Self::new(path, error),
        }
    }

    pub(crate) fn at(self, place: impl Display) -> Self {
        Self { place: Some(place.to_string()), ..self }
    }
}

impl Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(place) = &self.place {
            write!(f, ", {place}")?;
        }
        write!(f, ": {}", self.cause)
    }
}
