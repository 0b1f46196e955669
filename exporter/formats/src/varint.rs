//! Protobuf's variable-length integers. prost's own functions for them are no stable API.

/// The bit of each byte that says that another follows.
const MORE: u64 = 0x8080_8080_8080_8080;

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, value: u64) {
    match value {
        ..0x80 => out.push(value as u8),
        0x80..0x4000 => out.extend_from_slice(&[value as u8 | 0x80, (value >> 7) as u8]),
        _ => put_long(out, value),
    }
}

/// Up to eight bytes are made at once, since the length of a time is hard to predict.
#[inline]
fn put_long(out: &mut Vec<u8>, value: u64) {
    let mut word = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
    word = word & 0x0000_3fff_0000_3fff | (word & 0x0fff_c000_0fff_c000) << 2;
    word = word & 0x007f_007f_007f_007f | (word & 0x3f80_3f80_3f80_3f80) << 1;
    if let rest @ 1.. = value >> 56 {
        out.extend_from_slice(&(word | MORE).to_le_bytes());
        return match rest {
            ..0x80 => out.push(rest as u8),
            _ => out.extend_from_slice(&[rest as u8, 1]),
        };
    }
    let unused = word.leading_zeros() as usize / 8;
    out.extend_from_slice(&(word | MORE >> 8 >> (8 * unused)).to_le_bytes());
    out.truncate(out.len() - unused);
}

#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let (value, rest) = match **bytes {
        [only @ ..0x80, ref rest @ ..] => (only.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(high) << 7 | u64::from(low & 0x7f), rest),
        _ => long_varint(bytes)?,
    };
    *bytes = rest;
    Some(value)
}

/// With the bytes after it.
#[inline]
fn long_varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    if let Some(word) = bytes.first_chunk().copied().map(u64::from_le_bytes)
        && let last @ 1.. = !word & MORE
    {
        let mut word = word & (last ^ (last - 1));
        word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
        word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
        word = word & 0x0fff_ffff | (word & 0x0fff_ffff_0000_0000) >> 4;
        return Some((word, &bytes[last.trailing_zeros() as usize / 8 + 1..]));
    }
    let mut value = 0;
    for (index, byte) in bytes.iter().enumerate().take(10) {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Some((value, &bytes[index + 1..]));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn they_are_those_of_prost(bits: u64, shift in 0..64, after: [u8; 8], kept in 0..=8usize) {
            let (value, mut ours, mut theirs) = (bits >> shift, Vec::new(), Vec::new());
            put_varint(&mut ours, value);
            prost::encoding::encode_varint(value, &mut theirs);
            prop_assert_eq!(&ours, &theirs);
            ours.extend(&after[..kept]);
            let mut rest = &ours[..];
            prop_assert_eq!((take_varint(&mut rest), rest), (Some(value), &after[..kept]));
        }
    }
}
