//! Values as bytes, for the sorter's temporary file. The bytes never outlive the process.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rocspan_collector::record::{CodeAddress, Fields, Frame, Stack, Text};

use crate::varint::{put_varint, take_varint};

/// The most text that is kept in memory. Later strings are written out each time.
const DICTIONARY_BYTES: usize = 4 << 20;
/// The same for stacks, which are larger and cost more to make again.
const STACK_BYTES: usize = 32 << 20;
const BYTES_PER_ENTRY: usize = 80;

pub trait Pack: Sized {
    fn pack(&self, out: &mut Packer);
    /// `None` if the bytes are not what `pack` wrote.
    fn unpack(from: &mut Unpacker<'_>) -> Option<Self>;
}

/// What is packed as its number.
#[derive(Default)]
pub struct Dictionary {
    pub texts: Vec<Text>,
    stacks: Vec<Stack>,
}

#[derive(Default)]
pub struct Packer {
    pub bytes: Vec<u8>,
    pub dictionary: Dictionary,
    numbers: HashMap<Text, u64>,
    dictionary_bytes: usize,
    stack_numbers: HashMap<Stack, u64>,
    /// The addresses of the frames that those stacks keep in memory.
    frames: HashSet<usize>,
    stack_bytes: usize,
}

pub struct Unpacker<'a> {
    pub bytes: &'a [u8],
    pub dictionary: &'a Dictionary,
}

impl Pack for u64 {
    #[inline(always)]
    fn pack(&self, out: &mut Packer) {
        put_varint(&mut out.bytes, *self);
    }

    #[inline(always)]
    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        take_varint(&mut from.bytes)
    }
}

/// Packs a type as another that it converts to and from.
macro_rules! pack_as {
    ($type:ty, $other:ty, $to:expr, $from:expr) => {
        impl Pack for $type {
            #[inline(always)]
            fn pack(&self, out: &mut Packer) {
                let to: fn(&$type) -> $other = $to;
                to(self).pack(out);
            }

            #[inline(always)]
            fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
                <$other>::unpack(from).map($from)
            }
        }
    };
}

/// Packs a struct's fields, all of which must be named.
macro_rules! pack_struct {
    ($type:ident: $($field:ident),*) => {
        impl Pack for $type {
            fn pack(&self, out: &mut Packer) {
                $(self.$field.pack(out);)*
            }

            fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
                Some(Self { $($field: Pack::unpack(from)?),* })
            }
        }
    };
}

/// Packs an enum's variants under the given tags. A variant holds one value at most. Those that
/// are never packed are listed after a semicolon, so that a new one does not compile.
macro_rules! pack_enum {
    ($type:ident: $($tag:literal $variant:ident $(($value:ident))?),* $(; $rest:pat)?) => {
        impl Pack for $type {
            fn pack(&self, out: &mut Packer) {
                match self {
                    $(Self::$variant $(($value))? => {
                        out.bytes.push($tag);
                        $($value.pack(out);)?
                    })*
                    $($rest => out.bytes.push(u8::MAX),)?
                }
            }

            fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
                match from.bytes.split_off_first()? {
                    $($tag => {
                        $(let $value = Pack::unpack(from)?;)?
                        Some(Self::$variant $(($value))?)
                    })*
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use pack_as;
pub(crate) use pack_enum;
pub(crate) use pack_struct;

pack_as!(u32, u64, |value| (*value).into(), |value| value as u32);
pack_as!(i32, u32, |value| value.cast_unsigned(), u32::cast_signed);
pack_as!(bool, u64, |value| (*value).into(), |value| value != 0);
pack_as!(f64, u64, |value| value.to_bits().swap_bytes(), |bits| f64::from_bits(bits.swap_bytes()));

impl<T: Pack> Pack for Option<T> {
    #[inline(always)]
    fn pack(&self, out: &mut Packer) {
        out.bytes.push(self.is_some().into());
        self.iter().for_each(|value| value.pack(out));
    }

    #[inline(always)]
    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        Some(if *from.bytes.split_off_first()? == 0 { None } else { Some(T::unpack(from)?) })
    }
}

impl<T: Pack> Pack for Box<T> {
    fn pack(&self, out: &mut Packer) {
        T::pack(self, out);
    }

    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        T::unpack(from).map(Box::new)
    }
}

impl<T: Pack> Pack for Vec<T> {
    fn pack(&self, out: &mut Packer) {
        (self.len() as u64).pack(out);
        self.iter().for_each(|value| value.pack(out));
    }

    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        (0..u64::unpack(from)?).map(|_| T::unpack(from)).collect()
    }
}

impl<T: Pack> Pack for [T; 3] {
    fn pack(&self, out: &mut Packer) {
        self.iter().for_each(|value| value.pack(out));
    }

    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        Some([T::unpack(from)?, T::unpack(from)?, T::unpack(from)?])
    }
}

