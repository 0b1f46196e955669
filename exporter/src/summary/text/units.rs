//! Numbers in few columns.

use indicatif::HumanCount;

pub const NOTHING: &str = "-";
pub const UNKNOWN: &str = "unknown";

/// `+1.20ms`.
pub fn difference(ns: i64) -> String {
    format!("{}{}", if ns < 0 { '-' } else { '+' }, duration(ns.unsigned_abs()))
}

/// A counter's value.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        ..0.01 | 1e18.. => format!("{value:.1e}"),
        ..99.95 => format!("{value:.2}"),
        size => format!(
            "{}{}",
            if value < 0.0 { "-" } else { "" },
            scaled(size, &["", "k", "M", "G", "T", "P"])
        ),
    }
}

pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

pub fn duration(ns: u64) -> String {
    match ns {
        0..1000 => format!("{ns}ns"),
        _ => scaled(ns as f64, &["ns", "µs", "ms", "s"]),
    }
}

pub fn mean(ns: f64) -> String {
    duration(ns.round() as u64)
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB", "PB"])
}

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}

pub fn optional<T>(value: Option<T>, written: impl Fn(T) -> String) -> String {
    value.map_or(NOTHING.into(), written)
}

/// With three digits, in the unit that suits it. Each unit is a thousand of the one before.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$}{}", units[unit])
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounding_never_makes_a_fourth_digit() {
        let written = [999, 1000, 9996, 99_960, 999_600, 7_200_000_000_000].map(super::duration);
        assert_eq!(written, ["999ns", "1.00µs", "10.0µs", "100µs", "1.00ms", "7200s"]);
    }
}
