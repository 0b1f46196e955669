//! Reads rocmProfileData's `.rpd` databases, of schema 2 and 3, and rocm-trace-lite's variant.
//!
//! Each run that is appended numbers its rows from the next multiple of 2^32. A call's row ID
//! serves as its correlation ID.

mod calls;
mod nodes;
mod operations;

use std::collections::{BTreeMap, BTreeSet};

use rocspan_collector::record::{
    Counter, CounterValue, Event, FieldsBuilder, Interner, Process, ProcessKey,
};

use super::rocpd::database::{Fault, Row, Tables};
use crate::import::InputError;
use crate::import::importer::{Importer, InputFile};

pub fn read(
    tables: &Tables,
    file: &InputFile,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    let is_lite = tables.has_column("rocpd_kernelapi", "api_id")?;
    // rocm-trace-lite's operations have no calls. A file that it merged lists several processes.
    let sql =
        "SELECT count(*), cast(max(value) AS INTEGER) FROM {rocpd_metadata} WHERE tag = 'pid'";
    let listed = match is_lite && tables.has("rocpd_metadata")? {
        true => tables.one(sql, |row| Ok((row.whole::<u64>(0)? > 1, row.maybe(1)?)))?,
        false => None,
    };
    let (is_merged, pid) = listed.unwrap_or_default();
    if is_merged {
        importer.note(format!(
            "{} was merged from several processes, which it does not tell apart, so the GPU time \
             of its ranges is not known: name the file of each",
            file.path.display()
        ));
    }
    let pid = pid.filter(|_| !is_merged);
    let (processes, of_sdk, texts, fields) = Default::default();
    let mut reader =
        Reader { file, importer, is_lite, is_merged, pid, processes, of_sdk, texts, fields };
    reader.calls(tables)?;
    reader.operations(tables)?;

    if tables.has("rocpd_monitor")? {
        let sql = "SELECT id, NULL, start, deviceType || ' ' || deviceId || ' ' || monitorType,
            cast(value AS real) FROM {rocpd_monitor}";
        tables.each_row(sql, |row| reader.reading(row))?;
    }
    if let Some(&key) = reader.processes.values().next()
        && tables.has("rocpd_counter")?
    {
        let sql = "SELECT count(*) FROM {rocpd_counter}";
        let count = tables.one(sql, |row| row.whole(0))?.unwrap_or(0);
        importer.lose(key, "rows of rocpd_counter, which is not read", count);
    }
    Ok(())
}

struct Reader<'a, 'b> {
    file: &'a InputFile,
    importer: &'a mut Importer<'b>,
    is_lite: bool,
    is_merged: bool,
    /// The process that the file as a whole is said to be of.
    pid: Option<u32>,
    /// By run and process ID.
    processes: BTreeMap<(u64, u32), ProcessKey>,
    /// The runs that were recorded through rocprofiler-sdk, as from ROCm 7 on, and not roctracer.
    of_sdk: BTreeSet<u64>,
    texts: Interner,
    fields: FieldsBuilder,
}

/// From the row's ID, which is its first column.
fn run(row: Row<'_>) -> Result<u64, Fault> {
    Ok(row.whole::<u64>(0)? >> 32)
}

impl Reader<'_, '_> {
    /// From the row's ID and its process ID. Without that, it is the run's first process.
    fn process(&mut self, row: Row<'_>) -> Result<ProcessKey, Fault> {
        let (run, pid) = (run(row)?, row.maybe(1)?);
        let first = self.processes.range((run, 0)..=(run, u32::MAX)).next();
        let pid = pid.or(first.map(|((_, pid), _)| *pid)).or(self.pid).unwrap_or(0);
        let process = || Process { pid, source: "rpd".into(), ..Process::default() };
        let add = || self.importer.add_process(process(), self.file);
        Ok(*self.processes.entry((run, pid)).or_insert_with(add))
    }

    /// The monitor numbers GPUs otherwise than the tracer does, so its readings are the process's.
    fn reading(&mut self, row: Row<'_>) -> Result<(), Fault> {
        let reading = CounterValue { name: self.texts.intern(&row.text(3)), value: row.real(4)? };
        let (key, counter) =
            (self.process(row)?, Counter { time: row.time(2)?, agent: None, reading });
        Ok(self.importer.push(key, Event::Counter(Box::new(counter)))?)
    }
}
