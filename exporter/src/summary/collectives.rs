//! RCCL's collectives, by name.

use std::cmp::Reverse;

use foldhash::HashMap;
use rocspan_collector::record::{Links, Text, Traffic, Work};

use super::model::{CollectiveTotals, OTHER_NAMES};

/// Far more than RCCL has functions. A recording may have any names.
const MAX_NAMES: usize = 256;

#[derive(Default)]
pub struct CollectiveTable(HashMap<Text, Sums>);

#[derive(Default)]
struct Sums {
    totals: CollectiveTotals,
    /// Of the kernels that have a bandwidth.
    traffic: Traffic,
    measured_ns: u64,
}

impl CollectiveTable {
    pub fn add(&mut self, work: &Work, _: &Links) {
        let Some(collectives) = &work.context.collectives else { return };
        let ns = work.time.usable_duration().unwrap_or(0);
        for share in collectives.shares(ns) {
            let has_row = self.0.len() < MAX_NAMES || self.0.contains_key(share.name);
            let name = if has_row { share.name.clone() } else { OTHER_NAMES.into() };
            let Sums { totals, traffic, measured_ns } = self.0.entry(name).or_default();
            totals.calls += share.calls;
            totals.total_ns = totals.total_ns.saturating_add(share.ns);
            totals.bytes = totals.bytes.into_iter().chain(share.bytes).reduce(u64::saturating_add);
            if let Some(moved) = share.traffic.filter(|_| ns > 0) {
                (*traffic, *measured_ns) = (*traffic + moved, measured_ns.saturating_add(ns));
            }
        }
    }

    pub fn rows(self) -> Vec<CollectiveTotals> {
        let rows = self.0.into_iter().map(|(name, sums)| {
            let rates = sums.traffic.per_second(sums.measured_ns);
            CollectiveTotals {
                name: name.to_string(),
                algorithm_bytes_per_second: rates.map(|[algorithm, _]| algorithm),
                bus_bytes_per_second: rates.map(|[_, bus]| bus),
                ..sums.totals
            }
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_cached_key(|row| (Reverse(row.total_ns), row.name.clone()));
        rows
    }
}
