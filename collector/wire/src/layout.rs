//! A fingerprint of all that a probe and a collector must agree on.
//!
//! A program may run for longer than the rocspan that started it stays installed, so a dormant
//! probe is often woken by another build. That is fine as long as their fingerprints are equal.

/// Raise this when a field, flag or state gets another meaning and keeps its place.
const MEANINGS: usize = 1;

/// Of the records, the shared structures, and the numbers of functions.
pub const FINGERPRINT: u64 = Fingerprint::NEW
    .number(MEANINGS)
    .and(crate::records::LAYOUT)
    .and(crate::ring::LAYOUT)
    .and(crate::segment::LAYOUT)
    .and(crate::mailbox::LAYOUT)
    .and(crate::outlet::LAYOUT)
    .and(crate::functions::LAYOUT)
    .0;

/// An FNV-1a hash that is made at compile time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub const NEW: Self = Self(0xcbf2_9ce4_8422_2325);

    pub const fn text(self, text: &str) -> Self {
        self.number(text.len()).bytes(text.as_bytes())
    }

    pub const fn number(self, number: usize) -> Self {
        self.bytes(&number.to_le_bytes())
    }

    pub const fn and(self, other: Self) -> Self {
        self.bytes(&other.0.to_le_bytes())
    }

    const fn bytes(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            (self.0, bytes) = ((self.0 ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
        }
        self
    }
}

/// The [`Fingerprint`] of a struct's size, and of its fields' names and offsets. A field that is
/// not listed does not compile.
macro_rules! layout_of {
    ($type:ident { $($field:ident),* }) => {{
        let _ = |$type { $($field: _),* }: &$type| ();
        $crate::layout::Fingerprint::NEW.number(size_of::<$type>())
            $(.text(stringify!($field)).number(std::mem::offset_of!($type, $field)))*
    }};
}
pub(crate) use layout_of;

#[cfg(test)]
mod tests {
    #[test]
    fn it_follows_the_fields_and_not_the_comments() {
        macro_rules! of {
            ($($(#[$doc:meta])* $field:ident: $type:ty),*) => {{
                #[repr(C)]
                struct Shared { $($(#[$doc])* $field: $type),* }
                layout_of!(Shared { $($field),* })
            }};
        }
        let plain = of!(start: u64, end: u64);
        assert_eq!(plain, of!(#[doc = "When it began."] start: u64, end: u64));
        assert_ne!(plain, of!(end: u64, start: u64));
        assert_ne!(plain, of!(start: u64, end: [u64; 2]));
        assert_ne!(plain, of!(start: u64, end: u64, agent: u32));
    }
}
