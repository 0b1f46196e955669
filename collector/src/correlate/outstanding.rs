//! Counts the work that launches still wait for. The correlator, the relinker and the sinks that
//! hold something until a launch is complete all count with this.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::HashMap;

/// How much work a launch announced, and how much of it has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkCount {
    arrived: u32,
    remaining: u32,
}

impl WorkCount {
    /// Announces more work.
    pub fn expect(&mut self, count: u32) {
        self.remaining = self.remaining.saturating_add(count);
    }

    /// Counts work that has come, or that is known never to come.
    pub fn arrive(&mut self, count: u32) {
        self.arrived = self.arrived.saturating_add(count);
        self.remaining = self.remaining.saturating_sub(count);
    }

    /// How much has come, which is also the index of the next.
    pub fn arrived(self) -> u32 {
        self.arrived
    }

    /// How much is still to come.
    pub fn remaining(self) -> u32 {
        self.remaining
    }
}

/// The launches whose work has not all come, each with a `T` to remember it by. A launch is
/// forgotten with its last work.
///
/// ```
/// use rocspan_collector::correlate::Outstanding;
///
/// let mut launches = Outstanding::default();
/// launches.expect(7, 2, "hipGraphLaunch");
/// assert!(launches.arrive(7, 1).is_some_and(|work| work.index == 0 && !work.is_last));
/// assert!(launches.arrive(7, 1).is_some_and(|work| work.index == 1 && work.is_last));
/// assert!(launches.is_empty());
/// ```
pub struct Outstanding<K, T>(HashMap<K, (T, WorkCount)>);

/// What work learns from its launch.
pub struct Arrival<'a, T: Clone> {
    /// What was remembered of the launch.
    pub launch: Cow<'a, T>,
    /// How much of the launch's work came before.
    pub index: u32,
    /// No more is to come.
    pub is_last: bool,
}

impl<K, T> Default for Outstanding<K, T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq + Copy, T: Clone> Outstanding<K, T> {
    /// Remembers a launch of `count` operations, unless that is none. Returns the launch that it
    /// displaces, if one with this key was still waiting.
    pub fn expect(&mut self, key: K, count: u32, launch: T) -> Option<(T, WorkCount)> {
        if count == 0 {
            return None;
        }
        self.0.insert(key, (launch, WorkCount { arrived: 0, remaining: count }))
    }

    /// Counts off `count` operations of the launch with this key, if it is waiting.
    #[inline]
    pub fn arrive(&mut self, key: K, count: u32) -> Option<Arrival<'_, T>> {
        let Entry::Occupied(mut entry) = self.0.entry(key) else { return None };
        let work = &mut entry.get_mut().1;
        let index = work.arrived;
        work.arrive(count);
        let is_last = work.remaining == 0;
        let launch =
            if is_last { Cow::Owned(entry.remove().0) } else { Cow::Borrowed(&entry.into_mut().0) };
        Some(Arrival { launch, index, is_last })
    }

    /// The launch with this key, if it is waiting.
    pub fn get(&self, key: K) -> Option<&T> {
        self.0.get(&key).map(|(launch, _)| launch)
    }

    /// The launches that wait, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&T, WorkCount)> {
        self.0.values().map(|(launch, work)| (launch, *work))
    }

    /// The same, each with its key.
    pub fn entries(&self) -> impl Iterator<Item = (K, &T, WorkCount)> {
        self.0.iter().map(|(key, (launch, work))| (*key, launch, *work))
    }

    /// How many launches wait.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether none does.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes all but the `keep` last by `order`, and returns them in that order.
    pub fn take_first<O: Ord>(
        &mut self,
        keep: usize,
        order: impl Fn(&T) -> O,
    ) -> Vec<(K, (T, WorkCount))> {
        let mut all: Vec<_> = self.0.drain().collect();
        all.sort_unstable_by_key(|(_, (launch, _))| order(launch));
        self.0.extend(all.drain(all.len().saturating_sub(keep)..));
        all
    }
}
