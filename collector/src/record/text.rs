//! Shared strings, so that a name which a million records carry is stored and hashed once.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashSet;
use foldhash::fast::RandomState;
use rocspan_wire::roles::Role;

/// An immutable string that is cheap to clone, compare and use as a key.
///
/// Its hash differs from run to run: derive lasting IDs from [`Text::as_str`].
#[derive(Clone)]
pub struct Text(Arc<Hashed>);

struct Hashed {
    hash: u64,
    text: Box<str>,
    role: OnceLock<Role>,
}

impl Text {
    /// The string.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// Whether there is another clone of it.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// That of the function with this name. Each stage asks for it, for each call.
    #[inline]
    pub(super) fn role(&self) -> Role {
        *self.0.role.get_or_init(|| Role::of(self))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        Self(Arc::new(Hashed {
            hash: HASHER.hash_one(text),
            text: text.into(),
            role: OnceLock::new(),
        }))
    }
}

impl Default for Text {
    fn default() -> Self {
        "".into()
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.0.hash == other.0.hash && self.as_str() == other.as_str()
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

/// Hands out one [`Text`] for equal strings. It starts afresh when it is full, by default at 4 MB,
/// so endless distinct names cost time but no memory.
pub struct Interner {
    known: HashSet<ByContent>,
    bytes: usize,
    max_bytes: usize,
}

impl Default for Interner {
    fn default() -> Self {
        Self::within(4 << 20)
    }
}

impl Interner {
    const BYTES_PER_ENTRY: usize = 64;

    /// One that is full at about so many bytes.
    pub fn within(max_bytes: usize) -> Self {
        Self { known: HashSet::default(), bytes: 0, max_bytes }
    }

    /// The shared copy of `text`.
    pub fn intern(&mut self, text: &str) -> Text {
        if let Some(known) = self.known.get(text) {
            return known.0.clone();
        }
        if self.bytes > self.max_bytes {
            *self = Self::within(self.max_bytes);
        }
        self.bytes += text.len() + Self::BYTES_PER_ENTRY;
        let text = Text::from(text);
        self.known.insert(ByContent(text.clone()));
        text
    }
}

/// Hashes as `str` does, so that it can be looked up by one.
#[derive(PartialEq, Eq)]
struct ByContent(Text);

impl Hash for ByContent {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_str().hash(state);
    }
}

impl Borrow<str> for ByContent {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for Text {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interner_forgets_but_its_texts_stay_equal() {
        let mut interner = Interner::default();
        let first = interner.intern("kernel");
        (0..200_000).for_each(|n| drop(interner.intern(&n.to_string())));
        assert!(interner.known.len() < 100_000);
        assert_eq!(first, interner.intern("kernel"));
    }
}
