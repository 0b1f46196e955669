//! The pieces of a rotated trace that are whole, and the removal of the oldest.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::output_file::{OutputFile, Sealed};

/// Where a file that is written in its place is, and which file that is.
pub struct Place {
    path: PathBuf,
    found: Metadata,
}

impl Place {
    /// `None` for a file that has no name yet.
    pub fn of(file: &OutputFile) -> Option<Self> {
        (!file.is_staged()).then(|| Self::at(&fs::canonicalize(file.path()).ok()?))?
    }

    fn at(path: &Path) -> Option<Self> {
        Some(Self { path: path.into(), found: path.symlink_metadata().ok()? })
    }

    /// As it is now, unless another file has taken the name.
    fn again(&self) -> Option<Self> {
        let identity = |it: &Self| (it.found.dev(), it.found.ino());
        Self::at(&self.path).filter(|now| identity(now) == identity(self))
    }

    /// A new file may get the inode of one that was removed, so it must be unchanged too.
    fn remove_if_untouched(&self) -> io::Result<()> {
        let state = |it: &Self| (it.found.len(), it.found.mtime(), it.found.mtime_nsec());
        match self.again() {
            Some(now) if state(&now) == state(self) => fs::remove_file(&self.path),
            _ => Ok(()),
        }
    }
}

enum Whole {
    /// An export's pieces take their places together, once all are whole.
    Staged(Sealed),
    Placed {
        place: Option<Place>,
        bytes: u64,
    },
}

#[derive(Default)]
pub struct Shelf {
    /// By their numbers.
    pieces: BTreeMap<u32, Whole>,
    /// Why a piece could not be removed.
    pub fault: Option<String>,
}

impl Shelf {
    /// Takes a piece. `place` is from when it was opened.
    pub fn add(&mut self, number: u32, piece: Sealed, place: Option<Place>) -> io::Result<()> {
        let whole = match place {
            Some(place) => Whole::Placed { place: place.again(), bytes: piece.commit()? },
            None => Whole::Staged(piece),
        };
        self.pieces.insert(number, whole);
        Ok(())
    }

    /// Removes the pieces before this one.
    pub fn keep_from(&mut self, number: u32) {
        for (_, whole) in self.pieces.extract_if(..number, |_, _| true) {
            if let Whole::Placed { place: Some(place), .. } = whole
                && let Err(error) = place.remove_if_untouched()
            {
                self.fault = Some(format!("cannot remove {}: {error}", place.path.display()));
            }
        }
    }

    /// Puts every piece in its place, and returns their size.
    pub fn commit(self) -> io::Result<u64> {
        let commit = |whole| match whole {
            Whole::Staged(piece) => piece.commit(),
            Whole::Placed { bytes, .. } => Ok(bytes),
        };
        self.pieces.into_values().map(commit).sum()
    }
}