impl<A: Pack, B: Pack> Pack for (A, B) {
    fn pack(&self, out: &mut Packer) {
        self.0.pack(out);
        self.1.pack(out);
    }

    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        Some((A::unpack(from)?, B::unpack(from)?))
    }
}

/// A number in the dictionary, from 1; or 0, the length and the text.
impl Pack for Text {
    fn pack(&self, out: &mut Packer) {
        if let Some(&number) = out.numbers.get(self) {
            number.pack(out);
        } else if out.dictionary_bytes < DICTIONARY_BYTES {
            out.dictionary_bytes += self.len() + BYTES_PER_ENTRY;
            out.dictionary.texts.push(self.clone());
            let number = out.dictionary.texts.len() as u64;
            out.numbers.insert(self.clone(), number);
            number.pack(out);
        } else {
            (0u64, self.len() as u64).pack(out);
            out.bytes.extend_from_slice(self.as_bytes());
        }
    }

    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        if let Some(index) = u64::unpack(from)?.checked_sub(1) {
            return from.dictionary.texts.get(index as usize).cloned();
        }
        let len = u64::unpack(from)? as usize;
        Some(str::from_utf8(from.bytes.split_off(..len)?).ok()?.into())
    }
}

impl Pack for Fields {
    fn pack(&self, out: &mut Packer) {
        self.as_joined().pack(out);
    }

    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        Pack::unpack(from).map(Self::from_joined)
    }
}

pack_struct!(Frame: function, file, line, address);
pack_struct!(CodeAddress: binary, offset);

/// A number in the dictionary, from 1; or 0 and the frames.
impl Pack for Stack {
    fn pack(&self, out: &mut Packer) {
        if let Some(&number) = out.stack_numbers.get(self) {
            number.pack(out);
        } else if out.stack_bytes < STACK_BYTES {
            let new = self.frames().iter().filter(|it| out.frames.insert(Arc::as_ptr(it).addr()));
            out.stack_bytes += new.map(|frame| frame.bytes()).sum::<usize>();
            out.stack_bytes += size_of_val(self.frames()) + BYTES_PER_ENTRY;
            out.dictionary.stacks.push(self.clone());
            let number = out.dictionary.stacks.len() as u64;
            out.stack_numbers.insert(self.clone(), number);
            number.pack(out);
        } else {
            (0u64, self.frames().len() as u64).pack(out);
            self.frames().iter().for_each(|frame| frame.pack(out));
        }
    }

    fn unpack(from: &mut Unpacker<'_>) -> Option<Self> {
        match u64::unpack(from)?.checked_sub(1) {
            Some(index) => from.dictionary.stacks.get(index as usize).cloned(),
            None => Vec::<Frame>::unpack(from).map(Self::from_iter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_comes_back_from_the_dictionary_and_from_beyond_it() {
        let address = Some(CodeAddress { binary: "/a".into(), offset: 9 });
        let stacks = [1, 2].map(|line| {
            let inner = Frame::in_source("g".into(), "a.c".into(), line);
            Stack::from_iter([
                Frame::named("f".into()),
                Frame { address: address.clone(), ..inner },
            ])
        });
        let mut out = Packer::default();
        stacks[0].pack(&mut out);
        out.stack_bytes = STACK_BYTES;
        Vec::from(stacks.clone()).pack(&mut out);
        assert_eq!(out.dictionary.stacks.len(), 1);
        let from = &mut Unpacker { bytes: &out.bytes, dictionary: &out.dictionary };
        assert_eq!(Pack::unpack(from), Some((stacks[0].clone(), Vec::from(stacks))));
    }
}
