//! One of Kineto's events, as it is written.

use rocspan_collector::record::{Interval, Tid};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::micros;
use crate::import::json::{Args, Read, Str};
use crate::import::number;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub struct TraceEvent<'a> {
    pub ph: Str<'a>,
    #[serde(default)]
    pub cat: Str<'a>,
    #[serde(default)]
    pub name: Str<'a>,
    pub pid: Option<&'a RawValue>,
    pub tid: Option<&'a RawValue>,
    /// Of a flow.
    pub id: Option<&'a RawValue>,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    #[serde(default)]
    pub args: Args<'a>,
}

impl TraceEvent<'_> {
    pub fn time(&self) -> Read<Interval> {
        let read = |name: &str, value: &RawValue| {
            let text = value.get().trim_matches('"');
            micros::to_nanos(text).map_err(|cause| format!("{name} {text:.60} {cause}"))
        };
        let start = read("ts", self.ts.ok_or("the event has no ts")?)?;
        let length = self.dur.map_or(Ok(0), |dur| read("dur", dur))?;
        let end = start.checked_add(length).ok_or("the event's end is too large")?;
        let start = u64::try_from(start).map_err(|_| "the event's ts is negative")?;
        Ok(Interval::new(start, end.max(0).cast_unsigned()))
    }

    /// Some versions give `pthread_self`, which is cut to fit.
    pub fn thread(&self) -> Tid {
        self.tid.and_then(signed).map_or(0, |tid| tid as Tid & Tid::MAX >> 1)
    }
}

/// `None` for the rows that Kineto gives names to, such as `Spans`.
pub fn signed(value: &RawValue) -> Option<i64> {
    if let Some(plain) = number::plain(value.get().as_bytes()) {
        return plain.try_into().ok();
    }
    let text = value.get().trim_matches('"');
    text.strip_suffix(".0").unwrap_or(text).parse().ok()
}
