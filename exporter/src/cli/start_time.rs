//! The value of `--start-time`.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rocspan::recording::Recording;

/// When a recording was made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StartTime {
    unix_ns: u64,
    /// `now` dates the end, since back ends refuse what lies in the future.
    is_end: bool,
}

impl StartTime {
    pub fn date(self, recording: &mut Recording) {
        if self.is_end { recording.end_at(self.unix_ns) } else { recording.start_at(self.unix_ns) }
    }
}

/// A time without an offset is local.
pub fn parse(text: &str) -> Result<StartTime, &'static str> {
    let text = text.trim();
    let is_end = text.eq_ignore_ascii_case("now");
    let time = if is_end {
        Some(Timestamp::now())
    } else if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        since_1970(text)
    } else {
        let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
        text.parse().ok().or_else(local)
    };
    let unix_ns = time.and_then(|time| i64::try_from(time.as_nanosecond()).ok()?.try_into().ok());
    unix_ns.map(|unix_ns| StartTime { unix_ns, is_end }).ok_or(
        "give `now`, a date and time with the year first, such as 2026-03-01T14:30:00Z or \
         \"2026-03-01 14:30\", or the seconds since 1970",
    )
}

/// From 2001 to 2286, the count of digits tells seconds from milli-, micro- and nanoseconds.
fn since_1970(text: &str) -> Option<Timestamp> {
    let unit = match text.split('.').next()?.len() {
        10 => "s",
        13 => "ms",
        16 => "us",
        19 => "ns",
        _ => return None,
    };
    Timestamp::from_duration(format!("{text}{unit}").parse::<SignedDuration>().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_moment_in_several_spellings() {
        for text in [
            "2026-03-01T14:30:00.5Z",
            "2026-03-01 15:30:00.5+01:00",
            "1772375400.5",
            "1772375400500",
            "1772375400500000000",
        ] {
            let expected = StartTime { unix_ns: 1_772_375_400_500_000_000, is_end: false };
            assert_eq!(parse(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_could_be_read_two_ways_is_refused() {
        for text in ["01/02/2026", "20260301", "1.3.2026", "1960-01-01T00:00Z", ""] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
