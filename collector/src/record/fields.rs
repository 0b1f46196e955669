//! Lists of named values.

use std::fmt::{self, Write};

use super::{Interner, Text};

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
}
