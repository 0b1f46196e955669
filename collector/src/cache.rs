//! A bounded memory of what was worked out before.

use std::borrow::Borrow;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;

/// A map of at most `MAX` entries, which starts afresh when it is full. Traces repeat few names
/// very often, so that is as good as evicting the oldest, and a hit costs one lookup.
///
/// ```
/// let mut lengths = rocspan_collector::cache::Cache::<String, usize, 2>::default();
/// for name in ["a", "bb", "ccc"] {
///     assert_eq!(*lengths.entry(name.into()).or_insert(name.len()), name.len());
/// }
/// assert_eq!([lengths.get("a"), lengths.get("ccc")], [None, Some(&3)]);
/// ```
pub struct Cache<K, V, const MAX: usize>(HashMap<K, V>);

impl<K, V, const MAX: usize> Default for Cache<K, V, MAX> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq, V, const MAX: usize> Cache<K, V, MAX> {
    /// The value for this key, if it is still there.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    /// The entry for this key, after making room for it.
    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        if self.0.len() >= MAX && !self.0.contains_key(&key) {
            self.0.clear();
        }
        self.0.entry(key)
    }
}
