//! Numbers as rocprofv3 writes them, and as spreadsheets write them back.

/// Why a cell is no number, to follow the column's name and the cell in a message.
type Cause = &'static str;

const NOT_WHOLE: Cause = "is not a whole number from 0 to 2^64";
pub const ROUNDED: Cause = "was rounded by a spreadsheet, and its last digits are gone: \
    use the file as the profiler wrote it";
const AMBIGUOUS: Cause = "may have a decimal mark or a thousands mark: save the file without these";

/// `delimiter` is the file's, and tells which mark is the decimal one.
#[inline]
pub fn whole(cell: &[u8], delimiter: u8) -> Result<u64, Cause> {
    plain(cell).map_or_else(|| spelled_whole(cell, delimiter), Ok)
}

/// A number that has nothing but digits.
#[inline]
pub fn plain(digits: &[u8]) -> Option<u64> {
    atoi_simd::parse_pos::<u64, false>(digits).ok()
}

fn spelled_whole(cell: &[u8], delimiter: u8) -> Result<u64, Cause> {
    let cell = String::from_utf8_lossy(cell);
    let cell = cell.trim();
    if let Some(hex) = cell.strip_prefix("0x").or_else(|| cell.strip_prefix("0X")) {
        return u64::from_str_radix(hex, 16).map_err(|_| NOT_WHOLE);
    }
    if let Some((mantissa, exponent)) = cell.split_once(['e', 'E'])
        && cell.replace(',', ".").parse::<f64>().is_ok()
    {
        // It is exact only if its digits reach the units.
        let (first, rest) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
        let split = exponent.parse().ok().and_then(|places| rest.split_at_checked(places));
        let (digits, fraction) = split.ok_or(ROUNDED)?;
        let value = format!("{first}{digits}").parse().ok();
        return value.filter(|_| fraction.bytes().all(|digit| digit == b'0')).ok_or(NOT_WHOLE);
    }
    let plain = match lone_mark(cell) {
        // Only a thousands mark leaves a whole number.
        Some(mark) if !cell.ends_with("000") => cell.replace(mark, ""),
        _ => without_marks(cell, delimiter)?,
    };
    let (digits, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0')).ok_or(NOT_WHOLE)
}

pub fn real(cell: &[u8], delimiter: u8) -> Result<f64, Cause> {
    without_marks(String::from_utf8_lossy(cell).trim(), delimiter)?
        .parse()
        .map_err(|_| "is not a number")
}

/// The mark in a cell such as `12,345`, which could be of either kind.
fn lone_mark(cell: &str) -> Option<char> {
    let (high, low) = cell.split_once(['.', ','])?;
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let leads = (1..=3).contains(&high.len()) && !high.starts_with('0');
    (leads && low.len() == 3 && digits(high) && digits(low))
        .then(|| cell.as_bytes()[high.len()].into())
}

/// With no thousands marks, and a point as the decimal mark.
fn without_marks(cell: &str, delimiter: u8) -> Result<String, Cause> {
    let decimal = match (lone_mark(cell), delimiter) {
        (Some(_), b',') => Some('.'),
        (Some(_), _) => return Err(AMBIGUOUS),
        (None, _) => {
            let last = cell.chars().rfind(|mark| matches!(mark, '.' | ','));
            last.filter(|mark| cell.matches(*mark).count() == 1)
        }
    };
    let (integer, fraction) = decimal.and_then(|mark| cell.split_once(mark)).unzip();
    let marks = ['.', ',', ' ', '\'', '_', '\u{a0}', '\u{202f}', '\u{2019}'];
    let groups: Vec<_> = integer.unwrap_or(cell).split(marks).collect();
    if groups[1..].iter().any(|group| group.len() != 3) {
        return Ok(cell.into());
    }
    Ok(groups.concat() + &fraction.map(|digits| format!(".{digits}")).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn whole_numbers_as_they_are_spelled() {
        for (cell, delimiter, expected) in [
            ("18446744073709551615", b',', Ok(u64::MAX)),
            ("18446744073709551616", b',', Err(NOT_WHOLE)),
            (" 12 ", b',', Ok(12)),
            ("12.0", b',', Ok(12)),
            ("12,00", b';', Ok(12)),
            ("12.5", b',', Err(NOT_WHOLE)),
            ("1.234", b';', Ok(1234)),
            ("1,000", b',', Ok(1000)),
            ("1.000", b',', Ok(1)),
            ("1.000", b';', Err(AMBIGUOUS)),
            ("1,23,4", b';', Err(NOT_WHOLE)),
            ("0x00ff", b',', Ok(255)),
            ("1,62068E+14", b';', Err(ROUNDED)),
            ("4.178792093386E+12", b',', Ok(4_178_792_093_386)),
            ("4.17879209338E+12", b',', Err(ROUNDED)),
            ("-5", b',', Err(NOT_WHOLE)),
            ("", b',', Err(NOT_WHOLE)),
        ] {
            assert_eq!(whole(cell.as_bytes(), delimiter), expected, "{cell}");
        }
    }

    #[test]
    fn counter_values_as_they_are_spelled() {
        for (cell, expected) in [
            ("0.00000000e+00", 0.0),
            ("10,625000", 10.625),
            ("9.188.551,5", 9_188_551.5),
            ("9,188,551.5", 9_188_551.5),
            ("0,125", 0.125),
        ] {
            assert_eq!(real(cell.as_bytes(), b';'), Ok(expected), "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(256))]

        #[test]
        fn plain_digits_are_read_as_the_library_reads_them(cell in "[0-9]{0,19}|[0-9]{0,9}[/:a é][0-9]{0,9}") {
            prop_assert_eq!(plain(cell.as_bytes()), cell.parse().ok());
        }

        #[test]
        fn thousands_marks_change_nothing(value in 1_000_000u64.., mark in "[., '_\u{a0}]") {
            let digits = value.to_string();
            let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
            let cell = groups.collect::<Vec<_>>().join(&mark);
            prop_assert_eq!(whole(cell.as_bytes(), b';'), Ok(value));
        }

        #[test]
        fn a_whole_number_has_the_digits_of_its_cell(cell in "[0-9.,' \u{a0}é-]{0,12}") {
            if let Ok(value) = whole(cell.as_bytes(), b',') {
                let digits = cell.replace(|c: char| !c.is_ascii_digit(), "");
                prop_assert_eq!(digits.trim_matches('0'), &*value.to_string().trim_matches('0').to_owned());
            }
        }
    }
}
