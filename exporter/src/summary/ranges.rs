//! Ranges by name, where `step 1` to `step 100000` are one name.

use foldhash::HashMap;
use rocspan_collector::record::{GpuTotals, RangeSummary, Text};

use super::model::{RangeTimings, Timings};
use super::table::Table;
use crate::range_text::{RangeText, without_numbers};

/// Up to so many names that differ only in their numbers keep a row each.
const MAX_APART: usize = 16;
const MAX_FAMILIES: usize = 1 << 16;

#[derive(Default)]
pub struct Ranges {
    table: Table,
    /// By pattern: the names that have rows of their own, or `None` once they share the pattern's.
    families: HashMap<Text, Option<Vec<Text>>>,
}

impl Ranges {
    /// With room for some 4,000 names, since a server may name each range after its request.
    pub fn live() -> Self {
        Self { table: Table::within(1 << 20, 1 << 16), ..Self::default() }
    }

    pub fn add(&mut self, range: &RangeSummary) {
        let name = self.row_name(&range.name);
        self.table.add(&name, range.time.usable_duration(), range.totals);
    }

    pub fn into_table(self) -> Table {
        self.table
    }

    fn row_name(&mut self, text: &Text) -> Text {
        if self.table.contains(text) {
            return text.clone();
        }
        let name = Text::from(&*RangeText::new(text).name);
        let pattern = Text::from(&*without_numbers(&name));
        let has_room = self.families.len() < MAX_FAMILIES && !self.table.is_full();
        let family = match self.families.get_mut(&pattern) {
            _ if pattern == name || self.table.contains(&name) => return name,
            Some(family) => family,
            None if has_room => self.families.entry(pattern.clone()).or_insert(Some(Vec::new())),
            None => return name,
        };
        if let Some(apart) = family.as_mut().filter(|apart| apart.len() < MAX_APART) {
            apart.push(name.clone());
            return name;
        }
        family.take().iter().flatten().for_each(|member| self.table.rename(member, &pattern));
        pattern
    }
}

pub fn row(host: Timings, work: GpuTotals) -> RangeTimings {
    let gpu_ns = work.kernel_ns.saturating_add(work.copy_ns);
    RangeTimings { host, kernels: work.kernels, copies: work.copies, gpu_ns }
}
