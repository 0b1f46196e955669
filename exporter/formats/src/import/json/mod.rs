//! Walks through JSON of any size.
//!
//! The objects and arrays that make a file large are stepped through here, and each record in them
//! is parsed by `serde_json` from memory, which is several times as fast as from a stream.

mod args;
mod item;
mod repair;
mod values;

use std::io::Read as _;
use std::path::Path;

pub use args::Args;
use encoding_rs::{Decoder, UTF_8};
pub use item::Item;
pub use repair::BROKEN;
use serde::de::{DeserializeOwned, IgnoredAny};
pub use values::{Real, Str, Time, Whole};

use super::InputError;
use super::content::Content;
use super::limits::{MAX_NESTING, MAX_RECORD_BYTES, too_long};
use crate::import::importer::InputFile;

/// How much is read at a time.
const BLOCK: usize = 1 << 18;
const CUT_OFF: &str = "the file is cut off";

pub type Read<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub struct Walker {
    content: Content,
    decoder: Decoder,
    block: Vec<u8>,
    text: String,
    /// Where the walk is in `text`, and how much of the file came before `text`.
    at: usize,
    before: u64,
    ended: bool,
    depth: usize,
}

/// Calls `each` at each document of a file: files that were joined with `cat` have several.
pub fn documents(
    file: &InputFile,
    mut each: impl FnMut(&mut Walker) -> Read,
) -> Result<(), InputError> {
    let mut walker = Walker::open(&file.path).map_err(|error| file.error(error))?;
    let mut walk = || -> Read {
        while walker.peek()?.is_some() {
            each(&mut walker)?;
        }
        Ok(())
    };
    walk().map_err(|fault| walker.locate(file, fault))
}

impl Walker {
    pub fn open(path: &Path) -> Read<Self> {
        let (block, text, at, before, ended, depth) = Default::default();
        let (content, decoder) = (Content::open(path)?, UTF_8.new_decoder());
        Ok(Self { content, decoder, block, text, at, before, ended, depth })
    }

    pub fn share_read(&self) -> f64 {
        self.content.share_read()
    }

    /// How much text has been passed.
    pub fn offset(&self) -> u64 {
        self.before + self.at as u64
    }

    /// Moves on to an offset that another walker gave.
    pub fn jump_to(&mut self, offset: u64) -> Read {
        self.pass(offset, |_| {})
    }

    /// The first byte of what comes next.
    pub fn peek(&mut self) -> Read<Option<u8>> {
        loop {
            let rest = self.text.as_bytes()[self.at..].trim_ascii_start();
            self.at = self.text.len() - rest.len();
            if !rest.is_empty() || self.ended {
                return Ok(rest.first().copied());
            }
            self.refill()?;
        }
    }

    /// Passes this byte, if it comes next.
    pub fn pass_over(&mut self, byte: u8) -> Read {
        self.at += usize::from(self.peek()? == Some(byte));
        Ok(())
    }

    /// Calls `each` with each key in lower case. It must read or skip the value.
    pub fn object(&mut self, mut each: impl FnMut(&mut Self, &str) -> Read) -> Read {
        self.members(b'{', b'}', |walker| {
            let key = walker.value::<String>()?.to_ascii_lowercase();
            walker.expect(b':')?;
            each(walker, &key)
        })
    }

    /// Calls `each` at each element, which it must read or skip.
    pub fn array(&mut self, each: impl FnMut(&mut Self) -> Read) -> Read {
        self.members(b'[', b']', each)
    }

    /// Calls `take` with each element of an array.
    pub fn items(&mut self, mut take: impl FnMut(&Item<'_>) -> Read) -> Read {
        self.array(|walker| walker.item(&mut take))
    }

    /// Gives `take` the next value. It must parse that first, and may be called again if it cannot.
    pub fn item<T>(&mut self, mut take: impl FnMut(&Item<'_>) -> Read<T>) -> Read<T> {
        self.peek()?;
        loop {
            let rest = &self.text[self.at..];
            let item = Item::new(rest, self.ended);
            let (taken, len) = (take(&item), item.len());
            let Err(fault) = taken else {
                self.at += len;
                return taken;
            };
            let json = fault.downcast_ref::<serde_json::Error>();
            if len > 0 || self.ended || rest.len() > MAX_RECORD_BYTES {
                let Some(json) = json else { return Err(fault) };
                let cause = match json.is_eof() {
                    true if self.ended => CUT_OFF.into(),
                    true => return Err(too_long("a record").into()),
                    false => item::cause(json),
                };
                self.at += item::offset_of(json, rest);
                return Err(cause.into());
            }
            self.refill()?;
        }
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Read<T> {
        self.item(|item| item.parse())
    }

    pub fn skip(&mut self) -> Read {
        match self.peek()? {
            Some(b'{') => self.object(|walker, _| walker.skip()),
            Some(b'[') => self.array(Self::skip),
            _ => self.value().map(|IgnoredAny| ()),
        }
    }

    /// A fault as an error that names the line and column where the walk stopped.
    pub fn locate(&self, file: &InputFile, fault: Box<dyn std::error::Error>) -> InputError {
        let error = match fault.downcast::<InputError>() {
            Ok(located) => return *located,
            Err(fault) => match fault.downcast_ref() {
                Some(error) => return InputError::io(&file.path, error),
                None => file.error(fault),
            },
        };
        let (mut line, mut column) = (1, 1);
        let count = |text: &str| match text.rsplit_once('\n') {
            Some((_, last)) => (line, column) = (line + text.matches('\n').count(), last.len() + 1),
            None => column += text.len(),
        };
        match Self::open(&file.path).and_then(|mut again| again.pass(self.offset(), count)) {
            Ok(()) => error.at(format_args!("line {line}, column {column}")),
            Err(_) => error,
        }
    }

    /// `null` has no members.
    fn members(&mut self, open: u8, close: u8, mut each: impl FnMut(&mut Self) -> Read) -> Read {
        if self.peek()? == Some(b'n') {
            return self.value();
        }
        self.expect(open)?;
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(format!("it is nested deeper than the limit of {MAX_NESTING}").into());
        }
        let mut first = true;
        while self.peek()? != Some(close) {
            if !std::mem::take(&mut first) {
                self.expect(b',')?;
            }
            each(self)?;
        }
        self.depth -= 1;
        self.expect(close)
    }

    fn expect(&mut self, byte: u8) -> Read {
        if self.peek()?.ok_or(CUT_OFF)? != byte {
            return Err(format!("expected `{}`", char::from(byte)).into());
        }
        self.at += 1;
        Ok(())
    }

    fn pass(&mut self, offset: u64, mut see: impl FnMut(&str)) -> Read {
        loop {
            let end = self.text.len().min(offset.saturating_sub(self.before) as usize);
            see(self.text.get(self.at..end).ok_or("the file has changed")?);
            self.at = end;
            if self.offset() == offset || self.ended {
                return Ok(());
            }
            self.refill()?;
        }
    }

    /// At least doubles what lies ahead, so that a long record is not parsed again and again.
    fn refill(&mut self) -> Read {
        self.text.drain(..self.at);
        self.before += std::mem::take(&mut self.at) as u64;
        let wanted = self.text.len().clamp(BLOCK, MAX_RECORD_BYTES / 2);
        self.block.clear();
        self.ended = self.content.by_ref().take(wanted as u64).read_to_end(&mut self.block)? == 0;
        self.text.reserve(self.decoder.max_utf8_buffer_length(self.block.len()).unwrap_or(0));
        _ = self.decoder.decode_to_string(&self.block, &mut self.text, self.ended);
        Ok(())
    }
}
