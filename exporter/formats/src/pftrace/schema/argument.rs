//! Ties a record's fields to arguments, for writing and for reading back.
//!
//! All of it is resolved when it is compiled: writing a record is a row of calls to the encoder.

use rocspan_collector::record::{AgentId, BitFields, CounterValue, Fields, Text};

use crate::pftrace::decoded::{self, Args};
use crate::pftrace::encoder::{Draft, Value};

/// How a field of type `T` is stored.
///
/// | Argument | Field |
/// | --- | --- |
/// | `"name"` | A number or text, or an `Option` of one; [`Fields`] or counters, as a dictionary |
/// | `["x", "y", "z"]` | An `Option` of an array of numbers |
/// | [`Pointer`], [`NonZero`], [`Flag`], [`Location`], [`Packed`] | See each |
/// | [`Flatten`], [`FlattenIf`] | A struct that has [`Arguments`] of its own |
pub trait Argument<T> {
    /// Writes nothing for a value that is not known.
    fn write(self, value: &T, event: &mut Draft<'_>);

    /// A missing argument gives `None`, 0 or the like, so files from before a field still open.
    fn read(self, args: &Args) -> T;
}

/// A record whose fields are arguments. [`arguments!`] implements it.
pub trait Arguments {
    /// The fields that are stored in another way, such as in the event's name, time or track.
    type Rest;

    fn write_args(&self, event: &mut Draft<'_>);

    fn from_args(args: &Args, rest: Self::Rest) -> Self;
}

/// Declares each field's [`Argument`], in the order in which they are written. Fields that are
/// stored in another way are listed after `except`. A field in neither list does not compile.
macro_rules! arguments {
    (
        $record:ident $(except ($($other:ident: $type:ty),+))? {
            $($field:ident: $argument:expr,)*
        }
    ) => {
        #[allow(unused_parens, reason = "a single field is no tuple")]
        impl $crate::pftrace::schema::argument::Arguments for $record {
            type Rest = ($($($type),+)?);

            #[inline]
            fn write_args(&self, event: &mut $crate::pftrace::encoder::Draft<'_>) {
                let Self { $($($other: _,)+)? $($field,)* } = self;
                $($crate::pftrace::schema::argument::Argument::write($argument, $field, event);)*
            }

            #[inline]
            fn from_args(
                args: &$crate::pftrace::decoded::Args,
                ($($($other),+)?): Self::Rest,
            ) -> Self {
                Self {
                    $($($other,)+)?
                    $($field: $crate::pftrace::schema::argument::Argument::read($argument, args),)*
                }
            }
        }
    };
}
pub(super) use arguments;

/// A type that is one number or text in a file.
pub trait Scalar: Default {
    fn to_value(&self) -> Value<'_>;

    fn find(args: &Args, name: &str) -> Option<Self>;
}

macro_rules! unsigned_scalars {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            #[inline]
            fn to_value(&self) -> Value<'_> {
                Value::Int((*self).into())
            }

            #[inline(always)]
            fn find(args: &Args, name: &str) -> Option<Self> {
                args.int(name)
            }
        }
    )*};
}
unsigned_scalars!(u8, u16, u32, u64);

impl Scalar for i32 {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        Value::Int(i64::from(*self).cast_unsigned())
    }

    #[inline(always)]
    fn find(args: &Args, name: &str) -> Option<Self> {
        args.int::<u64>(name).map(|value| value as i32)
    }
}

impl Scalar for bool {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        Value::Int((*self).into())
    }

    #[inline(always)]
    fn find(args: &Args, name: &str) -> Option<Self> {
        args.int::<u64>(name).map(|value| value != 0)
    }
}

impl Scalar for f64 {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        Value::Real(*self)
    }

    #[inline(always)]
    fn find(args: &Args, name: &str) -> Option<Self> {
        args.real(name)
    }
}

impl Scalar for AgentId {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        self.0.to_value()
    }

    #[inline(always)]
    fn find(args: &Args, name: &str) -> Option<Self> {
        args.agent(name)
    }
}

impl Scalar for Text {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        Value::Text(self)
    }

    #[inline(always)]
    fn find(args: &Args, name: &str) -> Option<Self> {
        args.text(name).cloned()
    }
}

impl<T: Scalar> Argument<T> for &'static str {
    #[inline(always)]
    fn write(self, value: &T, event: &mut Draft<'_>) {
        event.arg(self, value.to_value());
    }

    #[inline(always)]
    fn read(self, args: &Args) -> T {
        T::find(args, self).unwrap_or_default()
    }
}

impl<T: Scalar> Argument<Option<T>> for &'static str {
    #[inline(always)]
    fn write(self, value: &Option<T>, event: &mut Draft<'_>) {
        if let Some(value) = value {
            event.arg(self, value.to_value());
        }
    }

    #[inline(always)]
    fn read(self, args: &Args) -> Option<T> {
        T::find(args, self)
    }
}

impl Argument<Fields> for &'static str {
    #[inline(always)]
    fn write(self, fields: &Fields, event: &mut Draft<'_>) {
        event.fields(self, fields);
    }

    #[inline(always)]
    fn read(self, args: &Args) -> Fields {
        args.fields(self)
    }
}

