//! What a process was waiting for, where its trace has no GPU work to show.

use std::collections::BTreeMap;

use rocspan_collector::record::{Process, Wait, WaitKind};

use super::model::Stuck;

const MAX_NAMES: usize = 64;

/// The longest wait of each title.
#[derive(Default)]
pub struct StuckTable(BTreeMap<String, u64>);

impl StuckTable {
    pub fn add(&mut self, wait: &Wait) {
        let title = wait.kind.title(&wait.name);
        if wait.kind != WaitKind::Range && (self.0.len() < MAX_NAMES || self.0.contains_key(&title))
        {
            let longest = self.0.entry(title).or_default();
            *longest = wait.time.duration().max(*longest);
        }
    }

    pub fn rows(self, process: &Process) -> impl Iterator<Item = Stuck> {
        self.0.into_iter().map(|(name, waited_ns)| Stuck {
            host: process.node().map(String::from),
            pid: process.pid,
            rank: process.job.rank,
            name,
            waited_ns,
        })
    }
}
