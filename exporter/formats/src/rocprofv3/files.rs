//! Puts the files in their places: as they grow when live, and else all together at the end.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self};
use std::path::{Path, PathBuf};

use indicatif::DecimalBytes;

use super::spool::{Spool, Spooled};
use crate::naming::Placing;
use crate::output_file::{OutputFile, Sealed, named};

pub struct Files {
    placing: Placing,
    spool: Spool,
    /// The files that grow in their places.
    open: BTreeMap<PathBuf, OutputFile>,
    /// Those that are whole, and wait for the end.
    waiting: Vec<(PathBuf, Vec<Spooled>)>,
    /// The sizes of those that are in their places.
    written: BTreeMap<PathBuf, u64>,
}

/// `out_kernel_trace.csv` from `out`.
pub fn with_ending(prefix: &Path, ending: &str) -> PathBuf {
    let mut name = prefix.as_os_str().to_owned();
    name.push(format!("_{ending}"));
    name.into()
}

impl Files {
    pub fn new(spool: File, placing: Placing) -> Self {
        let (open, waiting, written) = Default::default();
        Self { placing, spool: Spool::new(spool), open, waiting, written }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.placing, Placing::AtOnce)
    }

    /// Frees the memory of a part of the file at `path`.
    pub fn store(&mut self, path: &Path, part: &mut Spooled) -> io::Result<()> {
        self.spool.store(part).map_err(|error| named(path, error))
    }

    /// The same for a file that only ever grows at its end, and so can be read while it does.
    pub fn append(&mut self, path: &Path, text: &mut Spooled) -> io::Result<()> {
        if !self.is_live() {
            return self.store(path, text);
        }
        let mut file = self.open.remove(path).map_or_else(|| self.placing.open(path), Ok)?;
        file.write_whole(&std::mem::take(&mut text.tail))?;
        self.open.insert(path.into(), file);
        Ok(())
    }

    /// Ends such a file, all of whose `text` has been appended.
    pub fn close(&mut self, path: &Path, text: Spooled) -> io::Result<()> {
        match self.open.remove(path) {
            Some(file) => drop(self.written.insert(path.into(), file.commit()?)),
            None => self.replace(path.into(), vec![text])?,
        }
        Ok(())
    }

    /// Takes a whole file. Whoever reads the path meanwhile finds the old one or the new.
    pub fn replace(&mut self, path: PathBuf, mut parts: Vec<Spooled>) -> io::Result<()> {
        self.placing.check(&path)?;
        if self.is_live() {
            let bytes = self.seal(&path, &parts)?.commit()?;
            self.written.insert(path, bytes);
        } else {
            parts.iter_mut().try_for_each(|part| self.store(&path, part))?;
            self.waiting.push((path, parts));
        }
        Ok(())
    }

    /// Replaces nothing until all that waits is written.
    pub fn commit(&mut self) -> io::Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let sealed = waiting.iter().map(|(path, parts)| self.seal(path, parts));
        for (sealed, (path, _)) in sealed.collect::<io::Result<Vec<_>>>()?.into_iter().zip(waiting)
        {
            self.written.insert(path, sealed.commit()?);
        }
        Ok(())
    }

    pub fn has_written(&self, path: &Path) -> bool {
        self.written.contains_key(path)
    }

    /// `7 files, 1.2 MB`.
    pub fn tally(&self) -> String {
        let noun = if self.written.len() == 1 { "file" } else { "files" };
        format!("{} {noun}, {}", self.written.len(), DecimalBytes(self.written.values().sum()))
    }

    fn seal(&self, path: &Path, parts: &[Spooled]) -> io::Result<Sealed> {
        let mut file = Placing::WhenWhole { inputs: Vec::new() }.open(path)?;
        parts.iter().try_for_each(|part| self.spool.copy(part, &mut file))?;
        file.seal()
    }
}

/// rocprofv3 lets processes of one name overwrite each other. Here the later ones get their ID.
pub fn prefixes_to_try(asked: &Path, pid: u32) -> impl Iterator<Item = PathBuf> + use<> {
    let asked = asked.to_owned();
    (0..).map(move |attempt| match attempt {
        0 => asked.clone(),
        1 => with_ending(&asked, &pid.to_string()),
        _ => with_ending(&asked, &format!("{pid}-{attempt}")),
    })
}

/// Says that so many processes did not get the name that was asked for.
pub fn note_of_renaming(renamed: u64) -> Option<String> {
    let all = Some(renamed + 1).filter(|all| *all > 1)?;
    Some(format!(
        "{all} processes were given one name: all but the first have their ID added to it"
    ))
}
