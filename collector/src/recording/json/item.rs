//! One record of a JSON file, parsed where it lies.

use std::cell::{Cell, OnceCell};

use serde::Deserialize;
use serde_json::{Deserializer, Value};

use super::{CUT_OFF, Read};

/// Text that starts with a value.
pub struct Item<'a> {
    text: &'a str,
    /// The file has no more than this.
    complete: bool,
    len: Cell<usize>,
    in_lower_case: OnceCell<String>,
}

impl<'a> Item<'a> {
    pub(super) fn new(text: &'a str, complete: bool) -> Self {
        Self { text, complete, len: Cell::new(0), in_lower_case: OnceCell::new() }
    }

    /// The value's length, or 0 if it has not been parsed.
    pub(super) fn len(&self) -> usize {
        self.len.get()
    }

    /// Where that fails, it is tried again with the keys in lower case.
    #[inline]
    pub fn parse<'b, T: Deserialize<'b>>(&'b self) -> Read<T> {
        self.as_written().or_else(|fault| {
            if !fault.downcast_ref().is_some_and(serde_json::Error::is_data) {
                return Err(fault);
            }
            let lowered = lower_keys(self.as_written()?).to_string();
            serde_json::from_str(self.in_lower_case.get_or_init(|| lowered)).map_err(|_| fault)
        })
    }

    #[inline]
    fn as_written<T: Deserialize<'a>>(&self) -> Read<T> {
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

pub fn lower_keys(value: Value) -> Value {
    match value {
        Value::Object(all) => {
            all.into_iter().map(|(key, value)| (key.to_lowercase(), lower_keys(value))).collect()
        }
        Value::Array(all) => all.into_iter().map(lower_keys).collect(),
        other => other,
    }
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
