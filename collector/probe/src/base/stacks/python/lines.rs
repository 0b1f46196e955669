//! Finds an instruction's line in a `co_linetable`. A program can put any bytes there.
//!
//! Each function takes the instruction's offset in bytes, and gives its line relative to the code's
//! first, or `None` if it has none. `PyCode_Addr2Line` is no help: it may use a cache that another
//! thread is filling.

/// The format of 3.10: pairs of a length in bytes and a signed step in lines.
pub fn in_pairs(table: &[u8], offset: usize) -> Option<i32> {
    const NO_LINE: i8 = i8::MIN;
    let (mut end, mut line) = (0, 0_i32);
    for &[length, step] in table.as_chunks().0 {
        let step = Some(step.cast_signed()).filter(|&step| step != NO_LINE);
        line = line.checked_add(step.unwrap_or(0).into())?;
        end += usize::from(length);
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

/// The format from 3.11 on. Only an entry's first byte has its top bit set. It has the entry's form
/// in the next four bits, and one less than its number of two-byte units in the last three.
pub fn in_locations(table: &[u8], offset: usize) -> Option<i32> {
    let (mut end, mut line) = (0, 0_i32);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (first, rest) = entry.split_first()?;
        let step = match first >> 3 & 15 {
            0..=9 => Some(0),
            form @ 10..=12 => Some(i32::from(form - 10)),
            13 | 14 => Some(signed(rest)?),
            _ => None,
        };
        line = line.checked_add(step.unwrap_or(0))?;
        end += 2 * usize::from((first & 7) + 1);
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

/// Six bits to a byte, the lowest first, and a seventh that says that more follow. The lowest bit of
/// all is the sign.
fn signed(bytes: &[u8]) -> Option<i32> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let bits = bytes[..=last].iter().rev().fold(0_i64, |all, byte| all << 6 | i64::from(byte & 63));
    (if bits & 1 == 0 { bits >> 1 } else { -(bits >> 1) }).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Xorshift, since the probe has no dependencies.
    fn numbers() -> impl FnMut(u64) -> u64 {
        let mut state = 0x2545_f491_4f6c_dd1d_u64;
        move |below| {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            state % below
        }
    }

    #[test]
    fn any_row_of_lines_comes_back_from_both_formats() {
        let mut random = numbers();
        for _ in 0..200 {
            let (mut pairs, mut locations, mut lines, mut line) = (vec![], vec![], vec![], 0);
            for _ in 0..random(30) {
                let units = random(8) as u8 + 1;
                let steps = [None, Some(random(3) as i32), Some(random(9000) as i32 - 4500)];
                let step = steps[random(3) as usize];
                line += step.unwrap_or(0);
                lines.extend(std::iter::repeat_n(step.map(|_| line), units.into()));

                let mut left = step.unwrap_or(0);
                while left.abs() > 127 {
                    pairs.extend([0, (127 * left.signum()) as u8]);
                    left -= 127 * left.signum();
                }
                pairs.extend([2 * units, step.map_or(128, |_| left as u8)]);

                let first = |form: u8| 0x80 | form << 3 | (units - 1);
                match step {
                    None => locations.push(first(15)),
                    Some(0) => locations.extend([first(random(11) as u8), 0x55]),
                    Some(step @ 1..=2) => locations.extend([first(10 + step as u8), 4, 0x49]),
                    Some(step) => {
                        let bits = step.abs() << 1 | i32::from(step < 0);
                        let [a, b, c] = [0, 6, 12].map(|shift| (bits >> shift & 63) as u8);
                        locations.extend([first(13 + random(2) as u8), a | 64, b | 64, c, 1, 2]);
                    }
                }
            }
            for (unit, line) in lines.into_iter().chain([None]).enumerate() {
                assert_eq!(
                    [in_pairs(&pairs, 2 * unit), in_locations(&locations, 2 * unit)],
                    [line; 2]
                );
            }
        }
    }

    #[test]
    fn any_bytes_have_no_line_beyond_what_they_can_cover() {
        let mut random = numbers();
        for _ in 0..5000 {
            let table: Vec<_> = (0..random(40)).map(|_| random(256) as u8).collect();
            let beyond = 255 * table.len();
            assert_eq!([in_pairs(&table, beyond), in_locations(&table, beyond)], [None; 2]);
        }
    }
}
