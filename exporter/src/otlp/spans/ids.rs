//! Trace and span IDs, derived from what was recorded so that each export gives the same ones.

use std::hash::{Hash, Hasher};

use opentelemetry::{SpanId, TraceId};
use siphasher::sip128::{Hasher128, SipHasher13};

use super::draft::Role;

/// The key from which further IDs are derived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seed(u64, u64);

impl Seed {
    pub fn with(self, text: &str) -> Self {
        self.derive(|hasher| hasher.write(text.as_bytes()))
    }

    pub fn with_numbers<const N: usize>(self, numbers: [u64; N]) -> Self {
        self.derive(|hasher| numbers.iter().for_each(|number| number.to_le().hash(hasher)))
    }

    pub fn trace(self) -> TraceId {
        TraceId::from((u128::from(self.0) << 64 | u128::from(self.1)).max(1))
    }

    pub fn span(self, role: Role) -> SpanId {
        let numbers = match role {
            Role::Root => [0, 0],
            Role::Record(id) => [1, id.0.get()],
            Role::LaunchOf(id) => [2, id.0.get()],
        };
        SpanId::from(self.with_numbers(numbers).0.max(1))
    }

    fn derive(self, write: impl FnOnce(&mut SipHasher13)) -> Self {
        let mut hasher = SipHasher13::new_with_keys(self.0, self.1);
        write(&mut hasher);
        let hash = hasher.finish128();
        Self(hash.h1, hash.h2)
    }
}
