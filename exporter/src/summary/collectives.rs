//! RCCL's collectives, by name.

use rocspan_collector::record::{Links, Work};

use super::model::CollectiveTotals;

#[derive(Default)]
pub struct CollectiveTable {}

impl CollectiveTable {
    pub fn add(&mut self, _: &Work, _: &Links) {}

    pub fn rows(self) -> Vec<CollectiveTotals> {
        Vec::new()
    }
}
