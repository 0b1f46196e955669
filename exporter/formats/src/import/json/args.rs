//! The `args` of a Chrome trace's event, of which only those that are asked for are parsed.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Str;
use crate::import::number;

#[derive(Default)]
pub struct Args<'a>(Vec<(Str<'a>, &'a RawValue)>);

impl<'a> Args<'a> {
    pub fn get(&self, name: &str) -> Option<&'a RawValue> {
        // From the end, where a merge has put its `rank`, after a collective's `Rank`.
        self.0.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
    }

    pub fn whole<T: TryFrom<u64>>(&self, name: &str) -> Option<T> {
        let text = self.get(name)?.get().trim_matches('"');
        number::whole(text.as_bytes(), b',').ok()?.try_into().ok()
    }

    pub fn parse<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.get(name)?.get()).ok()
    }

    /// Those that `keep` takes, each with its value as text.
    pub fn texts(&self, keep: fn(&str) -> bool) -> impl Iterator<Item = (&str, Cow<'a, str>)> {
        let kept = self.0.iter().filter(move |(key, _)| keep(key));
        kept.map(|(key, value)| (&**key, text(value.get())))
    }
}

/// The same however the file was indented.
fn text(json: &str) -> Cow<'_, str> {
    let parsed = match json.as_bytes().first() {
        Some(b'"') => serde_json::from_str::<Str<'_>>(json).map(|text| text.0),
        Some(b'[') if let Some(compact) = without_spaces(json) => Ok(compact.into()),
        Some(b'[' | b'{') => serde_json::from_str::<Value>(json).map(|v| v.to_string().into()),
        _ => Ok(json.into()),
    };
    parsed.unwrap_or(json.into())
}

/// For arrays of small whole numbers and of strings without escapes, which have one spelling.
fn without_spaces(json: &str) -> Option<String> {
    let (mut compact, mut in_string, mut digits) = (Vec::with_capacity(json.len()), false, 0);
    let mut rest = json.as_bytes();
    while let Some(&byte) = rest.split_off_first() {
        digits = if byte.is_ascii_digit() { digits + 1 } else { 0 };
        match byte {
            b'\\' => return None,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b' ' | b'\n' | b'\r' | b'\t' => {
                // In an indented file, most of an array is spaces.
                while let Some(after) = rest.strip_prefix(b"    ") {
                    rest = after;
                }
                continue;
            }
            b'0' if compact.last() == Some(&b'-') => return None,
            b'[' | b']' | b',' | b'-' | b'0'..=b'9' if digits < 19 => {}
            _ => return None,
        }
        compact.push(byte);
    }
    String::from_utf8(compact).ok()
}

impl<'de: 'a, 'a> Deserialize<'de> for Args<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ArgsVisitor)
    }
}

struct ArgsVisitor;

impl<'de> Visitor<'de> for ArgsVisitor {
    type Value = Args<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of arguments")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Args::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut all = Vec::with_capacity(12);
        while let Some(entry) = map.next_entry()? {
            all.push(entry);
        }
        Ok(Args(all))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_is_spelled_as_serde_spells_it() {
        for json in [
            r#"[[8, -64], [],  ["a, b", ""]]"#,
            "[\n          1,\n          \"     a\"\n     ]",
            r#"["\u00e9 \" ", 1]"#,
            "[-0, 1.50, 1e3, 123456789012345678901]",
            r#"[{"b": 1, "a": null}]"#,
        ] {
            assert_eq!(text(json), serde_json::from_str::<Value>(json).unwrap().to_string());
        }
    }
}
