//! GPU time by the line that launched it.

use rocspan_collector::record::Work;

use super::model::SourceLine;

#[derive(Default)]
pub struct LineTable {}

impl LineTable {
    pub fn add(&mut self, _: &Work) {}

    pub fn rows(self) -> Vec<SourceLine> {
        Vec::new()
    }
}
