//! RCCL's collectives, by name.

use super::names::Name;
use super::page::Page;
use super::units::{bytes, count, duration, optional};
use crate::summary::Summary;

impl Page {
    pub fn collectives(&mut self, summary: &Summary) {
        if summary.collectives.is_empty() {
            return;
        }
        self.section("Collectives", "their time includes the wait for other ranks");
        let rate = |rate| optional(rate, |rate| bytes(rate) + "/s");
        let rows = summary.collectives.iter().map(|it| {
            let figures = vec![
                duration(it.total_ns),
                count(it.calls),
                optional(it.bytes, |size| bytes(size as f64)),
                rate(it.algorithm_bytes_per_second),
                rate(it.bus_bytes_per_second),
            ];
            (figures, Name::Plain(it.name.clone()))
        });
        self.table(&["Total", "Calls", "Bytes", "Algorithm", "Bus", "Collective"], rows);
    }
}
