//! Doubles the quotes that rocprofv3 leaves single within a name, on the way to the parser.
//!
//! A row has one such text. The cells around it have no separator in them, so it is what is left
//! between those.

use std::io::{self, BufRead, BufReader, Read};

use memchr::{memchr_iter, memchr2, memrchr_iter};

use crate::import::content::Content;
use crate::import::limits::{MAX_RECORD_BYTES, too_long};

/// Gives one line at a time, so the parser is never far ahead.
pub struct Lines {
    content: BufReader<Content>,
    delimiter: u8,
    /// How many cells stand before the text and after it.
    around_text: Option<(usize, usize)>,
    line: Vec<u8>,
    given: usize,
    /// The last line ended within a cell.
    in_quotes: bool,
    /// How many bytes the parser has had beyond the file's.
    pub added: u64,
    /// What it has had of the current row.
    pub row_bytes: usize,
    /// It has asked for more than there is.
    pub ended: bool,
}

impl Lines {
    pub fn new(content: Content, delimiter: u8, around_text: Option<(usize, usize)>) -> Self {
        let content = BufReader::with_capacity(1 << 16, content);
        let (line, given, in_quotes, added, row_bytes, ended) = Default::default();
        Self { content, delimiter, around_text, line, given, in_quotes, added, row_bytes, ended }
    }

    pub fn share_read(&self) -> f64 {
        self.content.get_ref().share_read()
    }

    fn next_line(&mut self) -> io::Result<()> {
        self.line.clear();
        self.given = 0;
        loop {
            let ahead = self.content.fill_buf()?;
            let end = memchr2(b'\n', b'\r', ahead);
            let len = end.map_or(ahead.len(), |at| at + 1);
            self.line.extend_from_slice(&ahead[..len]);
            self.content.consume(len);
            self.row_bytes += len;
            if self.row_bytes > MAX_RECORD_BYTES {
                return Err(too_long("the row"));
            }
            if end.is_some() || len == 0 {
                break;
            }
        }
        let (in_quotes, is_sound) = scan(&self.line, self.in_quotes, self.delimiter);
        let may_mend = !self.in_quotes && (in_quotes || !is_sound);
        let mended = may_mend.then(|| self.mended()).flatten();
        self.in_quotes = in_quotes && mended.is_none();
        if let Some(mended) = mended {
            self.added += (mended.len() - self.line.len()) as u64;
            self.line = mended;
        }
        Ok(())
    }

    fn mended(&self) -> Option<Vec<u8>> {
        let ((before, after), line) = (self.around_text?, self.line.trim_ascii_end());
        let start = match before.checked_sub(1) {
            Some(last) => memchr_iter(self.delimiter, line).nth(last)? + 1,
            None => 0,
        };
        let end = match after.checked_sub(1) {
            Some(last) => memrchr_iter(self.delimiter, line).nth(last)?,
            None => line.len(),
        };
        let cell = line.get(start..end)?;
        let text = cell.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        if scan(cell, false, self.delimiter) == (false, true) {
            return None;
        }
        let doubled = text.split(|byte| *byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
        Some([&line[..=start], &doubled, &self.line[end - 1..]].concat())
    }
}

/// Whether the line ends within a cell, and whether all quotes but doubled ones are at cells' ends.
#[inline]
fn scan(line: &[u8], mut in_quotes: bool, delimiter: u8) -> (bool, bool) {
    let (mut quotes, mut is_sound) = (memchr_iter(b'"', line), true);
    while let Some(at) = quotes.next() {
        match line.get(at + 1) {
            _ if !in_quotes => {
                in_quotes = at == 0 || line[at - 1] == delimiter;
                is_sound &= in_quotes;
            }
            Some(b'"') => _ = quotes.next(),
            next => {
                in_quotes = false;
                is_sound &= next.is_none_or(|it| [delimiter, b'\r', b'\n'].contains(it));
            }
        }
    }
    (in_quotes, is_sound)
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given == self.line.len() {
            self.next_line()?;
        }
        let count = (&self.line[self.given..]).read(buffer)?;
        self.given += count;
        self.ended = count == 0;
        Ok(count)
    }
}
