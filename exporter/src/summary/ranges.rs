//! Ranges by name, where `step 1` to `step 100000` are one name.

use std::cmp::Reverse;
use std::ops::AddAssign;

use foldhash::HashMap;
use rocspan_collector::record::{GpuTotals, Owner, RangeKind, RangeSummary, Text, Unique};

use super::model::{OTHER_NAMES, RangeTimings, Timings};
use super::table::Table;

/// Up to so many names that differ only in their numbers keep a row each.
const MAX_APART: usize = 16;
const MAX_FAMILIES: usize = 1 << 16;

#[derive(Default)]
struct Sums {
    /// The host time and work of the names, and of their families.
    unique: [(u64, GpuTotals); 2],
    from_other_threads_ns: u64,
    is_known: bool,
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        for ((host_ns, work), more) in self.unique.iter_mut().zip(other.unique) {
            *host_ns = host_ns.saturating_add(more.0);
            *work += more.1;
        }
        self.from_other_threads_ns =
            self.from_other_threads_ns.saturating_add(other.from_other_threads_ns);
        self.is_known |= other.is_known;
    }
}

#[derive(Default)]
struct OfKind {
    table: Table<Sums>,
    /// By family: the names that have rows of their own, or `None` once they share the family's.
    families: HashMap<Text, Option<Vec<Text>>>,
}

/// By [`RangeKind`].
#[derive(Default)]
pub struct Ranges([OfKind; 3]);

impl Ranges {
    pub fn add(&mut self, range: &RangeSummary) {
        let of_kind = &mut self.0[range.kind() as usize];
        let name = of_kind.row_name(&range.owner);
        let sums = Sums {
            unique: [range.of_name, range.of_family]
                .map(|Unique { host_ns, work }| (host_ns, work)),
            from_other_threads_ns: range.from_other_threads.ns().min(range.of_name.work.ns()),
            is_known: range.is_known,
        };
        match range.owner.is_replayed {
            true => of_kind.table.add_sums(&name, sums),
            false => of_kind.table.add(&name, range.time.usable_duration(), sums),
        }
    }

    pub fn percentile_error(&self) -> f64 {
        self.0.iter().map(|it| it.table.percentile_error()).fold(0.0, f64::max)
    }

    /// `all_known` says that each process's work turned out to be tied to its ranges.
    pub fn rows(self, all_known: bool) -> Vec<RangeTimings> {
        let rows = RangeKind::ALL.into_iter().zip(self.0).flat_map(
            |(kind, OfKind { table, families })| {
                table.rows(|timings: Timings, sums| {
                    let is_family = matches!(families.get(&Text::from(&*timings.name)), Some(None));
                    let (total_ns, work) = sums.unique[usize::from(is_family)];
                    // Ranges of different names may have the same work.
                    let is_known = (sums.is_known || all_known) && timings.name != OTHER_NAMES;
                    let known = |figure: u64| is_known.then_some(figure);
                    RangeTimings {
                        nests: total_ns < timings.total_ns,
                        host: Timings { total_ns, ..timings },
                        kind: kind.as_str(),
                        kernels: known(work.kernels),
                        copies: known(work.copies),
                        gpu_ns: known(work.ns()),
                        from_other_threads_ns: known(sums.from_other_threads_ns.min(work.ns())),
                    }
                })
            },
        );
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.host.total_ns));
        rows
    }
}

impl OfKind {
    fn row_name(&mut self, Owner { name, family: pattern, .. }: &Owner) -> Text {
        if pattern == name || self.table.contains(name) {
            return name.clone();
        }
        let has_room = self.families.len() < MAX_FAMILIES && !self.table.is_full();
        let family = match self.families.get_mut(pattern) {
            Some(family) => family,
            None if has_room => self.families.entry(pattern.clone()).or_insert(Some(Vec::new())),
            None => return name.clone(),
        };
        if let Some(apart) = family.as_mut().filter(|apart| apart.len() < MAX_APART) {
            apart.push(name.clone());
            return name.clone();
        }
        family.take().iter().flatten().for_each(|member| self.table.rename(member, pattern));
        pattern.clone()
    }
}
