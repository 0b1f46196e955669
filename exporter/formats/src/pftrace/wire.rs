//! Protobuf's wire format, for the messages that are laid out and taken apart by hand.

use crate::varint::take_varint;

/// The keys of fields: their numbers in `perfetto.proto`, shifted, with their wire types.
pub mod key {
    pub const PACKET: u64 = 1 << 3 | 2;

    pub const TIMESTAMP: u64 = 8 << 3;
    pub const SEQUENCE_ID: u64 = 10 << 3;
    pub const TRACK_EVENT: u64 = 11 << 3 | 2;
    pub const INTERNED_DATA: u64 = 12 << 3 | 2;
    pub const SEQUENCE_FLAGS: u64 = 13 << 3;
    pub const CLOCK_ID: u64 = 58 << 3;

    pub const CATEGORY: u64 = 3 << 3;
    pub const PACKED_CATEGORIES: u64 = 3 << 3 | 2;
    pub const ANNOTATION: u64 = 4 << 3 | 2;
    pub const TYPE: u64 = 9 << 3;
    pub const NAME: u64 = 10 << 3;
    pub const TRACK: u64 = 11 << 3;
    pub const INLINE_CATEGORY: u64 = 22 << 3 | 2;
    pub const INLINE_NAME: u64 = 23 << 3 | 2;
    pub const COUNTER: u64 = 30 << 3;
    pub const REAL_COUNTER: u64 = 44 << 3 | 1;
    pub const FLOW: u64 = 47 << 3 | 1;
    pub const PACKED_FLOWS: u64 = 47 << 3 | 2;
    pub const TERMINATING_FLOW: u64 = 48 << 3 | 1;
    pub const CALLSTACK: u64 = 56 << 3;
    pub const CALLSTACK_WEIGHT: u64 = 57 << 3 | 1;

    pub const ANNOTATION_NAME: u64 = 1 << 3;
    pub const UINT: u64 = 3 << 3;
    pub const INT: u64 = 4 << 3;
    pub const REAL: u64 = 5 << 3 | 1;
    pub const INLINE_STRING: u64 = 6 << 3 | 2;
    pub const POINTER: u64 = 7 << 3;
    pub const INLINE_ANNOTATION_NAME: u64 = 10 << 3 | 2;
    pub const DICT_ENTRY: u64 = 11 << 3 | 2;
    pub const STRING: u64 = 17 << 3;
}

/// Its key says whether it has a number or bytes.
pub struct Field<'a> {
    pub key: u64,
    pub number: u64,
    pub bytes: &'a [u8],
}

/// Takes the first field off a message. `None` if that is damaged.
#[inline(always)]
pub fn take_field<'a>(message: &mut &'a [u8]) -> Option<Field<'a>> {
    let key = take_varint(message)?;
    let (number, bytes) = match key & 7 {
        0 => (take_varint(message)?, &[][..]),
        2 => {
            let len = take_varint(message)?;
            (0, message.split_off(..len as usize)?)
        }
        1 => (u64::from_le_bytes(message.split_off(..8)?.try_into().ok()?), &[][..]),
        5 => (0, message.split_off(..4)?),
        _ => return None,
    };
    Some(Field { key, number, bytes })
}
