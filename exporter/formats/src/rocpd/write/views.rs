//! The views that users query, with the names and columns that rocprofv3's have.

/// A table, what a view calls it, and the column that holds its ID.
type Join = (&'static str, &'static str, &'static str);

const PROCESS: Join = ("info_process", "p", "x.pid");
const THREAD: Join = ("info_thread", "t", "x.tid");
const NODE: Join = ("info_node", "n", "x.nid");
const AGENT: Join = ("info_agent", "a", "x.agent_id");
const EVENT: Join = ("event", "e", "x.event_id");
const CATEGORY: Join = ("string", "category", "e.category_id");
const NAME: Join = ("string", "title", "x.name_id");
const REGION: Join = ("string", "region", "x.region_name_id");
const SYMBOL: Join = ("info_kernel_symbol", "s", "x.kernel_id");
const QUEUE: Join = ("info_queue", "q", "x.queue_id");
const STREAM: Join = ("info_stream", "st", "x.stream_id");

const TIMES: &str = "x.start, x.end, x.end - x.start AS duration";
const IDS: &str = "e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id";
const HOST: &str = "n.id AS nid, n.machine_id, n.system_name, n.hostname,
    n.release AS system_release, n.version AS system_version";
/// In microseconds, as rocprofv3's are.
const TOTALS: &str = "name, count(*) AS total_calls, sum(duration) / 1000.0 AS total_duration,
    sum(duration) / count(duration) / 1000.0 AS average";

/// The rows of a table, called `x`, with those that they refer to. A reference may be `NULL`.
/// IDs repeat in a database that was merged from several, where `guid` tells the runs apart.
fn from(table: &str, joins: &[Join]) -> String {
    let join = |(table, alias, id): &Join| {
        format!("\nLEFT JOIN rocpd_{table} {alias} ON {alias}.id = {id} AND {alias}.guid = x.guid")
    };
    format!("\nFROM rocpd_{table} x{}", joins.iter().map(join).collect::<String>())
}

/// The numbers of the agent that is called `alias`.
fn agent(alias: &str, prefix: &str) -> String {
    format!(
        "{alias}.absolute_index AS {prefix}agent_abs_index,
        {alias}.logical_index AS {prefix}agent_log_index,
        {alias}.type_index AS {prefix}agent_type_index, {alias}.type AS {prefix}agent_type"
    )
}

/// Members of `x.extdata` as columns.
fn members(names: &str) -> String {
    let column = |member: &str| {
        let (name, path) = member.split_once('=').unwrap_or((member, member));
        format!("json_extract(x.extdata, '$.{path}') AS {name}")
    };
    names.split_whitespace().map(column).collect::<Vec<_>>().join(", ")
}

/// The statements that make them.
pub fn definitions() -> String {
    let all = [about_the_run(), on_the_host(), on_the_gpus(), of_counters(), summaries()];
    let define = |(name, query)| format!("CREATE VIEW {name} AS SELECT {query};\n");
    all.into_iter().flatten().map(define).collect()
}

type Views = Vec<(&'static str, String)>;

fn about_the_run() -> Views {
    let code = members("code_object_size=size storage_type memory_base memory_size");
    let symbol = members(
        "kernel_symbol_size=size kernel_id kernel_code_entry_byte_offset formatted_kernel_name
        demangled_kernel_name truncated_kernel_name kernel_address=kernel_address.handle",
    );
    vec![
        ("lost_records", "cause, count, time FROM rocspan_lost_records".into()),
        (
            "processes",
            format!("{HOST}, x.guid, x.ppid, x.pid, x.init, x.start, x.end, x.fini, x.command")
                + &from("info_process", &[NODE]),
        ),
        (
            "threads",
            format!("{HOST}, x.guid, p.ppid, p.pid, x.tid, x.start, x.end, x.name")
                + &from("info_thread", &[NODE, PROCESS]),
        ),
        (
            "code_objects",
            format!(
                "x.id, x.guid, x.nid, p.pid, a.absolute_index AS agent_abs_index, x.uri,
                x.load_base, x.load_size, x.load_delta, x.storage_type AS storage_type_str, {code}"
            ) + &from("info_code_object", &[PROCESS, AGENT]),
        ),
        (
            "kernel_symbols",
            format!(
                "x.id, x.guid, x.nid, p.pid, x.code_object_id, x.kernel_name, x.display_name,
                x.kernel_object, x.kernarg_segment_size, x.kernarg_segment_alignment,
                x.group_segment_size, x.private_segment_size, x.sgpr_count, x.arch_vgpr_count,
                x.accum_vgpr_count, {symbol}"
            ) + &from("info_kernel_symbol", &[PROCESS]),
        ),
    ]
}

fn on_the_host() -> Views {
    let timed = |node: &str, times: &str| {
        format!(
            "x.id, x.guid, category.string AS category, title.string AS name, {node}, p.pid, t.tid,
            {times}, x.event_id, {IDS}, e.extdata, e.call_stack, e.line_info"
        )
    };
    let samples = from(
        "sample",
        &[
            EVENT,
            CATEGORY,
            ("track", "track", "x.track_id"),
            ("string", "title", "track.name_id"),
            ("info_process", "p", "track.pid"),
            ("info_thread", "t", "track.tid"),
        ],
    );
    let instant = "x.timestamp AS start, x.timestamp AS \"end\", 0 AS duration";
    let stream = ("info_stream", "st", "json_extract(x.extdata, '$.stream_id')");
    vec![
        (
            "regions",
            timed("x.nid", TIMES) + &from("region", &[EVENT, CATEGORY, NAME, PROCESS, THREAD]),
        ),
        ("samples", timed("track.nid", "x.timestamp") + &samples),
        ("sample_regions", timed("track.nid", instant) + &samples),
        ("regions_and_samples", "* FROM regions UNION ALL SELECT * FROM sample_regions".into()),
        (
            "region_args",
            format!(
                "x.id, x.guid, x.nid, p.pid, arg.type, arg.name, arg.value {}
                JOIN rocpd_arg arg USING (event_id, guid)",
                from("region", &[PROCESS])
            ),
        ),
        (
            "events_args",
            "x.event_id, category.string AS category, e.stack_id, e.parent_stack_id,
            e.correlation_id, x.position AS arg_position, x.type AS arg_type, x.name AS arg_name,
            x.value AS arg_value, e.call_stack, e.line_info, x.extdata"
                .to_owned()
                + &from("arg", &[EVENT, CATEGORY]),
        ),
        (
            "stream_args",
            format!(
                "x.id AS argument_id, x.event_id, x.position AS arg_position, x.type AS arg_type,
                x.value AS arg_value, st.id AS stream_id, st.nid, p.pid, st.name AS stream_name,
                st.extdata {} WHERE x.name = 'stream' AND st.id IS NOT NULL",
                from("arg", &[stream, ("info_process", "p", "st.pid")])
            ),
        ),
    ]
}

fn on_the_gpus() -> Views {
    let (gpu, source, destination) = (agent("a", ""), agent("src", "src_"), agent("dst", "dst_"));
    let with_work = |table, more: &[Join]| {
        from(table, &[&[EVENT, CATEGORY, PROCESS, THREAD, QUEUE, STREAM], more].concat())
    };
    let ends = [("info_agent", "src", "x.src_agent_id"), ("info_agent", "dst", "x.dst_agent_id")];
    vec![
        (
            "kernels",
            format!(
                "x.id, x.guid, t.tid, category.string AS category, region.string AS region,
                s.display_name AS name, x.nid, p.pid, {gpu}, s.code_object_id, x.kernel_id,
                x.dispatch_id, x.stream_id, x.queue_id, q.name AS queue, st.name AS stream, {TIMES},
                x.grid_size_x AS grid_x, x.grid_size_y AS grid_y, x.grid_size_z AS grid_z,
                x.workgroup_size_x AS workgroup_x, x.workgroup_size_y AS workgroup_y,
                x.workgroup_size_z AS workgroup_z, x.group_segment_size AS lds_size,
                x.private_segment_size AS scratch_size, s.arch_vgpr_count AS vgpr_count,
                s.accum_vgpr_count, s.sgpr_count, s.group_segment_size AS static_lds_size,
                s.private_segment_size AS static_scratch_size, {IDS}"
            ) + &with_work("kernel_dispatch", &[AGENT, SYMBOL, REGION]),
        ),
        (
            "memory_copies",
            format!(
                "x.id, x.guid, category.string AS category, x.nid, p.pid, t.tid, {TIMES},
                title.string AS name, region.string AS region_name, x.stream_id, x.queue_id,
                st.name AS stream_name, q.name AS queue_name, x.size, dst.name AS dst_device,
                {destination}, x.dst_address, src.name AS src_device, {source}, x.src_address, {IDS}"
            ) + &with_work("memory_copy", &[NAME, REGION, ends[0], ends[1]]),
        ),
        (
            "memory_allocations",
            format!(
                "x.id, x.guid, category.string AS category, x.nid, p.pid, t.tid, {TIMES}, x.type,
                x.level, a.name AS agent_name, {gpu}, x.address, x.size, x.queue_id,
                q.name AS queue_name, x.stream_id, st.name AS stream_name, {IDS}"
            ) + &with_work("memory_allocate", &[AGENT]),
        ),
        (
            "scratch_memory",
            format!(
                "x.id, x.guid, x.nid, p.pid, x.type AS operation, a.name AS agent_name, {gpu},
                x.queue_id, t.tid, {}, {TIMES}, x.size, x.address, e.correlation_id, {IDS},
                category.string AS category, e.extdata AS event_extdata {}
                WHERE x.level = 'SCRATCH' ORDER BY x.start",
                members("alloc_flags=flags"),
                with_work("memory_allocate", &[AGENT])
            ),
        ),
    ]
}

fn of_counters() -> Views {
    let readings = format!(
        "{} JOIN rocpd_pmc_event v ON v.event_id = x.event_id AND v.guid = x.guid
        JOIN rocpd_info_pmc c ON c.id = v.pmc_id AND c.guid = x.guid",
        from("kernel_dispatch", &[EVENT, CATEGORY, PROCESS, THREAD, AGENT, SYMBOL, REGION])
    );
    let size = |of: &str| {
        let [x, y, z] = ["x", "y", "z"].map(|axis| format!("x.{of}_size_{axis}"));
        format!("{x}, {y}, {z}, {x} * {y} * {z} AS {of}_size")
    };
    let (gpu, grid, workgroup) = (agent("a", ""), size("grid"), size("workgroup"));
    vec![
        (
            "pmc_info",
            "x.id, x.guid, x.nid, p.pid, a.absolute_index AS agent_abs_index, x.is_constant,
            x.is_derived, x.name, x.description, x.block, x.expression"
                .to_owned()
                + &from("info_pmc", &[PROCESS, AGENT]),
        ),
        (
            "pmc_events",
            format!(
                "v.id, x.guid, v.pmc_id, x.event_id, category.string AS category,
                s.display_name AS name, x.nid, p.pid, x.dispatch_id, {TIMES},
                c.name AS counter_name, v.value AS counter_value {readings}"
            ),
        ),
        (
            "counters_collection",
            format!(
                "min(v.id) AS id, x.guid, x.dispatch_id, x.kernel_id, x.event_id, e.correlation_id,
                e.stack_id, e.parent_stack_id, p.pid, t.tid, x.agent_id, {gpu}, x.queue_id, {grid},
                s.display_name AS kernel_name, region.string AS kernel_region, {workgroup},
                x.group_segment_size AS lds_block_size, x.private_segment_size AS scratch_size,
                s.arch_vgpr_count AS vgpr_count, s.accum_vgpr_count, s.sgpr_count,
                c.name AS counter_name, c.symbol AS counter_symbol, c.component, c.description,
                c.block, c.expression, c.value_type, c.id AS counter_id, sum(v.value) AS value,
                x.start, x.end, c.is_constant, c.is_derived, x.end - x.start AS duration,
                category.string AS category, x.nid, e.extdata, s.code_object_id {readings}
                GROUP BY x.guid, x.id, c.name"
            ),
        ),
    ]
}

fn summaries() -> Views {
    let top = |views: &[&str]| {
        let all: Vec<_> =
            views.iter().map(|it| format!("SELECT name, duration FROM {it}")).collect();
        let all = all.join(" UNION ALL ");
        format!(
            "{TOTALS}, sum(duration) * 100.0 / (SELECT sum(duration) FROM ({all})) AS percentage
            FROM ({all}) GROUP BY name ORDER BY total_duration DESC"
        )
    };
    let work = "(SELECT guid, agent_id, start, \"end\" FROM rocpd_kernel_dispatch UNION ALL
        SELECT guid, dst_agent_id, start, \"end\" FROM rocpd_memory_copy) x";
    let (sum, wall) = ("sum(x.end - x.start)", "whole.duration");
    vec![
        ("top_kernels", top(&["kernels"])),
        ("top", top(&["kernels", "memory_copies", "regions"])),
        (
            "busy",
            format!(
                "x.agent_id, a.type, {sum} AS GpuTime, {wall} AS WallTime,
                1.0 * {sum} / {wall} AS Busy
                FROM (SELECT max(x.end) - min(x.start) AS duration FROM {work}) whole, {work}
                JOIN rocpd_info_agent a ON a.id = x.agent_id AND a.guid = x.guid
                GROUP BY x.agent_id, x.guid"
            ),
        ),
    ]
}
