//! Reads rocmProfileData's `.rpd` databases, of schema 2 and 3.
//!
//! Each run that is appended numbers its rows from the next multiple of 2^32. A call's row ID
//! serves as its correlation ID.

use std::collections::BTreeMap;

use rocspan_collector::record::{
    AgentId, Call, Counter, CounterValue, Event, FieldsBuilder, Interner, Kernel, Operation,
    Placement, Process, ProcessKey, Transfer, Work,
};

use super::rocpd::database::{Fault, Row, Tables};
use crate::import::importer::{Importer, InputFile};
use crate::import::{InputError, activity, conventions, number, requests};

pub fn read(
    tables: &Tables,
    file: &InputFile,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    let (processes, texts, fields) = Default::default();
    let mut reader = Reader { file, importer, processes, texts, fields };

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
    tables.each_row(&sql, |row| reader.call(row))?;

    // Sizes are recorded with the call, and so hold only for a call's one operation.
    let sql = "SELECT o.id, a.pid, a.id, o.start, o.end, type.string, description.string,
        o.gpuId, o.queueId, a.tid, name.string, c.size, c.src, c.dst,
        k.gridX, k.gridY, k.gridZ, k.workgroupX, k.workgroupY, k.workgroupZ, k.groupSegmentSize
        FROM {rocpd_op} o
        LEFT JOIN (SELECT op_id, min(api_id) AS api_id FROM {rocpd_api_ops} GROUP BY op_id) link
            ON link.op_id = o.id
        LEFT JOIN (SELECT api_id FROM {rocpd_api_ops} GROUP BY api_id HAVING count(*) = 1) sole
            ON sole.api_id = link.api_id
        LEFT JOIN {rocpd_api} a ON a.id = link.api_id
        LEFT JOIN {rocpd_kernelapi} k ON k.api_ptr_id = sole.api_id
        LEFT JOIN {rocpd_copyapi} c ON c.api_ptr_id = sole.api_id
        LEFT JOIN {rocpd_string} type ON type.id = o.opType_id
        LEFT JOIN {rocpd_string} description ON description.id = o.description_id
        LEFT JOIN {rocpd_string} name ON name.id = a.apiName_id";
    // Files that scripts have made from other formats lack those two tables.
    let mut sql = sql.to_owned();
    for (table, columns) in [
        ("rocpd_copyapi", "size, src, dst"),
        (
            "rocpd_kernelapi",
            "gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ, groupSegmentSize",
        ),
    ] {
        if !tables.has(table)? {
            let nulls = columns.replace(", ", ", NULL AS ");
            let nothing = format!("(SELECT NULL AS api_ptr_id, NULL AS {nulls})");
            sql = sql.replace(&format!("{{{table}}}"), &nothing);
        }
    }
    tables.each_row(&sql, |row| reader.work(row))?;

    if tables.has("rocpd_monitor")? {
        let sql = "SELECT id, NULL, start, deviceType || ' ' || deviceId || ' ' || monitorType,
            cast(value AS real) FROM {rocpd_monitor}";
        tables.each_row(sql, |row| reader.reading(row))?;
    }
    if let Some(&key) = reader
        .processes
        .values()
        .next()
        .filter(|_| tables.has("rocpd_counter").is_ok_and(|has| has))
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
    /// By run and process ID.
    processes: BTreeMap<(u64, u32), ProcessKey>,
    texts: Interner,
    fields: FieldsBuilder,
}

impl Reader<'_, '_> {
    /// From the row's ID and its process ID. Without that, it is the run's first process.
    fn process(&mut self, row: Row<'_>) -> Result<ProcessKey, Fault> {
        let (run, pid) = (row.whole::<u64>(0)? >> 32, row.maybe(1)?);
        let first = self.processes.range((run, 0)..=(run, u32::MAX)).next();
        let pid = pid.or(first.map(|((_, pid), _)| *pid)).unwrap_or(0);
        let process = || Process { pid, source: "rpd".into(), ..Process::default() };
        let add = || self.importer.add_process(process(), self.file);
        Ok(*self.processes.entry((run, pid)).or_insert_with(add))
    }

    fn call(&mut self, row: Row<'_>) -> Result<(), Fault> {
        let (key, id, time) = (self.process(row)?, row.whole(0)?, row.interval(3)?);
        let (thread, name, args) = (row.whole::<u64>(2)? as u32, row.text(5), row.text(6));
        if name == "UserMarker" {
            let marker = conventions::marker("", self.texts.intern(&args), thread, time, id);
            return Ok(self.importer.push(key, marker)?);
        }
        // The tracer lists its own work among the calls.
        let library = row.text(7).to_ascii_lowercase();
        let domain = activity::domain_of(&name, if library.is_empty() { "rpd" } else { &library })?;
        for argument in args.split(" | ").filter(|argument| !argument.is_empty()) {
            let (name, value) = argument.split_once('=').unwrap_or(("text", argument));
            self.fields.push(name, value);
        }
        let mut call = Call::new(thread, time, domain, self.texts.intern(&name), id);
        call.args = self.fields.take(&mut self.texts);
        Ok(self.importer.push(key, Event::Call(call))?)
    }

    fn work(&mut self, row: Row<'_>) -> Result<(), Fault> {
        let key = self.process(row)?;
        // What was not recorded is an empty string, also in a column of numbers.
        let whole = |column| {
            row.maybe(column).ok().flatten().or_else(|| number::whole(row.bytes(column), b',').ok())
        };
        let axes = |x: usize| Some([whole(x)?, whole(x + 1)?, whole(x + 2)?]);
        let operation = match activity::operation(&row.text(5), &row.text(6), &mut self.texts) {
            Some(Operation::Kernel(Kernel { name, .. })) => {
                let workgroup = axes(17).map(|size| size.map(|axis| axis as u32));
                let lds_bytes = whole(20).map(|bytes| bytes as u32);
                let launch = requests::launch(&row.text(10), axes(14), workgroup);
                Operation::Kernel(Kernel { name, lds_bytes, ..launch })
            }
            Some(Operation::Transfer(copy)) => {
                let [bytes, source_address, destination_address] = [11, 12, 13].map(whole);
                Operation::Transfer(Transfer { bytes, source_address, destination_address, ..copy })
            }
            None => {
                self.importer.lose(key, activity::BARRIERS, 1);
                return Ok(());
            }
        };
        let agent = AgentId(whole(7).unwrap_or(0) as u32);
        let work = Work::new(
            row.interval(3)?,
            row.maybe(2)?.unwrap_or(0),
            whole(9).unwrap_or(0) as u32,
            Placement { agent, stream: None, queue: whole(8) },
            operation,
        );
        Ok(self.importer.push(key, Event::Work(Box::new(work)))?)
    }

    /// The monitor numbers GPUs otherwise than the tracer does, so its readings are the process's.
    fn reading(&mut self, row: Row<'_>) -> Result<(), Fault> {
        let reading = CounterValue { name: self.texts.intern(&row.text(3)), value: row.real(4)? };
        let (key, counter) =
            (self.process(row)?, Counter { time: row.time(2)?, agent: None, reading });
        Ok(self.importer.push(key, Event::Counter(Box::new(counter)))?)
    }
}
