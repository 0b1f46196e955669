//! Kernels with their counters, copies, and memory.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rocspan_collector::record::{
    CounterValue, Event, Interner, Interval, Kernel, Memory, MemoryAction, Operation, Placement,
    Pool, Registers, Text, Transfer, Work,
};
use serde_json::Value;

use super::database::{Fault, Row, Tables};
use super::info::Info;
use crate::import::graphs::Graphs;
use crate::import::importer::Importer;
use crate::import::{InputError, conventions};
use crate::rocprofv3::vocabulary;

/// Every query here starts with the same five columns.
pub const COMMON: &str = "x.pid, x.tid, e.stack_id, x.start, x.end";
pub const EVENT: &str = "LEFT JOIN {rocpd_event} e ON e.id = x.event_id";
const PLACE_IN_GRAPH: &str = "graph_exec_id, graph_node_id";

pub fn read(
    tables: &Tables,
    info: &Info,
    graphs: &mut Graphs,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    kernels(tables, info, graphs, importer)?;
    copies(tables, info, graphs, importer)?;
    memory(tables, info, importer)
}

fn work(
    row: Row<'_>,
    info: &Info,
    placement: Placement,
    operation: Operation,
) -> Result<Box<Work>, Fault> {
    let (thread, correlation) = (info.thread(row.maybe(1)?), row.maybe(2)?.unwrap_or(0));
    let time = match operation {
        Operation::Kernel(_) if is_untimed(row)? => Interval::default(),
        _ => row.interval(3)?,
    };
    Ok(Box::new(Work::new(time, correlation, thread, placement, operation)))
}

/// rocspan writes no times for a kernel that was only counted, or that never finished.
fn is_untimed(row: Row<'_>) -> Result<bool, Fault> {
    Ok(row.maybe::<u64>(3)?.is_none() && row.maybe::<u64>(4)?.is_none())
}

/// From this column and the next two.
fn axes<T: TryFrom<u64>>(row: Row<'_>, column: usize) -> Result<Option<[T; 3]>, Fault> {
    let Some(x) = row.maybe(column)? else { return Ok(None) };
    Ok(Some([x, row.whole(column + 1)?, row.whole(column + 2)?]))
}

fn kernels(
    tables: &Tables,
    info: &Info,
    graphs: &mut Graphs,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    let columns = format!(
        "{COMMON}, x.agent_id, x.stream_id, x.queue_id, x.kernel_id, x.dispatch_id,
        x.grid_size_x, x.grid_size_y, x.grid_size_z,
        x.workgroup_size_x, x.workgroup_size_y, x.workgroup_size_z,
        x.group_segment_size, x.private_segment_size"
    );
    let mut symbols: HashMap<u64, (Text, Registers)> = HashMap::default();
    let mut kernel = |row: Row<'_>, counters| {
        let id = row.whole(8)?;
        let (name, registers) = match symbols.entry(id) {
            Entry::Occupied(known) => known.into_mut().clone(),
            Entry::Vacant(new) => new.insert(symbol(tables, id)?).clone(),
        };
        let kernel = Kernel {
            name,
            kernel_id: Some(id),
            code_object_id: None,
            dispatch_id: row.maybe(9)?,
            grid: axes(row, 10)?,
            workgroup: axes(row, 13)?,
            lds_bytes: row.maybe(16)?,
            scratch_bytes: row.maybe(17)?,
            registers,
            counters,
        };
        let agent = info.agent(row.maybe(5)?).unwrap_or_default();
        let placement = Placement { agent, stream: row.maybe(6)?, queue: row.maybe(7)? };
        work(row, info, placement, Operation::Kernel(kernel))
    };
    let place = tables.columns("rocpd_kernel_dispatch", "x", PLACE_IN_GRAPH)?;
    let sql = format!("SELECT {columns}, {place} FROM {{rocpd_kernel_dispatch}} x {EVENT}");
    tables.each_row(&sql, |row| {
        let (process, kernel) = (info.process(row.whole(0)?)?, kernel(row, Vec::new())?);
        match is_untimed(row)? {
            true => Ok(importer.push_counted(process, kernel)?),
            false => {
                Ok(graphs.work(process, kernel, row.maybe(18)?.zip(row.maybe(19)?), importer)?)
            }
        }
    })?;
    if tables.count("rocpd_pmc_event")? == 0 {
        return Ok(());
    }
    // A counter has a row for each of its instances, and rocprofv3's CSV has their sum.
    let sql = format!(
        "SELECT {columns}, c.name, total(v.value) FROM {{rocpd_pmc_event}} v
        JOIN {{rocpd_kernel_dispatch}} x ON x.event_id = v.event_id {EVENT}
        JOIN {{rocpd_info_pmc}} c ON c.id = v.pmc_id GROUP BY x.id, c.name"
    );
    let mut names = Interner::default();
    tables.each_row(&sql, |row| {
        let counter = CounterValue { name: names.intern(&row.text(18)), value: row.real(19)? };
        Ok(importer.push_counted(info.process(row.whole(0)?)?, kernel(row, vec![counter])?)?)
    })
}

