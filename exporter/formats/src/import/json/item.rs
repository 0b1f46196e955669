//! One record of a JSON file, parsed where it lies.

use std::cell::{Cell, OnceCell};

use serde::Deserialize;
use serde_json::Deserializer;

use super::{CUT_OFF, Read};

/// Text that starts with a value.
pub struct Item<'a> {
    pub(super) text: &'a str,
    /// The file has no more than this.
    pub(super) complete: bool,
    pub(super) len: Cell<usize>,
    mended: OnceCell<String>,
    pub(super) repaired: OnceCell<String>,
}

impl<'a> Item<'a> {
    pub(super) fn new(text: &'a str, complete: bool) -> Self {
        Self {
            text,
            complete,
            len: Cell::new(0),
            mended: OnceCell::new(),
            repaired: OnceCell::new(),
        }
    }

    /// The value's length, or 0 if it has not been parsed.
    pub(super) fn len(&self) -> usize {
        self.len.get()
    }

    /// Where that fails, it is tried again as [`parse_mended`](Self::parse_mended) does.
    #[inline]
    pub fn parse<'b, T: Deserialize<'b>>(&'b self) -> Read<T> {
        if self.mended.get().is_some() {
            return self.parse_mended();
        }
        self.as_written().or_else(|fault| match fault.downcast_ref::<serde_json::Error>() {
            Some(error) if !error.is_eof() => self.parse_mended().map_err(|_| fault),
            _ => Err(fault),
        })
    }

    /// With its keys in lower case, and with `NaN` and `inf`, which profilers write bare, quoted.
    pub fn parse_mended<'b, T: Deserialize<'b>>(&'b self) -> Read<T> {
        let Some((mended, len)) = mend(self.text) else { return self.as_written() };
        self.len.set(len);
        Ok(serde_json::from_str(self.mended.get_or_init(|| mended))?)
    }

    #[inline]
    pub(super) fn as_written<T: Deserialize<'a>>(&self) -> Read<T> {
        let mut values = Deserializer::from_str(self.text).into_iter();
        let value = values.next().ok_or(CUT_OFF)??;
        // More digits may follow a number that ends where the text does.
        if values.byte_offset() == self.text.len() && !self.complete {
            return Err(super::too_long("a record").into());
        }
        self.len.set(values.byte_offset());
        Ok(value)
    }
}

/// Also returns the value's length. `None` if its end is not there. This works on the text,
/// which keeps every digit of a number.
fn mend(text: &str) -> Option<(String, usize)> {
    let (mut mended, mut rest, mut depth) = (String::new(), text, 0_usize);
    loop {
        let token = rest.split_at(token_len(rest)?);
        match token {
            ("{" | "[", _) => depth += 1,
            ("}" | "]", _) => depth = depth.checked_sub(1)?,
            _ => {}
        }
        match token {
            (key, after) if key.starts_with('"') && after.trim_start().starts_with(':') => {
                mended += &key.to_ascii_lowercase();
            }
            (word, _) if word.parse().is_ok_and(|number: f64| !number.is_finite()) => {
                mended.extend(["\"", word, "\""]);
            }
            (other, _) => mended += other,
        }
        rest = token.1;
        if depth == 0 {
            return Some((mended, text.len() - rest.len()));
        }
    }
}

/// Of a string, a bare word or number, or any other character.
fn token_len(text: &str) -> Option<usize> {
    let Some(string) = text.strip_prefix('"') else {
        let word = text.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))?;
        return Some(word.max(text.ceil_char_boundary(1)));
    };
    let mut escaped = false;
    let closes = |byte| {
        let is_plain = !escaped;
        escaped = is_plain && byte == b'\\';
        is_plain && byte == b'"'
    };
    Some(string.bytes().position(closes)? + 2)
}

/// The message without its place, which counts from the record and not from the file.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    cause.chars().take(300).collect()
}

/// Where in the record's text the error is.
pub fn offset_of(error: &serde_json::Error, text: &str) -> usize {
    let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    text.floor_char_boundary(lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1))
}
