//! Reads the events of a Chrome trace whose writer put texts between quotes without escaping them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Item, Read};

/// How many places are tried as the end of a broken event.
const MAX_ENDS: usize = 16;
/// What the writers start an event with.
const FIRST_KEYS: [&str; 4] = ["\"ph\"", "\"name\"", "\"args\"", "\"ts\""];
/// The cause of loss of those that cannot be repaired.
pub const BROKEN: &str = "events that are not valid JSON";

impl Item<'_> {
    /// As [`parse`](Self::parse). `None` for a broken event, which is passed over.
    #[inline]
    pub fn parse_event<'b, T: Deserialize<'b>>(&'b self) -> Read<Option<T>> {
        let written = self.as_written();
        let is_broken = match &written {
            // A name with `"}` in it ends its event early.
            Ok(_) => !may_follow_event(&self.text[self.len()..]),
            Err(fault) => fault.downcast_ref().is_some_and(serde_json::Error::is_syntax),
        };
        let repair = |(len, _)| Some((len, repaired(&self.text[..len])?));
        if is_broken && let Some((len, event)) = ends(self.text).find_map(repair) {
            self.len.set(len);
            return Ok(Some(serde_json::from_str(self.repaired.get_or_init(|| event))?));
        }
        if written.is_ok() {
            return written.map(Some);
        }
        let last = || ends(self.text).last().filter(|_| self.complete);
        // A profiler's bare `NaN` is no broken text.
        if is_broken
            && let Some((len, _)) = ends(self.text).find(|(_, is_last)| !is_last).or_else(last)
            && Item::new(&self.text[..len], true).parse_mended::<IgnoredAny>().is_err()
        {
            self.len.set(len);
            return Ok(None);
        }
        self.parse().map(Some)
    }
}

/// Whether the text starts with another object, or the end of the events, as far as it goes.
#[inline]
fn may_follow_event(text: &str) -> bool {
    let mut next = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
    match next.next() {
        Some(b',') => next.next().is_none_or(|it| it == b'{'),
        Some(b']') => next.next().is_none_or(|it| b",}".contains(&it)),
        other => other.is_none(),
    }
}

/// The length up to each `}` that another event follows, or the end of an array, and which of those.
fn ends(text: &str) -> impl Iterator<Item = (usize, bool)> {
    let ends = text.match_indices('}').filter_map(|(at, _)| {
        let after = text[at + 1..].trim_start();
        if after.starts_with(']') {
            return may_follow_event(after).then_some((at + 1, true));
        }
        let next = after.strip_prefix(',')?.trim_start().strip_prefix('{')?.trim_start();
        FIRST_KEYS.iter().any(|key| next.starts_with(key)).then_some((at + 1, false))
    });
    ends.take(MAX_ENDS)
}

fn repaired(event: &str) -> Option<String> {
    // A name that was taken to end too early swallows the key after it.
    let is_valid = |text: &String| {
        let keys = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text);
        keys.is_ok_and(|keys| keys.contains_key("pid") || !event.contains("\"pid\""))
    };
    let plain = with_valid_strings(event).filter(is_valid);
    plain.or_else(|| with_valid_strings(&with_literal_name(event)?).filter(is_valid))
}

/// A string is taken to end at the first quote that may end one, outside any JSON in it. One that is not valid as it
/// stands was not escaped at all.
fn with_valid_strings(text: &str) -> Option<String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some(start) = rest.find('"') {
        let (before, string) = rest.split_at(start);
        let inside = nested_json_len(&string[1..]).unwrap_or(0);
        let (end, _) =
            string.match_indices('"').filter(|(at, _)| *at > inside).find(|(at, _)| {
                let backslashes = string[..*at].bytes().rev().take_while(|it| *it == b'\\').count();
                backslashes % 2 == 0
                    && string[at + 1..].trim_start().starts_with([',', ':', ']', '}'])
            })?;
        out += before;
        out += &valid(&string[..=end])?;
        rest = &string[end + 1..];
    }
    Some(out + rest)
}

/// Of the object or array that the text starts with.
fn nested_json_len(text: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    (text.starts_with(['{', '[']) && values.next()?.is_ok()).then(|| values.byte_offset())
}

fn valid(quoted: &str) -> Option<Cow<'_, str>> {
    if serde_json::from_str::<String>(quoted).is_ok() {
        return Some(quoted.into());
    }
    Some(serde_json::to_string(quoted.get(1..quoted.len() - 1)?).ok()?.into())
}

/// A name may hold anything, even JSON. It ends where `pid` follows it.
fn with_literal_name(event: &str) -> Option<String> {
    let after_key = event.split_once("\"name\"")?.1;
    let name = after_key.trim_start().strip_prefix(':')?.trim_start().strip_prefix('"')?;
    let (end, _) = name.match_indices('"').find(|(at, _)| {
        let next = name[at + 1..].trim_start().strip_prefix(',');
        next.is_some_and(|next| next.trim_start().starts_with("\"pid\""))
    })?;
    let literal = serde_json::to_string(&name[..end]).ok()?;
    let before = &event[..event.len() - name.len() - 1];
    Some([before, &literal, &name[end + 1..]].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    proptest! {
        #[test]
        fn an_unescaped_name_comes_back(name in r#"[a-z"{}\[\]:, \t\x01é]{0,12}(\\[dq.]|\\)?"#) {
            // These may well end the event.
            prop_assume!(!name.contains("}]") && !name.contains("},"));
            let next = r#", {"ph": "i"}]"#;
            let text = format!(r#"{{"ph": "X", "name": "{name}", "pid": 7, "args": {{}}}}{next}"#);
            let item = Item::new(&text, true);
            let event: Value = item.parse_event().unwrap().unwrap();
            prop_assert_eq!((&event["name"], &event["pid"]), (&name.into(), &7.into()));
            prop_assert_eq!(&text[item.len()..], next);
        }
    }
}
