//! A range's summary in the making.

use std::collections::BTreeMap;

use crate::record::{
    Damage, Extent, GpuTotals, Interval, Nanos, Placement, Range, RangeSummary, Text, Work,
};

/// Sums the GPU work of a range as it comes.
pub struct RangeSums {
    pub name: Text,
    pub start: Nanos,
    /// `None` while the range is open.
    pub end: Option<Nanos>,
    depth: u32,
    totals: GpuTotals,
    extents: BTreeMap<Placement, Extent>,
}

impl RangeSums {
    /// `outer` is of the range around it.
    pub fn new(range: &Range, outer: Option<&Self>) -> Self {
        Self {
            name: range.name.clone(),
            start: range.start,
            end: range.end,
            depth: outer.map_or(0, |outer| outer.depth + 1),
            totals: GpuTotals::default(),
            extents: BTreeMap::new(),
        }
    }

    /// Whether `time` is inside the range. An open range holds all that follows its start.
    pub fn contains(&self, time: Interval) -> bool {
        Interval::new(self.start, self.end.unwrap_or(Nanos::MAX)).contains(time)
    }

    pub fn add_work(&mut self, work: &Work, damage: Option<Damage>) {
        self.totals += GpuTotals::of(work);
        if damage != Some(Damage::NoStart) {
            let (line, time) = (work.placement.line(), work.time.forward());
            self.cover(Extent { line, time, operations: 1 });
        }
    }

    /// Makes the summary, and adds it to the range around this one.
    pub fn finish(self, outer: Option<&mut Self>) -> RangeSummary {
        let Self { name, start, end, depth, totals, extents } = self;
        if let Some(outer) = outer {
            outer.totals += totals;
            extents.values().for_each(|extent| outer.cover(*extent));
        }
        let time = Interval::new(start, end.unwrap_or(start));
        RangeSummary { name, time, depth, totals, extents: extents.into_values().collect() }
    }

    fn cover(&mut self, more: Extent) {
        let extent = self.extents.entry(more.line).or_insert(Extent { operations: 0, ..more });
        extent.time = extent.time.hull(more.time);
        extent.operations += more.operations;
    }
}