impl Argument<Vec<CounterValue>> for &'static str {
    #[inline]
    fn write(self, counters: &Vec<CounterValue>, event: &mut Draft<'_>) {
        event.dict(self, counters.iter().map(|it| (&*it.name, Value::Real(it.value))));
    }

    #[inline(always)]
    fn read(self, args: &Args) -> Vec<CounterValue> {
        let counter = |(name, value): &(Text, decoded::Value)| {
            let decoded::Value::Real(value) = *value else { return None };
            Some(CounterValue { name: name.clone(), value })
        };
        args.entries(self).iter().filter_map(counter).collect()
    }
}

impl<T: Scalar> Argument<Option<[T; 3]>> for [&'static str; 3] {
    #[inline]
    fn write(self, axes: &Option<[T; 3]>, event: &mut Draft<'_>) {
        let Some(axes) = axes else { return };
        for (name, value) in self.into_iter().zip(axes) {
            event.arg(name, value.to_value());
        }
    }

    fn read(self, args: &Args) -> Option<[T; 3]> {
        let [x, y, z] = self;
        Some([T::find(args, x)?, T::find(args, y)?, T::find(args, z)?])
    }
}

/// A number that Perfetto shows in hexadecimal.
pub struct Pointer(pub &'static str);

impl Argument<u64> for Pointer {
    #[inline(always)]
    fn write(self, value: &u64, event: &mut Draft<'_>) {
        event.arg(self.0, Value::Pointer(*value));
    }

    #[inline(always)]
    fn read(self, args: &Args) -> u64 {
        self.0.read(args)
    }
}

impl Argument<Option<u64>> for Pointer {
    #[inline(always)]
    fn write(self, value: &Option<u64>, event: &mut Draft<'_>) {
        if let Some(value) = value {
            self.write(value, event);
        }
    }

    #[inline(always)]
    fn read(self, args: &Args) -> Option<u64> {
        self.0.read(args)
    }
}

/// A number for which 0 means "none", and is left out.
pub struct NonZero(pub &'static str);

impl<T: Scalar + PartialEq> Argument<T> for NonZero {
    #[inline(always)]
    fn write(self, value: &T, event: &mut Draft<'_>) {
        if *value != T::default() {
            self.0.write(value, event);
        }
    }

    #[inline(always)]
    fn read(self, args: &Args) -> T {
        self.0.read(args)
    }
}

/// 1 for true. It is left out for false.
pub struct Flag(pub &'static str);

impl Argument<bool> for Flag {
    #[inline(always)]
    fn write(self, is_set: &bool, event: &mut Draft<'_>) {
        NonZero(self.0).write(is_set, event);
    }

    #[inline(always)]
    fn read(self, args: &Args) -> bool {
        args.has(self.0)
    }
}

/// A code object's ID, and an offset or address in it.
pub struct Location(pub &'static str, pub &'static str);

impl Argument<Option<(u64, u64)>> for Location {
    #[inline]
    fn write(self, location: &Option<(u64, u64)>, event: &mut Draft<'_>) {
        if let Some((id, offset)) = location {
            self.0.write(id, event);
            Pointer(self.1).write(offset, event);
        }
    }

    #[inline(always)]
    fn read(self, args: &Args) -> Option<(u64, u64)> {
        args.int(self.0).zip(args.int(self.1))
    }
}

/// A word of bit-fields, as a dictionary.
pub struct Packed(pub &'static str, pub BitFields);

impl Argument<Option<u64>> for Packed {
    fn write(self, word: &Option<u64>, event: &mut Draft<'_>) {
        if let Some(word) = *word {
            event.dict(self.0, self.1.unpack(word).map(|(name, it)| (name, Value::Int(it))));
        }
    }

    #[inline(always)]
    fn read(self, args: &Args) -> Option<u64> {
        let entries = args.entries(self.0);
        self.1.pack(|field| match entries.iter().find(|(name, _)| &**name == field)? {
            (_, decoded::Value::Int(value)) => Some(value.cast_unsigned()),
            _ => None,
        })
    }
}

/// A struct whose arguments stand among those of the record that holds it.
pub struct Flatten;

impl<T: Arguments<Rest = ()>> Argument<T> for Flatten {
    #[inline(always)]
    fn write(self, value: &T, event: &mut Draft<'_>) {
        value.write_args(event);
    }

    #[inline(always)]
    fn read(self, args: &Args) -> T {
        T::from_args(args, ())
    }
}

/// The same for an `Option` of a struct, which is there if the argument of this name is.
pub struct FlattenIf(pub &'static str);

impl<T: Arguments<Rest = ()>> Argument<Option<T>> for FlattenIf {
    #[inline(always)]
    fn write(self, value: &Option<T>, event: &mut Draft<'_>) {
        if let Some(value) = value {
            value.write_args(event);
        }
    }

    #[inline(always)]
    fn read(self, args: &Args) -> Option<T> {
        args.has(self.0).then(|| T::from_args(args, ()))
    }
}
