//! Durations by name, in bounded memory.

use std::ops::AddAssign;

use foldhash::HashMap;
use rocspan_collector::record::Text;

use super::durations::{Durations, FULL_PRECISION};
use super::model::{OTHER_NAMES, Timings};

/// What a name takes beside its text.
const ROW_BYTES: usize = 256;

#[derive(Default)]
struct Row<T> {
    durations: Durations,
    sums: T,
}

/// For a table that sums up nothing but durations.
#[derive(Default)]
pub struct Nothing;

impl AddAssign for Nothing {
    fn add_assign(&mut self, _: Self) {}
}

/// Each row has a `T` of further sums.
///
/// Once the names fill their room, new ones share one row, so the named rows and the sum over all
/// rows stay exact. Once the buckets fill theirs, percentiles lose a bit of precision.
pub struct Table<T = Nothing> {
    rows: HashMap<Text, Row<T>>,
    other_names: Text,
    /// In bytes.
    room_for_names: usize,
    buckets: usize,
    max_buckets: usize,
    precision: u32,
}

impl<T: Default + AddAssign> Default for Table<T> {
    fn default() -> Self {
        Self::within(64 << 20, 1 << 21)
    }
}

impl<T: Default + AddAssign> Table<T> {
    pub fn within(room_for_names: usize, max_buckets: usize) -> Self {
        let (rows, other_names) = (HashMap::default(), OTHER_NAMES.into());
        let precision = FULL_PRECISION;
        Self { rows, other_names, room_for_names, buckets: 0, max_buckets, precision }
    }

    pub fn contains(&self, name: &Text) -> bool {
        self.rows.contains_key(name)
    }

    pub fn is_full(&self) -> bool {
        self.contains(&self.other_names)
    }

    pub fn percentile_error(&self) -> f64 {
        2.0 / f64::from(1u32 << self.precision)
    }

    pub fn add(&mut self, name: &Text, ns: Option<u64>, sums: T) {
        self.add_alike(name, 1, ns, sums);
    }

    /// Adds so many calls, which took `ns` in all. Each is taken to have lasted the mean.
    #[inline]
    pub fn add_alike(&mut self, name: &Text, calls: u64, ns: Option<u64>, sums: T) {
        self.update(name, |row, precision| {
            row.durations.add_alike(calls, ns, precision);
            row.sums += sums;
        });
    }

    /// Adds to a row without counting a call.
    pub fn add_sums(&mut self, name: &Text, sums: T) {
        self.update(name, |row, _| row.sums += sums);
    }

    /// Moves what is under one name to another.
    pub fn rename(&mut self, old: &Text, new: &Text) {
        if let Some(moved) = self.rows.remove(old) {
            self.buckets -= moved.durations.buckets();
            self.merge(new, moved);
        }
    }

    /// The table under other names, of which some may be the same.
    pub fn renamed(self, mut rename: impl FnMut(&Text) -> Text) -> Self {
        let mut new = Self { precision: self.precision, ..Self::within(usize::MAX, usize::MAX) };
        self.rows.into_iter().for_each(|(name, row)| new.merge(&rename(&name), row));
        new
    }

    /// The rows, with the longest total first.
    pub fn rows<R>(self, make: impl Fn(Timings, T) -> R) -> Vec<R> {
        let rows =
            self.rows.into_iter().map(|(name, row)| (row.durations.timings(&name), row.sums));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_unstable_by(|(a, _), (b, _)| {
            (b.total_ns, b.calls, &a.name).cmp(&(a.total_ns, a.calls, &b.name))
        });
        rows.into_iter().map(|(timings, sums)| make(timings, sums)).collect()
    }

    fn merge(&mut self, name: &Text, other: Row<T>) {
        self.update(name, |row, precision| {
            row.durations.merge(other.durations, precision);
            row.sums += other.sums;
        });
    }

    fn update(&mut self, name: &Text, change: impl FnOnce(&mut Row<T>, u32)) {
        let row = match self.rows.get_mut(name) {
            Some(row) => row,
            None => {
                // The room only shrinks, so a name that was turned away once always is.
                let left = self.room_for_names.checked_sub(name.len() + ROW_BYTES);
                self.room_for_names = left.unwrap_or(self.room_for_names);
                let name = if left.is_some() { name } else { &self.other_names };
                self.rows.entry(name.clone()).or_default()
            }
        };
        let before = row.durations.buckets();
        change(row, self.precision);
        self.buckets += row.durations.buckets() - before;
        if self.buckets > self.max_buckets && self.precision > 1 {
            self.precision -= 1;
            self.rows.values_mut().for_each(|row| row.durations.coarsen(self.precision));
            self.buckets = self.rows.values().map(|row| row.durations.buckets()).sum();
        }
    }
}