/// Most of a database's symbols never ran, so each is looked up when it is first met.
fn symbol(tables: &Tables, id: u64) -> Result<(Text, Registers), InputError> {
    let sql = format!(
        "SELECT coalesce(nullif(display_name, ''), kernel_name),
        arch_vgpr_count, accum_vgpr_count, sgpr_count
        FROM {{rocpd_info_kernel_symbol}} WHERE id = {}",
        id.cast_signed()
    );
    let found = tables.one(&sql, |row| {
        let registers =
            Registers { vgpr: row.maybe(1)?, accum_vgpr: row.maybe(2)?, sgpr: row.maybe(3)? };
        Ok((conventions::kernel_name(&row.text(0)).into(), registers))
    })?;
    Ok(found.unwrap_or_else(|| (format!("kernel {id}").as_str().into(), Registers::default())))
}

fn copies(
    tables: &Tables,
    info: &Info,
    graphs: &mut Graphs,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    let place = tables.columns("rocpd_memory_copy", "x", PLACE_IN_GRAPH)?;
    let sql = format!(
        "SELECT {COMMON}, s.string, x.size, x.src_agent_id, x.dst_agent_id, x.src_address,
        x.dst_address, x.stream_id, x.queue_id, {place} FROM {{rocpd_memory_copy}} x {EVENT}
        LEFT JOIN {{rocpd_string}} s ON s.id = x.name_id"
    );
    tables.each_row(&sql, |row| {
        let copy = Transfer {
            direction: vocabulary::read_direction(&row.text(5)),
            bytes: row.maybe(6)?,
            source: info.agent(row.maybe(7)?),
            destination: info.agent(row.maybe(8)?),
            source_address: row.maybe(9)?,
            destination_address: row.maybe(10)?,
            kernel: None,
        };
        let agent = conventions::copying_agent(&copy);
        let placement = Placement { agent, stream: row.maybe(11)?, queue: row.maybe(12)? };
        let copy = work(row, info, placement, Operation::Transfer(copy))?;
        let (key, place) = (info.process(row.whole(0)?)?, row.maybe(13)?.zip(row.maybe(14)?));
        Ok(graphs.work(key, copy, place, importer)?)
    })
}

fn memory(tables: &Tables, info: &Info, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let sql = format!(
        "SELECT {COMMON}, x.type, x.level, x.agent_id, x.size, x.address, x.queue_id, x.extdata
        FROM {{rocpd_memory_allocate}} x {EVENT}"
    );
    tables.each_row(&sql, |row| {
        let name = row.text(5);
        let action = vocabulary::read_memory_action(&name);
        let action = action.ok_or_else(|| format!("the type {name:?} is not known"))?;
        let pool = vocabulary::read_pool(&row.text(6));
        let scratch = pool == Pool::Scratch;
        let memory = Memory {
            time: row.interval(3)?,
            thread: info.thread(row.maybe(1)?),
            correlation: row.maybe(2)?.unwrap_or(0),
            pool,
            action,
            agent: info.agent(row.maybe(7)?),
            bytes: row.maybe(8)?.filter(|bytes| action == MemoryAction::Allocate || *bytes != 0),
            address: row.maybe(9)?.filter(|_| !scratch),
            queue: row.maybe(10)?.filter(|_| scratch),
            flags: scratch.then(|| scratch_flags(row.bytes(11))).flatten(),
            usage: None,
        };
        Ok(importer.push(info.process(row.whole(0)?)?, Event::Memory(Box::new(memory)))?)
    })
}

fn scratch_flags(extdata: &[u8]) -> Option<u32> {
    match &serde_json::from_slice::<Value>(extdata).ok()?["flags"] {
        Value::String(flags) => flags.parse().ok(),
        flags => flags.as_u64()?.try_into().ok(),
    }
}
