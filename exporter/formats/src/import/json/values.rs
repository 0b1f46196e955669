//! Numbers and strings, also as other programs write them back.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use rocspan_collector::record::Nanos;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::import::importer::LATEST;
use crate::import::number;

/// A string that is borrowed from the file's text where it can be.
#[derive(Default, Deserialize)]
pub struct Str<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Nanoseconds. They are read from their digits, since a float would lose the last.
#[derive(Clone, Copy, Default)]
pub struct Time(pub Nanos);

impl<'de> Deserialize<'de> for Time {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(from)?.get().trim_matches('"');
        let time = number::whole(text.as_bytes(), b',')
            .and_then(|time| if time > LATEST { Err("is too large") } else { Ok(Self(time)) });
        time.map_err(|cause| Error::custom(format_args!("the time {text:.60} {cause}")))
    }
}

/// A whole number, which may be quoted, in hexadecimal, or an ID such as `{"handle": 7}`.
#[derive(Clone, Copy, Default)]
pub struct Whole<T = u64>(pub T);

impl<'de, T: TryFrom<u64>> Deserialize<'de> for Whole<T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = from.deserialize_any(WholeVisitor)?;
        T::try_from(value).map(Self).map_err(|_| Error::custom(format!("{value} is too large")))
    }
}

struct WholeVisitor;

impl<'de> Visitor<'de> for WholeVisitor {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number from 0 to 2^64")
    }

    fn visit_u64<E>(self, value: u64) -> Result<u64, E> {
        Ok(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<u64, E> {
        // Beyond this, a float may not have all the digits that the number had.
        if value.fract() == 0.0 && (0.0..1e15).contains(&value) {
            return Ok(value as u64);
        }
        Err(E::custom(format_args!("{value:?} is no whole number, or was rounded as a float")))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
        let value = number::whole(text.as_bytes(), b',');
        value.map_err(|cause| E::custom(format_args!("\"{text:.60}\" {cause}")))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<u64, A::Error> {
        let only = map.next_entry::<IgnoredAny, Whole>()?;
        only.map(|(_, value)| value.0).ok_or_else(|| Error::missing_field("handle"))
    }
}

/// Any number, which may be quoted. `NaN` and infinity count as numbers.
#[derive(Clone, Copy)]
pub struct Real(pub f64);

impl<'de> Deserialize<'de> for Real {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(from)?.get().trim_matches('"');
        let value = text.parse().or_else(|_| number::real(text.as_bytes(), b','));
        value.map(Self).map_err(|cause| Error::custom(format_args!("{text:.60} {cause}")))
    }
}
