//! The GPU work of a range, summed as it comes.

use std::collections::BTreeMap;

use crate::record::{Damage, Extent, GpuTotals, Interval, Placement, RangeSummary, Text, Work};

#[derive(Default)]
pub struct Sums {
    totals: GpuTotals,
    extents: BTreeMap<Placement, Extent>,
}

impl Sums {
    pub fn add_work(&mut self, work: &Work, damage: Option<Damage>) {
        self.totals += GpuTotals::of(work);
        if damage != Some(Damage::NoStart) {
            let (line, time) = (work.placement.line(), work.time.forward());
            self.cover(Extent { line, time, operations: 1 });
        }
    }

    pub fn add_inner(&mut self, inner: &RangeSummary) {
        self.totals += inner.totals;
        inner.extents.iter().for_each(|extent| self.cover(*extent));
    }

    pub fn into_summary(self, name: Text, time: Interval, depth: u32) -> RangeSummary {
        let extents = self.extents.into_values().collect();
        RangeSummary { name, time, depth, totals: self.totals, extents }
    }

    fn cover(&mut self, more: Extent) {
        let extent = self.extents.entry(more.line).or_insert(Extent { operations: 0, ..more });
        extent.time = extent.time.hull(more.time);
        extent.operations += more.operations;
    }
}
