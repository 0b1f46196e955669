//! What a file that rocspan wrote says of its own wholeness, in `metadata.rocspan`.

use std::collections::BTreeMap;

use rocspan_collector::record::ProcessKey;
use serde::Deserialize;

use crate::import::importer::Importer;
use crate::rocprofv3::doubts;

#[derive(Deserialize)]
pub struct Wholeness {
    complete: bool,
    account: Option<Account>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    lost: BTreeMap<String, u64>,
    missing: Vec<String>,
    unreported: u64,
    evicted: u64,
}

impl Wholeness {
    pub fn report(self, key: ProcessKey, importer: &mut Importer<'_>) {
        let Account { lost, missing, unreported, evicted } = self.account.unwrap_or_default();
        let lost = lost.iter().map(|(cause, count)| (cause.as_str(), *count));
        for (cause, count) in
            lost.chain([(doubts::UNREPORTED, unreported), (doubts::EVICTED, evicted)])
        {
            importer.lose(key, cause, count);
        }
        missing.iter().for_each(|cause| importer.gap(key, cause));
        if !self.complete {
            importer.gap(key, doubts::UNFINISHED);
        }
    }
}
