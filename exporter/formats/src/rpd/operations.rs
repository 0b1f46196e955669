//! The table `rocpd_op`: kernels, copies and fills, and rocm-trace-lite's markers.

use std::collections::{BTreeMap, BTreeSet};

use rocspan_collector::record::{
    Agent, AgentId, AgentKind, Direction, Event, Kernel, Operation, Placement, Transfer, Work,
};

use super::calls::MARKER;
use super::nodes::Nodes;
use super::{Reader, run};
use crate::import::limits::MAX_AGENTS;
use crate::import::{InputError, activity, conventions, number, requests};
use crate::rocpd::database::{Fault, Row, Tables};
use crate::rocprofv3::agent::UNLISTED;
use crate::rocprofv3::vocabulary;

/// rocm-trace-lite numbers its ranges apart from the rows of its calls.
const FIRST_RANGE_ID: u64 = 1 << 62;
const TYPE: &str = "LEFT JOIN {rocpd_string} type ON type.id = o.opType_id
    LEFT JOIN {rocpd_string} description ON description.id = o.description_id";

impl Reader<'_, '_> {
    pub fn operations(&mut self, tables: &Tables) -> Result<(), InputError> {
        // Files that scripts have made from other formats lack these two tables.
        let api = if self.is_lite { "api_id" } else { "api_ptr_id" };
        let mut joins = String::new();
        let copies = [("rocpd_copyapi", "c", "sole"), ("rocpd_copyapi", "ends", "link")];
        for (table, alias, of) in [("rocpd_kernelapi", "k", "sole")].into_iter().chain(copies) {
            if tables.has(table)? {
                joins += &format!(" LEFT JOIN {{{table}}} {alias} ON {alias}.{api} = {of}.api_id");
            }
        }
        // Sizes are recorded with the call, and so hold only for a call's one operation.
        // Without the cast, SQLite may make no index, and scan all links for each operation.
        let from = format!(
            "FROM {{rocpd_op}} o {TYPE}
            LEFT JOIN (SELECT cast(op_id AS INTEGER) AS op_id, min(api_id) AS api_id
                FROM {{rocpd_api_ops}} GROUP BY 1) link ON link.op_id = o.id
            LEFT JOIN (SELECT api_id FROM {{rocpd_api_ops}} GROUP BY api_id HAVING count(*) = 1) sole
                ON sole.api_id = link.api_id {joins}"
        );
        let ends = tables.columns("rocpd_copyapi", "ends", "srcDevice, dstDevice")?;
        let cpus = self.count_cpus(tables, &ends, &from)?;
        let sizes = "gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ, groupSegmentSize";
        let sql = format!(
            "SELECT o.id, a.pid, a.id, o.start, o.end, type.string, description.string,
            o.gpuId, o.queueId, a.tid, name.string, {}, {}, {ends}, {} {from}
            LEFT JOIN {{rocpd_api}} a ON a.id = link.api_id
            LEFT JOIN {{rocpd_string}} name ON name.id = a.apiName_id",
            tables.columns("rocpd_copyapi", "c", "size, src, dst")?,
            tables.columns("rocpd_kernelapi", "k", sizes)?,
            tables.columns("rocpd_op", "o", "completionSignal, roctxId")?,
        );
        let mut unplaced = BTreeSet::new();
        tables.each_row(&sql, |row| {
            let key = self.process(row)?;
            let Some(mut work) = self.operation(row)? else { return Ok(()) };
            if let Some(direction) = copy_of_sdk(row, 5) {
                let node = ends_of(row, direction, 21).0;
                let gpu = cpus.get(&run(row)?).and_then(|cpus| node?.checked_sub(*cpus));
                let ordinal = node.unwrap_or(0);
                let id = AgentId(gpu.unwrap_or(UNLISTED.saturating_add(ordinal)));
                if gpu.is_none() && unplaced.len() < MAX_AGENTS && unplaced.insert((key, id)) {
                    let product = "an end of copies".into();
                    let kind = AgentKind::Other;
                    let agent = Agent { id, kind, ordinal, product, ..Agent::default() };
                    self.importer.push(key, Event::Agent(Box::new(agent)))?;
                }
                work.placement = Placement { agent: id, stream: None, queue: None };
            }
            Ok(self.importer.push(key, Event::Work(Box::new(work)))?)
        })
    }

    /// For each run that has copies of the SDK, where that can be told.
    fn count_cpus(
        &mut self,
        tables: &Tables,
        ends: &str,
        from: &str,
    ) -> Result<BTreeMap<u64, u32>, InputError> {
        let sql = "SELECT 1 FROM {rocpd_string}
            WHERE string GLOB 'MEMORY_COPY_*' OR string = 'Memcpy' LIMIT 1";
        let mut runs: BTreeMap<u64, Nodes> = BTreeMap::new();
        if tables.one(sql, |_| Ok(()))?.is_some() {
            let sql =
                format!("SELECT o.id, type.string, description.string, o.gpuId, {ends} {from}");
            tables.each_row(&sql, |row| {
                let nodes = runs.entry(run(row)?).or_default();
                if let Some(direction) = copy_of_sdk(row, 1) {
                    self.of_sdk.insert(run(row)?);
                    let (gpu, cpu) = ends_of(row, direction, 4);
                    nodes.gpu_nodes.extend(gpu.filter(|_| nodes.gpu_nodes.len() < MAX_AGENTS));
                    nodes.last_cpu_node = nodes.last_cpu_node.max(cpu.unwrap_or(0));
                } else if nodes.gpus_of_kernels.len() < MAX_AGENTS {
                    nodes.gpus_of_kernels.extend(small(row, 3));
                }
                Ok(())
            })?;
        }
        Ok(runs.into_iter().filter_map(|(run, nodes)| Some((run, nodes.cpus()?))).collect())
    }

