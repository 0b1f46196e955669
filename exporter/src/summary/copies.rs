//! Transfers by direction.

use std::cmp::Reverse;

use foldhash::HashMap;
use rocspan_collector::record::{Direction, Transfer};

use super::model::CopyTotals;

#[derive(Default)]
pub struct Copies(HashMap<Direction, Sums>);

#[derive(Default)]
struct Sums {
    totals: CopyTotals,
    /// Of the transfers that have both a size and a duration.
    measured_bytes: f64,
    measured_ns: f64,
}

impl Copies {
    pub fn add(&mut self, transfer: &Transfer, ns: Option<u64>) {
        let Sums { totals, measured_bytes, measured_ns } =
            self.0.entry(transfer.direction).or_default();
        totals.calls += 1;
        totals.total_ns = totals.total_ns.saturating_add(ns.unwrap_or(0));
        let Some(bytes) = transfer.bytes else { return };
        totals.bytes = Some(bytes.saturating_add(totals.bytes.unwrap_or(0)));
        if let Some(ns @ 1..) = ns {
            *measured_bytes += bytes as f64;
            *measured_ns += ns as f64;
        }
    }

    pub fn rows(self) -> Vec<CopyTotals> {
        let rows = self.0.into_iter().map(|(direction, sums)| CopyTotals {
            name: direction.label(),
            bytes_per_second: (sums.measured_ns > 0.0)
                .then(|| sums.measured_bytes * 1e9 / sums.measured_ns),
            ..sums.totals
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| (Reverse(row.total_ns), row.name));
        rows
    }
}
