//! A file's bytes, gzipped or not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::limits;

/// How much of a file is looked at to tell its format.
pub const HEAD_BYTES: u64 = 1 << 16;

/// Reads a file, and unpacks it if it is gzipped.
pub struct Content {
    bytes: Box<dyn Read + Send>,
    /// Shares its position with the file under `bytes`.
    file: File,
    len: u64,
    pub gzipped: bool,
}

impl Content {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        let mut buffered = BufReader::with_capacity(1 << 16, file.try_clone()?);
        let gzipped = buffered.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let bytes: Box<dyn Read + Send> = if gzipped {
            Box::new(Unpacked(MultiGzDecoder::new(buffered), 0))
        } else {
            Box::new(buffered)
        };
        Ok(Self { bytes, file, len, gzipped })
    }

    /// Some bytes of a file, as they are.
    pub fn open_part(path: &Path, part: &Range<u64>) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(part.start))?;
        let bytes = Box::new(file.try_clone()?.take(part.end.saturating_sub(part.start)));
        Ok(Self { bytes, file, len: part.end, gzipped: false })
    }

    /// Without a byte-order mark, and as UTF-8 if the mark was UTF-16's.
    pub fn open_text(path: &Path) -> io::Result<Self> {
        let raw = Self::open(path)?;
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(raw.bytes);
        Ok(Self { bytes: Box::new(text), ..raw })
    }

    /// The first bytes, up to `limit`.
    pub fn head(self, limit: u64) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.take(limit).read_to_end(&mut head)?;
        Ok(head)
    }

    /// How much of the file has been read, from 0 to 1.
    pub fn share_read(&self) -> f64 {
        (&self.file).stream_position().unwrap_or(0) as f64 / self.len.max(1) as f64
    }
}

/// With how much it has given.
struct Unpacked(MultiGzDecoder<BufReader<File>>, u64);

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1 += count as u64;
        limits::check_unpacked(self.0.get_mut().stream_position()?, self.1)?;
        Ok(count)
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}