    /// `None` if the row is no work, and has been dealt with.
    fn operation(&mut self, row: Row<'_>) -> Result<Option<Work>, Fault> {
        let (key, time) = (self.process(row)?, row.interval(3)?);
        let (kind, description) = (row.text(5), row.text(6));
        let range =
            whole(row, 24).filter(|id| *id != 0 && !self.is_merged).map(|id| id | FIRST_RANGE_ID);
        if kind == MARKER {
            let name = self.texts.intern(&description);
            self.importer.push(key, conventions::marker("", name, 0, time, range.unwrap_or(0)))?;
            return Ok(None);
        }
        let of_sdk = copy_of_sdk(row, 5);
        let of_sdk = of_sdk.map(|direction| Transfer { direction, ..Transfer::default() });
        let operation = of_sdk.map(Operation::Transfer);
        let operation = match operation
            .or_else(|| activity::operation(&kind, &description, &mut self.texts))
        {
            Some(Operation::Kernel(Kernel { name, .. })) if is_kernel(&kind, &description) => {
                Operation::Kernel(Kernel { name, ..self.launch(row)? })
            }
            Some(Operation::Kernel(_)) => {
                self.importer.lose_unknown(key, &kind);
                return Ok(None);
            }
            Some(Operation::Transfer(copy)) => {
                let [bytes, source_address, destination_address] =
                    [11, 12, 13].map(|column| whole(row, column));
                // rocm-trace-lite writes `CopyDeviceToDevice:4096`.
                let bytes = bytes.or_else(|| description.split_once(':')?.1.parse().ok());
                Operation::Transfer(Transfer { bytes, source_address, destination_address, ..copy })
            }
            None => {
                self.importer.lose(key, activity::BARRIERS, 1);
                return Ok(None);
            }
        };
        let agent = AgentId(whole(row, 7).unwrap_or(0) as u32);
        let placement = Placement { agent, stream: None, queue: whole(row, 8) };
        let (id, thread) = (row.maybe(2)?.or(range), whole(row, 9).unwrap_or(0) as u32);
        Ok(Some(Work::new(time, id.unwrap_or(0), thread, placement, operation)))
    }

    /// A kernel's sizes. roctracer gives them as its call did, and the others in work-items.
    fn launch(&self, row: Row<'_>) -> Result<Kernel, Fault> {
        let axes = |x: usize| Some([whole(row, x)?, whole(row, x + 1)?, whole(row, x + 2)?]);
        // rocm-trace-lite writes `hwq=0x7f00 wg=64,1,1 grid=256,1,1` in place of a signal.
        let packet = row.text(23);
        let listed = |name| {
            let sizes = packet.split(' ').find_map(|word| word.strip_prefix(name))?.split(',');
            sizes.map(|size| size.parse().ok()).collect::<Option<Vec<u64>>>()?.try_into().ok()
        };
        let grid = axes(14).or_else(|| listed("grid="));
        let workgroup = axes(17).or_else(|| listed("wg=")).map(|size| size.map(|axis| axis as u32));
        let kernel = match self.is_lite || self.of_sdk.contains(&run(row)?) {
            true => Kernel { grid, workgroup, ..Kernel::default() },
            false => requests::launch(&row.text(10), grid, workgroup),
        };
        Ok(Kernel { lds_bytes: small(row, 20), ..kernel })
    }
}

fn is_kernel(kind: &str, description: &str) -> bool {
    let lower = kind.to_ascii_lowercase();
    matches!(&*lower, "" | "task")
        || ["kernel", "dispatch"].iter().any(|word| lower.contains(word))
        || kind == description
}

/// From the operation's type in this column, and its description in the next.
fn copy_of_sdk(row: Row<'_>, column: usize) -> Option<Direction> {
    match &*row.text(column) {
        "Memcpy" => {
            let kind = row.text(column + 1).replace("hipMemcpy", "Copy");
            Some(activity::transfer(&kind).unwrap_or_default())
        }
        kind => kind.starts_with(vocabulary::COPY).then(|| vocabulary::read_direction(kind)),
    }
}

/// The nodes of a copy's GPU and of its CPU, from its source in this column and its destination.
fn ends_of(row: Row<'_>, direction: Direction, column: usize) -> (Option<u32>, Option<u32>) {
    let (source, destination) = (small(row, column), small(row, column + 1));
    match direction {
        Direction::HostToDevice => (destination, source),
        Direction::DeviceToHost => (source, destination),
        Direction::DeviceToDevice => (source, None),
        Direction::HostToHost => (None, source.max(destination)),
        Direction::Unknown | Direction::Fill => (source.max(destination), None),
    }
}

/// What was not recorded is an empty string, also in a column of numbers.
fn whole(row: Row<'_>, column: usize) -> Option<u64> {
    row.maybe(column).ok().flatten().or_else(|| number::whole(row.bytes(column), b',').ok())
}

fn small(row: Row<'_>, column: usize) -> Option<u32> {
    whole(row, column)?.try_into().ok()
}
