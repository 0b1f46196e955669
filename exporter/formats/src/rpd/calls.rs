//! The table `rocpd_api`: calls and markers.

use std::collections::BTreeMap;

use rocspan_collector::record::{Call, Event};

use super::{Reader, run};
use crate::import::json::Str;
use crate::import::{InputError, activity, conventions};
use crate::rocpd::database::{Fault, Row, Tables};

pub const MARKER: &str = "UserMarker";

impl Reader<'_, '_> {
    pub fn calls(&mut self, tables: &Tables) -> Result<(), InputError> {
        // Schema 3 keeps arguments in a table of their own, and names each call's library.
        let (strings, library) = match tables.has("rocpd_ustring")? {
            true => ("rocpd_ustring", "(SELECT string FROM {rocpd_string} WHERE id = a.domain_id)"),
            false => ("rocpd_string", "NULL"),
        };
        let sql = format!(
            "SELECT a.id, a.pid, a.tid, a.start, a.end, name.string, args.string, a.library
            FROM (SELECT *, {library} AS library FROM {{rocpd_api}} a) a
            LEFT JOIN {{rocpd_string}} name ON name.id = a.apiName_id
            LEFT JOIN {{{strings}}} args ON args.id = a.args_id"
        );
        tables.each_row(&sql, |row| self.call(row))
    }

    fn call(&mut self, row: Row<'_>) -> Result<(), Fault> {
        let (key, id, time) = (self.process(row)?, row.whole(0)?, row.interval(3)?);
        let (thread, name, args) = (row.whole::<u64>(2)? as u32, row.text(5), row.text(6));
        if name == MARKER {
            let marker = conventions::marker("", self.texts.intern(&args), thread, time, id);
            return Ok(self.importer.push(key, marker)?);
        }
        // The tracer lists its own work among the calls.
        let library = row.text(7).to_ascii_lowercase();
        let domain = activity::domain_of(&name, if library.is_empty() { "rpd" } else { &library })?;
        if name.starts_with("RocprofDataSource") {
            self.of_sdk.insert(run(row)?);
        }
        let is_json = domain.is_hip() && (args.starts_with('{') || args == "null");
        let json = is_json.then(|| serde_json::from_str::<Option<BTreeMap<&str, Str<'_>>>>(&args));
        if let Some(Ok(named)) = json {
            self.of_sdk.insert(run(row)?);
            named.iter().flatten().for_each(|(name, value)| self.fields.push(name, &**value));
        } else {
            let separator = if self.is_lite { " " } else { " | " };
            for argument in args.split(separator).filter(|argument| !argument.is_empty()) {
                let (name, value) = argument.split_once('=').unwrap_or(("text", argument));
                self.fields.push(name, value);
            }
        }
        let mut call = Call::new(thread, time, domain, self.texts.intern(&name), id);
        call.args = self.fields.take(&mut self.texts);
        Ok(self.importer.push(key, Event::Call(call))?)
    }
}
