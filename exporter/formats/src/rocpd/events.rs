//! Graph launches and HIP events, which schemas 3.0.2 and 3.0.4 added.

use rocspan_collector::record::{Barrier, Event};

use super::database::Tables;
use super::gpu::{COMMON, EVENT};
use super::info::Info;
use crate::import::InputError;
use crate::import::graphs::Graphs;
use crate::import::importer::Importer;
use crate::rocprofv3::vocabulary;

pub fn read(
    tables: &Tables,
    info: &Info,
    graphs: &mut Graphs,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    if is_readable(tables, "rocpd_graph_launch", info, importer)? {
        let sql = format!(
            "SELECT {COMMON}, x.graph_exec_id, x.kernel_dispatch_count
            FROM {{rocpd_graph_launch}} x {EVENT}"
        );
        tables.each_row(&sql, |row| {
            let call = (info.thread(row.maybe(1)?), row.interval(3)?, row.maybe(2)?.unwrap_or(0));
            let key = info.process(row.whole(0)?)?;
            Ok(graphs.launch(key, call, row.whole(5)?, row.maybe(6)?.unwrap_or(0))?)
        })?;
    }
    if !is_readable(tables, "rocpd_hip_event", info, importer)? {
        return Ok(());
    }
    let details = "agent_id, stream_id, queue_id, hip_event_handle, source_queue_id";
    let sql = format!(
        "SELECT {COMMON}, s.string, {} FROM {{rocpd_hip_event}} x {EVENT}
        LEFT JOIN {{rocpd_string}} s ON s.id = x.name_id",
        tables.columns("rocpd_hip_event", "x", details)?
    );
    tables.each_row(&sql, |row| {
        let key = info.process(row.whole(0)?)?;
        let Some(waits) = vocabulary::read_waits(&row.text(5)) else {
            importer.lose_unknown(key, &row.text(5));
            return Ok(());
        };
        let barrier = Barrier {
            time: row.interval(3)?,
            waits,
            correlation: row.maybe(2)?.unwrap_or(0),
            thread: info.thread(row.maybe(1)?),
            agent: info.agent(row.maybe(6)?).unwrap_or_default(),
            stream: row.maybe(7)?,
            queue: row.maybe(8)?,
            event: row.maybe(9)?,
            source_queue: row.maybe(10)?,
        };
        Ok(importer.push(key, Event::Barrier(Box::new(barrier)))?)
    })
}

/// The rows of a table without times are counted as lost.
fn is_readable(
    tables: &Tables,
    table: &str,
    info: &Info,
    importer: &mut Importer<'_>,
) -> Result<bool, InputError> {
    let has_times = tables.has_column(table, "start")?;
    if let Some(key) = info.any_process().filter(|_| !has_times)
        && tables.has(table)?
    {
        let count = tables.one(&format!("SELECT count(*) FROM {{{table}}}"), |it| it.whole(0))?;
        importer.lose(key, &format!("rows of {table}, which has no times"), count.unwrap_or(0));
    }
    Ok(has_times)
}
