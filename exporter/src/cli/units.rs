//! Durations and sizes, as people write them.

use std::time::Duration;

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    duration_in(Duration::from_secs(1), text)
}

/// A bare number counts `unit`.
pub fn duration_in(unit: Duration, text: &str) -> Result<Duration, &'static str> {
    let counted = |count: f64| Duration::try_from_secs_f64(count * unit.as_secs_f64()).ok();
    let text = text.trim().to_lowercase();
    let spelled = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let found: Option<Duration> = text.parse().ok().and_then(counted).or_else(spelled);
    let fits = |it: &Duration| i64::try_from(it.as_nanos()).is_ok();
    found.filter(fits).ok_or("write it as 500ms, 30s or 5m")
}

/// A duration that is not zero.
pub fn length(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|it| !it.is_zero()).ok_or("it must be more than 0")
}

/// Bytes, of which there must be enough for a few hundred records.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = text.trim().parse::<bytesize::ByteSize>().or(Err("write it as 500MB or 2GiB"))?;
    Some(bytes.0).filter(|bytes| *bytes >= 10_000).ok_or("it must be at least 10KB")
}
