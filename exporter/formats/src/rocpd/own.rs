//! What a database that rocspan wrote has beyond rocprofv3's: more of its process, and its losses.

use std::collections::BTreeMap;

use rocspan_collector::record::{
    Anchor, AnchorOrigin, Event, Gap, Loss, Nanos, Process, ProcessKey,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::database::Tables;
use crate::import::InputError;
use crate::import::importer::{Importer, LATEST};

/// The member `rocspan` of a process's `extdata`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct OwnFacts {
    name: Option<String>,
    start: Nanos,
    properties: BTreeMap<String, String>,
    clock: Option<Clock>,
}

#[derive(Deserialize, Serialize)]
struct Clock {
    time: Nanos,
    unix_ns: u64,
    is_given: bool,
}

#[derive(Deserialize)]
struct Extdata {
    rocspan: OwnFacts,
}

impl OwnFacts {
    pub fn of(process: &Process, anchor: Option<Anchor>) -> Self {
        let clock = |Anchor { time, unix_ns, origin }| Clock {
            time,
            unix_ns,
            is_given: origin == AnchorOrigin::Given,
        };
        Self {
            name: process.name.as_deref().map(Into::into),
            start: process.start,
            properties: process
                .published()
                .iter()
                .map(|(name, it)| (name.into(), it.into()))
                .collect(),
            clock: anchor.map(clock),
        }
    }

    pub fn to_extdata(&self) -> String {
        json!({"rocspan": self}).to_string()
    }
}

/// Adds to a run's process what only our databases say. They have one process for each run.
pub fn read(
    tables: &Tables,
    key: ProcessKey,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    if !tables.has("rocspan_lost_records")? {
        return Ok(());
    }
    let sql = "SELECT extdata FROM {rocpd_info_process}";
    let found = tables.one(sql, |row| Ok(serde_json::from_slice::<Extdata>(row.bytes(0)).ok()))?;
    let traced = importer.traced(key);
    if let Some(Extdata { rocspan: OwnFacts { name, start, properties, clock } }) = found.flatten()
    {
        traced.process.name = name.as_deref().map(Into::into);
        traced.process.start = start.min(LATEST);
        traced.process.set_published(&properties.iter().collect());
        traced.anchor = clock.map(|Clock { time, unix_ns, is_given }| {
            let origin = if is_given { AnchorOrigin::Given } else { AnchorOrigin::Recorded };
            Anchor { time, unix_ns, origin }
        });
    }
    tables.each_row("SELECT cause, count, time FROM {rocspan_lost_records}", |row| {
        let (cause, time) = ((*row.text(0)).into(), row.time(2)?);
        match row.maybe(1)? {
            Some(count) => traced.preamble.push(Event::Loss(Loss { cause, count, time })),
            None => traced.add_gap(Gap { cause, time }),
        }
        Ok(())
    })
}
