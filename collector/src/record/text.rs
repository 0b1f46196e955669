//! Shared strings, so that a name which a million records carry is stored and hashed once.

use std::borrow::Borrow;
use std::fmt::{self, Write};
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

/// Named values in their order, such as a call's arguments. They share one [`Text`], because
/// programs repeat whole argument lists.
///
/// ```
/// use rocspan_collector::record::Fields;
///
/// let args = Fields::from_iter([("size", 1024), ("flags", 0)]);
/// assert_eq!(args.get("size"), Some("1024"));
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Fields(Option<Text>);

/// Ends each name and each value. No C string holds one.
const SEPARATOR: char = '\0';

impl Fields {
    /// Each name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.0.as_deref().unwrap_or_default().split(SEPARATOR);
        std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
    }

    /// The value of the first field with this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        // Most searches fail, and this fails sooner.
        self.0.as_deref().filter(|all| all.contains(name))?;
        self.iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// The same fields, with this one last in the place of any of its name.
    pub fn with(&self, name: &str, value: impl fmt::Display) -> Self {
        self.without(name).iter().chain([(name, &*value.to_string())]).collect()
    }

    /// The same fields, but for those of this name.
    pub fn without(&self, name: &str) -> Self {
        self.iter().filter(|(other, _)| *other != name).collect()
    }

    /// All names and values as one text, for storing them.
    pub fn as_joined(&self) -> &Option<Text> {
        &self.0
    }

    /// From [`as_joined`](Self::as_joined).
    pub fn from_joined(text: Option<Text>) -> Self {
        Self(text)
    }

    /// The length of all names and values.
    pub fn bytes(&self) -> usize {
        self.0.as_deref().map_or(0, str::len)
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl<N: AsRef<str>, V: fmt::Display> FromIterator<(N, V)> for Fields {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(fields: I) -> Self {
        let mut builder = FieldsBuilder::default();
        fields.into_iter().for_each(|(name, value)| builder.push(name.as_ref(), value));
        Self((!builder.0.is_empty()).then(|| builder.0.as_str().into()))
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Makes [`Fields`] one after another, without allocating for a list that was seen before.
#[derive(Default)]
pub struct FieldsBuilder(String);

impl FieldsBuilder {
    /// Adds a field.
    pub fn push(&mut self, name: &str, value: impl fmt::Display) {
        self.append(name);
        self.0.push(SEPARATOR);
        let _ = write!(Escaping(self), "{value}"); // writing to a string cannot fail
        self.0.push(SEPARATOR);
    }

    /// The fields that were added since the last call.
    pub fn take(&mut self, interner: &mut Interner) -> Fields {
        let fields = Fields((!self.0.is_empty()).then(|| interner.intern(&self.0)));
        self.0.clear();
        fields
    }

    fn append(&mut self, text: &str) {
        if text.as_bytes().contains(&0) {
            self.0.push_str(&text.replace(SEPARATOR, "\u{fffd}"));
        } else {
            self.0.push_str(text);
        }
    }
}

/// Makes [`Fields`] of bytes. Checking a whole list is faster than checking each part of it.
#[derive(Default)]
pub struct RawFields {
    bytes: Vec<u8>,
    separators: Vec<usize>,
}

impl RawFields {
    /// Adds a field.
    #[inline]
    pub fn push(&mut self, name: &[u8], value: &[u8]) {
        for part in [name, value] {
            self.bytes.extend_from_slice(part);
            self.separators.push(self.bytes.len());
            self.bytes.push(0);
        }
    }

    /// The fields that were added since the last call.
    pub fn take(&mut self, interner: &mut Interner) -> Fields {
        let bytes = &mut self.bytes;
        bytes.iter_mut().for_each(|byte| *byte = if *byte == 0 { b' ' } else { *byte });
        self.separators.drain(..).for_each(|at| bytes[at] = SEPARATOR as u8);
        let text =
            str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        let fields = Fields((!text.is_empty()).then(|| interner.intern(&text)));
        bytes.clear();
        fields
    }
}

struct Escaping<'a>(&'a mut FieldsBuilder);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.append(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nul_in_a_value_does_not_shift_later_fields() {
        let fields = Fields::from_iter([("a", "x\0y"), ("b", "")]);
        assert_eq!(fields.iter().collect::<Vec<_>>(), [("a", "x\u{fffd}y"), ("b", "")]);
    }

    #[test]
    fn the_interner_forgets_but_its_texts_stay_equal() {
        let mut interner = Interner::default();
        let first = interner.intern("kernel");
        (0..200_000).for_each(|n| drop(interner.intern(&n.to_string())));
        assert!(interner.known.len() < 100_000);
        assert_eq!(first, interner.intern("kernel"));
    }
}
