//! The file that keeps what did not arrive.

use std::env::{current_dir, temp_dir};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rocspan_collector::sink::SinkError;

use crate::otlp::json_lines::line;
use crate::otlp::signal::{Parcel, Signal, counted};

/// Room for a full queue. It stops a long run whose every request is refused from filling a disk.
const MAX_BYTES: u64 = 8 << 30;

/// The file is made when it is first needed.
#[derive(Default)]
pub struct Unsent {
    file: Option<(File, PathBuf)>,
    bytes: u64,
    kept: u64,
    trouble: Option<String>,
}

impl Unsent {
    pub fn keep<S: Signal>(&mut self, parcel: &Parcel) {
        if self.trouble.is_none() {
            self.trouble = self.append::<S>(parcel).err().map(|error| error.to_string());
        }
    }

    /// What the user needs to know about the file.
    pub fn lines<S: Signal>(&self) -> impl Iterator<Item = String> {
        let kept = self.file.as_ref().filter(|_| self.kept > 0).map(|(_, path)| {
            let (items, path) = (counted::<S>(self.kept), path.display());
            format!("kept {items} for later: rocspan send {path} --otlp URL")
        });
        let trouble = self.trouble.as_ref();
        kept.into_iter().chain(trouble.map(|why| format!("cannot keep all that is unsent: {why}")))
    }

    fn append<S: Signal>(&mut self, parcel: &Parcel) -> Result<(), SinkError> {
        if self.bytes > MAX_BYTES {
            return Err(format!("the file has reached {} GiB", MAX_BYTES >> 30).into());
        }
        let (file, _) = match &self.file {
            Some(made) => made,
            None => {
                self.file.insert(current_dir().and_then(create).or_else(|_| create(temp_dir()))?)
            }
        };
        let line = line::<S>(parcel)?;
        file.write_all_at(&line, self.bytes).inspect_err(|_| _ = file.set_len(self.bytes))?;
        self.bytes += line.len() as u64;
        self.kept += parcel.items;
        Ok(())
    }
}

/// A new file that only its owner can read.
fn create(folder: PathBuf) -> io::Result<(File, PathBuf)> {
    let mut name = tempfile::Builder::new();
    Ok(name.prefix("rocspan-unsent-").suffix(".otlp.jsonl").tempfile_in(folder)?.keep()?)
}
