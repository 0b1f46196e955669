//! Kineto's times are microseconds with up to 19 digits, which is more than a float holds.

use crate::import::number::{ROUNDED, plain};

const NO_TIME: &str = "is not a number of microseconds";

/// Digits below a nanosecond, which a float leaves behind, are rounded away.
#[inline]
pub fn to_nanos(text: &str) -> Result<i64, &'static str> {
    as_kineto_writes(text.as_bytes()).map_or_else(|| spelled(text), Ok)
}

#[inline]
fn as_kineto_writes(text: &[u8]) -> Option<i64> {
    let (micros, nanos) = match text.split_last_chunk::<4>() {
        Some((micros, [b'.', nanos @ ..])) => (micros, plain(nanos)?),
        _ => (text, 0),
    };
    plain(micros)?.checked_mul(1000)?.checked_add(nanos)?.try_into().ok()
}

fn spelled(text: &str) -> Result<i64, &'static str> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = i64::from(exponent.parse::<i16>().map_err(|_| NO_TIME)?);
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or((1, mantissa), |rest| (-1, rest));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits.clone().all(|digit| digit.is_ascii_digit()) {
        return Err(NO_TIME);
    }
    if exponent > 8 && exponent > fraction.len() as i64 {
        return Err(ROUNDED);
    }
    let kept = whole.len() as i64 + exponent + 3;
    let shift = |nanos: i64, _| {
        let digit = digits.next().map_or(0, |digit| digit - b'0');
        nanos.checked_mul(10)?.checked_add(digit.into())
    };
    let nanos = (0..kept).try_fold(0, shift);
    let rounds_up = kept >= 0 && digits.next().is_some_and(|digit| digit >= b'5');
    Ok(sign * nanos.and_then(|nanos| nanos.checked_add(rounds_up.into())).ok_or("is too large")?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn times_as_they_are_spelled() {
        for (text, expected) in [
            ("1712345678901234", Ok(1_712_345_678_901_234_000)),
            ("6.79", Ok(6790)),
            ("6.7899999999", Ok(6790)),
            ("1e-03", Ok(1)),
            ("9e-05", Ok(0)),
            ("4.203669603259796e12", Ok(4_203_669_603_259_796)),
            ("-1", Ok(-1000)),
            ("4.20367E+12", Err(ROUNDED)),
            ("99999999999999999", Err("is too large")),
            ("soon", Err(NO_TIME)),
        ] {
            assert_eq!(to_nanos(text), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn every_nanosecond_comes_back(nanos in 0..i64::MAX) {
            prop_assert_eq!(to_nanos(&format!("{}.{:03}", nanos / 1000, nanos % 1000)), Ok(nanos));
        }
    }
}
