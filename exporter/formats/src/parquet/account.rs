//! What the file says of its own wholeness.

use std::collections::BTreeSet;

use rocspan_collector::record::RecordCounts;
use serde_json::json;

#[derive(Clone, Default)]
pub struct Account {
    pub records: RecordCounts,
    pub filters: BTreeSet<String>,
    pub paused_ns: u64,
    /// Rows that could wait no longer to learn their step.
    pub steps_guessed: u64,
    /// Numbers that were written as null.
    pub numbers_too_large: u64,
}

impl Account {
    /// The records' counts have the names that they have in other outputs.
    pub fn json(&self, is_complete: bool) -> String {
        let mut all = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "complete": is_complete,
            "lost": self.records.lost,
            "missing": self.records.gaps,
            "filters": self.filters,
            "paused_ns": self.paused_ns,
            "steps_guessed": self.steps_guessed,
            "numbers_too_large": self.numbers_too_large,
        });
        self.records.counts().into_iter().for_each(|(name, count)| all[name] = count.into());
        all.to_string()
    }
}
