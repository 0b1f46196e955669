//! Bounds the memory of large values that records share, wherever those records have got to.
//!
//! The tables of the decoder, the correlator and the sinks bound how many entries they have. An
//! entry may refer to a text of 64 kB, so those are counted here, once, until their last use ends.

use std::sync::Arc;

use foldhash::HashSet;

use crate::record::{Collectives, Fields, FieldsBuilder, Interner, Stack, Text};

/// A value of up to so many bytes counts as part of the entry that refers to it.
pub const SMALL: usize = 1 << 10;
/// The interner can be small: kernel names and argument lists have tables of their own, which leaves
/// mostly the names of ranges.
const INTERNED_BYTES: usize = 256 << 10;
/// The values that are out of use are looked for after at least so many new bytes.
const MIN_BETWEEN_SWEEPS: usize = 256 << 10;

/// A value whose clones share its memory.
pub trait Counted: Send + 'static {
    fn has_clones(&self) -> bool;
}

impl Counted for Stack {
    fn has_clones(&self) -> bool {
        self.is_shared()
    }
}

impl Counted for Collectives {
    fn has_clones(&self) -> bool {
        self.is_shared()
    }
}

impl<T: Send + Sync + 'static> Counted for Arc<[T]> {
    fn has_clones(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

#[derive(Default)]
pub struct Held {
    texts: HashSet<Text>,
    others: Vec<(Box<dyn Counted>, usize)>,
    bytes: usize,
    most_bytes: usize,
    offered_since_sweep: usize,
    /// How many values have found no room.
    pub refused: u64,
}

impl Held {
    pub fn within(most_bytes: usize) -> Self {
        Self { most_bytes, ..Self::default() }
    }

    /// `None` if there is no room for a new value of this size.
    pub fn admit<T: Counted + Clone>(&mut self, value: T, bytes: usize) -> Option<T> {
        if bytes > SMALL {
            self.reserve(bytes)?;
            self.others.push((Box::new(value.clone()), bytes));
        }
        Some(value)
    }

    #[inline]
    fn admit_text(&mut self, text: &Text) -> Option<Text> {
        if let Some(known) = self.texts.get(text) {
            return Some(known.clone());
        }
        self.reserve(text.len())?;
        self.texts.insert(text.clone());
        Some(text.clone())
    }

    fn reserve(&mut self, bytes: usize) -> Option<()> {
        self.offered_since_sweep += bytes;
        if self.offered_since_sweep > MIN_BETWEEN_SWEEPS.max(self.bytes / 4) {
            self.texts.retain(Text::is_shared);
            self.others.retain(|(value, _)| value.has_clones());
            let texts = self.texts.iter().map(|text| text.len());
            self.bytes = texts.chain(self.others.iter().map(|(_, bytes)| *bytes)).sum();
            self.offered_since_sweep = 0;
        }
        if self.bytes + bytes > self.most_bytes {
            self.refused += 1;
            return None;
        }
        self.bytes += bytes;
        Some(())
    }
}

/// Makes the texts of records.
pub struct Texts {
    /// For texts that are known to be small.
    pub small: Interner,
    pub held: Held,
}

impl Texts {
    pub fn within(most_bytes: usize) -> Self {
        Self { small: Interner::within(INTERNED_BYTES), held: Held::within(most_bytes) }
    }

    /// It is cut to `most` bytes, or to a small text if there is no room. Either counts as refused.
    #[inline]
    pub fn text(&mut self, bytes: &[u8], most: usize) -> Text {
        self.held.refused += u64::from(bytes.len() > most);
        let bytes = &bytes[..bytes.len().min(most)];
        let text = match str::from_utf8(bytes) {
            Ok(text) => self.small.intern(text),
            Err(_) => self.small.intern(&String::from_utf8_lossy(bytes)),
        };
        if text.len() <= SMALL {
            return text;
        }
        self.held.admit_text(&text).unwrap_or_else(|| self.small.intern(cut(&text, SMALL)))
    }

    /// They are empty if there is no room.
    pub fn fields(&mut self, mut builder: FieldsBuilder) -> Fields {
        let fields = builder.take(&mut self.small);
        match fields.as_joined() {
            Some(text) if text.len() > SMALL => Fields::from_joined(self.held.admit_text(text)),
            _ => fields,
        }
    }
}

pub fn cut(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_are_cut_only_while_too_many_are_in_use() {
        let mut texts = Texts::within(1 << 20);
        let mut text = |number: usize| texts.text(format!("{number:<4096}").as_bytes(), 4096);
        assert!((0..1000).all(|number| text(number).len() == 4096));
        let in_use: Vec<_> = (0..1000).map(&mut text).collect();
        let whole = in_use.iter().filter(|text| text.len() == 4096).count();
        assert!((192..=256).contains(&whole) && in_use[999].starts_with("999 "), "{whole}");
        drop(in_use);
        assert_eq!((0..100).map(text).last().unwrap().len(), 4096);
        assert!(texts.held.refused >= 1000 - 256);
    }
}
