//! The file that keeps what did not arrive.

use std::env::{current_dir, temp_dir};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::otlp::signal::{EncodedRequest, Encoding, Signal, counted};

/// Room for a full queue. It stops a long run whose every request is refused from filling a disk.
const MAX_BYTES: u64 = 8 << 30;

/// The file is made when it is first needed.
#[derive(Default)]
pub struct Unsent {
    file: Option<(File, PathBuf)>,
    bytes: u64,
    kept: u64,
    /// Why the file could not be written. Nothing more is tried after that.
    error: Option<io::Error>,
}

impl Unsent {
    pub fn keep<S: Signal>(&mut self, request: &EncodedRequest) {
        if self.error.is_none() {
            self.error = self.append::<S>(request).err();
        }
    }

    /// Removes the file. A later request begins another.
    pub fn discard(&mut self) {
        if let Some((_, path)) = std::mem::take(self).file {
            _ = std::fs::remove_file(path);
        }
    }

    /// What the user needs to know about the file.
    pub fn lines<S: Signal>(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some((_, path)) = &self.file
            && self.kept > 0
        {
            let (items, path) = (counted::<S>(self.kept), path.display());
            lines.push(format!("kept {items} for later: rocspan send {path} --otlp URL"));
        }
        if let Some(error) = &self.error {
            lines.push(format!("cannot keep all that is unsent: {error}"));
        }
        lines
    }

    fn append<S: Signal>(&mut self, request: &EncodedRequest) -> io::Result<()> {
        if self.bytes > MAX_BYTES {
            return Err(io::Error::other(format!("the file has reached {} GiB", MAX_BYTES >> 30)));
        }
        let (file, _) = match &self.file {
            Some(made) => made,
            None => {
                self.file.insert(current_dir().and_then(create).or_else(|_| create(temp_dir()))?)
            }
        };
        let mut line = Vec::from(request.body_in::<S>(Encoding::Json)?);
        line.push(b'\n');
        // A failed write must leave no half line, at which `rocspan send` would report a fault.
        file.write_all_at(&line, self.bytes).inspect_err(|_| _ = file.set_len(self.bytes))?;
        self.bytes += line.len() as u64;
        self.kept += request.items;
        Ok(())
    }
}

/// A new file that only its owner can read.
fn create(folder: PathBuf) -> io::Result<(File, PathBuf)> {
    let mut name = tempfile::Builder::new();
    Ok(name.prefix("rocspan-unsent-").suffix(".otlp.jsonl").tempfile_in(folder)?.keep()?)
}
