//! Many growing texts in one temporary file, so that neither memory nor descriptors run out.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// How much of one text gathers in memory before it is moved out.
pub const BUFFER: usize = 1 << 16;

pub struct Spool {
    file: File,
    len: u64,
}

/// A text, whose start may be in the spool.
#[derive(Clone, Default)]
pub struct Spooled {
    stored: Vec<Range<u64>>,
    /// What follows that.
    pub tail: Vec<u8>,
}

impl Spooled {
    pub fn is_empty(&self) -> bool {
        self.stored.is_empty() && self.tail.is_empty()
    }

    pub fn len(&self) -> u64 {
        self.stored.iter().map(|part| part.end - part.start).sum::<u64>() + self.tail.len() as u64
    }
}

impl From<Vec<u8>> for Spooled {
    fn from(tail: Vec<u8>) -> Self {
        Self { stored: Vec::new(), tail }
    }
}

impl Spool {
    pub fn new(file: File) -> Self {
        Self { file, len: 0 }
    }

    /// Moves the text's tail out of memory.
    pub fn store(&mut self, text: &mut Spooled) -> io::Result<()> {
        let tail = std::mem::take(&mut text.tail);
        self.file.write_all(&tail)?;
        text.stored.push(self.len..self.len + tail.len() as u64);
        self.len += tail.len() as u64;
        Ok(())
    }

    pub fn copy(&self, text: &Spooled, out: &mut impl Write) -> io::Result<()> {
        let mut bytes = Vec::new();
        for part in &text.stored {
            bytes.resize((part.end - part.start) as usize, 0);
            self.file.read_exact_at(&mut bytes, part.start)?;
            out.write_all(&bytes)?;
        }
        out.write_all(&text.tail)
    }
}
