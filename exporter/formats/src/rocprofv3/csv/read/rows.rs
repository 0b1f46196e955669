//! Turns the rows of each table into events.

use foldhash::HashMap;
use rocspan_collector::record::{
    CounterValue, Event, Interner, Interval, Kernel, Memory, MemoryAction, Operation, Placement,
    Pool, Registers, Sample, Text, Tid, Transfer, WaveState, Work,
};

use super::CsvFile;
use super::header::Kind;
use super::sources::Sources;
use super::table::{Column, Table};
use crate::import::importer::Importer;
use crate::import::{InputError, conventions};
use crate::rocprofv3::category::Category;
use crate::rocprofv3::csv::columns;
use crate::rocprofv3::vocabulary;

type Read<T = ()> = Result<T, InputError>;

/// What the files of one run share.
pub struct Run {
    sources: Sources,
    has_scratch_table: bool,
    texts: Interner,
}

/// What every table says of a row, as far as it does.
#[derive(Clone, Copy)]
struct Common {
    time: Interval,
    thread: Tid,
    correlation: u64,
}

impl Run {
    pub fn new(prefix: &str, has_scratch_table: bool) -> Self {
        Self { sources: Sources::new(prefix), has_scratch_table, texts: Interner::default() }
    }

    pub fn read(&mut self, kind: Kind, csv: &CsvFile, importer: &mut Importer<'_>) -> Read {
        let table = &mut Table::open(csv)?;
        match kind {
            Kind::Agents => self.sources.read_agents(table),
            Kind::Calls => self.calls(table, importer),
            Kind::Kernels | Kind::Counters => self.kernels(kind, table, importer),
            Kind::Copies => self.copies(table, importer),
            Kind::Allocations | Kind::Scratch => self.memory(kind, table, importer),
            Kind::Samples => self.samples(table, importer),
            Kind::Losses => self.losses(table, importer),
        }
    }

    /// rocspan writes this table, and one set of files for each process.
    fn losses(&mut self, table: &mut Table<'_>, importer: &mut Importer<'_>) -> Read {
        let [cause, count] = [table.required(columns::CAUSE)?, table.required(columns::COUNT)?];
        while table.next_row()? {
            let key = self.sources.current().processes.first(&table.csv.file, importer);
            let cause = self.text(table, cause);
            match table.maybe(Some(count))? {
                Some(count) => importer.lose(key, &cause, count),
                None => importer.gap(key, &cause),
            }
        }
        Ok(())
    }

    pub fn finish(self, importer: &mut Importer<'_>) {
        self.sources.finish(importer);
    }

    fn each_row(
        &mut self,
        kind: Kind,
        table: &mut Table<'_>,
        importer: &mut Importer<'_>,
        mut event: impl FnMut(&mut Self, &Table<'_>, Common, &mut Importer<'_>) -> Read<Event>,
    ) -> Read {
        let file = &table.csv.file;
        let times = match kind {
            Kind::Samples => Some([table.required(columns::SAMPLE_TIMESTAMP)?; 2]),
            Kind::Counters if table.optional(columns::START_TIMESTAMP).is_none() => None,
            _ => Some([
                table.required(columns::START_TIMESTAMP)?,
                table.required(columns::END_TIMESTAMP)?,
            ]),
        };
        let [guid, pid] = [columns::GUID, columns::PROCESS_ID].map(|name| table.optional(name));
        let thread = match kind {
            Kind::Calls => Some(table.required(columns::THREAD_ID)?),
            _ => table.optional(columns::THREAD_ID),
        };
        let correlation = match kind {
            Kind::Calls | Kind::Kernels | Kind::Copies => {
                Some(table.required(columns::CORRELATION_ID)?)
            }
            _ => table.optional(columns::CORRELATION_ID),
        };
        // `rocpd convert` lists scratch among the allocations too, and only there with its size.
        let repeats_scratch = kind == Kind::Allocations && self.has_scratch_table;
        let operation = table.optional(columns::OPERATION).filter(|_| repeats_scratch);
        let bytes = table.optional(columns::ALLOCATION_SIZE);
        for row in 1u64.. {
            if !table.next_row()? {
                break;
            }
            let common = Common {
                time: times.map(|times| table.interval(times)).transpose()?.unwrap_or_default(),
                thread: table.maybe(thread)?.unwrap_or(0),
                correlation: table.maybe(correlation)?.unwrap_or(0),
            };
            let source = self.sources.turn_to(table, guid);
            // It has no word for scratch that is reclaimed.
            if let Some(name) = operation.map(|column| table.text(column))
                && (guid.is_some() && name.is_empty()
                    || vocabulary::read_pool(&name) == Pool::Scratch)
            {
                let time = (common.time.start, common.time.end);
                source.scratch_bytes.extend(table.maybe::<u64>(bytes)?.map(|bytes| (time, bytes)));
                continue;
            }
            let key = match table.maybe(pid)? {
                Some(pid) => source.processes.named((pid, common.thread), file, importer),
                None => source.processes.infer(common.thread, common.time.start, file, importer),
            };
            match event(self, table, common, importer)? {
                Event::Work(kernel) if kind == Kind::Counters => importer.push_counted(key, kernel),
                event => importer.push(key, event),
            }
            .map_err(|error| file.error(error))?;
            if row % 8192 == 0 {
                importer.advance(file, table.share_read());
            }
        }
        Ok(())
    }

    fn text(&mut self, table: &Table<'_>, column: Column) -> Text {
        self.texts.intern(&table.text(column))
    }

    fn calls(&mut self, table: &mut Table<'_>, importer: &mut Importer<'_>) -> Read {
        let (domain, function) =
            (table.required(columns::DOMAIN)?, table.required(columns::FUNCTION)?);
        let mut categories: HashMap<Vec<u8>, Category> = HashMap::default();
        self.each_row(Kind::Calls, table, importer, |run, table, common, importer| {
            let category = match categories.get(table.bytes(domain)) {
                Some(known) => known,
                None => {
                    let new = Category::named(&table.text(domain));
                    &*categories.entry(table.bytes(domain).into()).or_insert(new)
                }
            };
            let Common { time, thread, correlation } = common;
            Ok(category.event(run.text(table, function), (thread, time, correlation), importer))
        })
    }

    fn kernels(&mut self, kind: Kind, table: &mut Table<'_>, importer: &mut Importer<'_>) -> Read {
        let (name, agent) =
            (table.required(columns::KERNEL_NAME)?, table.required(columns::AGENT_ID)?);
        let counter = match kind {
            Kind::Counters => Some((
                table.required(columns::COUNTER_NAME)?,
                table.required(columns::COUNTER_VALUE)?,
            )),
            _ => None,
        };
        let either = |names: [&str; 2]| names.iter().find_map(|name| table.optional(name));
        let lds = either([columns::LDS_BLOCK_SIZE, columns::GROUP_SEGMENT_SIZE]);
        let scratch = either([columns::SCRATCH_SIZE, columns::PRIVATE_SEGMENT_SIZE]);
        let [grid, workgroup] = [columns::GRID_SIZE, columns::WORKGROUP_SIZE].map(|size| {
            let axis = |axis| table.optional(&format!("{size}_{axis}"));
            [axis("X").or(table.optional(size)), axis("Y"), axis("Z")]
        });
        let [stream, queue, kernel_id, dispatch_id] =
            [columns::STREAM_ID, columns::QUEUE_ID, columns::KERNEL_ID, columns::DISPATCH_ID]
                .map(|name| table.optional(name));
        let [vgpr, accum_vgpr, sgpr] =
            [columns::VGPR_COUNT, columns::ACCUM_VGPR_COUNT, columns::SGPR_COUNT]
                .map(|name| table.optional(name));
        self.each_row(kind, table, importer, |run, table, common, _| {
            let Common { time, thread, correlation } = common;
            let mut kernel = Kernel {
                name: run.texts.intern(conventions::kernel_name(&table.text(name))),
                kernel_id: table.maybe(kernel_id)?,
                code_object_id: None,
                dispatch_id: table.maybe(dispatch_id)?,
                grid: sizes(table, grid)?,
                workgroup: sizes(table, workgroup)?,
                lds_bytes: table.maybe(lds)?,
                scratch_bytes: table.maybe(scratch)?,
                registers: Registers {
                    vgpr: table.maybe(vgpr)?,
                    accum_vgpr: table.maybe(accum_vgpr)?,
                    sgpr: table.maybe(sgpr)?,
                },
                counters: Vec::new(),
            };
            if let Some((name, value)) = counter {
                let (name, value) = (run.text(table, name), table.real(value)?);
                kernel.counters.push(CounterValue { name, value });
            }
            let placement = Placement {
                agent: run.sources.current().agents.in_cell(table, agent)?.unwrap_or_default(),
                stream: table.maybe(stream)?,
                queue: table.maybe(queue)?,
            };
            let operation = Operation::Kernel(kernel);
            Ok(Event::Work(Box::new(Work::new(time, correlation, thread, placement, operation))))
        })
    }

    fn copies(&mut self, table: &mut Table<'_>, importer: &mut Importer<'_>) -> Read {
        let direction = table.required(columns::DIRECTION)?;
        let source = table.required(columns::SOURCE_AGENT_ID)?;
        let destination = table.required(columns::DESTINATION_AGENT_ID)?;
        let [stream, bytes] = [columns::STREAM_ID, columns::BYTES].map(|name| table.optional(name));
        self.each_row(Kind::Copies, table, importer, |run, table, common, _| {
            let Common { time, thread, correlation } = common;
            let copy = Transfer {
                direction: vocabulary::read_direction(&table.text(direction)),
                bytes: table.maybe(bytes)?,
                source: run.sources.current().agents.in_cell(table, source)?,
                destination: run.sources.current().agents.in_cell(table, destination)?,
                ..Transfer::default()
            };
            let agent = conventions::copying_agent(&copy);
            let placement = Placement { agent, stream: table.maybe(stream)?, queue: None };
            let operation = Operation::Transfer(copy);
            Ok(Event::Work(Box::new(Work::new(time, correlation, thread, placement, operation))))
        })
    }

    fn memory(&mut self, kind: Kind, table: &mut Table<'_>, importer: &mut Importer<'_>) -> Read {
        let (operation, agent) =
            (table.required(columns::OPERATION)?, table.required(columns::AGENT_ID)?);
        let [bytes, address, queue, flags] =
            [columns::ALLOCATION_SIZE, columns::ADDRESS, columns::QUEUE_ID, columns::ALLOC_FLAGS]
                .map(|n| table.optional(n));
        let scratch = kind == Kind::Scratch;
        self.each_row(kind, table, importer, |run, table, common, _| {
            let Common { time, thread, correlation } = common;
            let name = table.text(operation);
            let unknown = || table.bad_cell(operation, "is neither an allocation nor a release");
            let action = vocabulary::read_memory_action(&name).ok_or_else(unknown)?;
            // A release has a size of 0, and in old files an agent of 0, for "not known".
            let allocates = action == MemoryAction::Allocate;
            let listed = run.sources.current().scratch_bytes.get(&(time.start, time.end));
            let listed = listed.copied().filter(|_| scratch);
            Ok(Event::Memory(Box::new(Memory {
                time,
                thread,
                correlation,
                pool: if scratch { Pool::Scratch } else { vocabulary::read_pool(&name) },
                action,
                agent: run
                    .sources
                    .current()
                    .agents
                    .in_cell(table, agent)?
                    .filter(|_| allocates || scratch),
                bytes: table.maybe(bytes)?.or(listed).filter(|bytes| allocates || *bytes != 0),
                address: table.maybe(address)?,
                queue: table.maybe(queue)?,
                flags: table.maybe(flags)?,
                usage: None,
            })))
        })
    }

    fn samples(&mut self, table: &mut Table<'_>, importer: &mut Importer<'_>) -> Read {
        let (exec_mask, dispatch) =
            (table.required(columns::EXEC_MASK)?, table.required(columns::DISPATCH_ID)?);
        let [instruction, source_line, issued, kind, stall_reason, wave_count] = [
            columns::INSTRUCTION,
            columns::INSTRUCTION_COMMENT,
            columns::WAVE_ISSUED_INSTRUCTION,
            columns::INSTRUCTION_TYPE,
            columns::STALL_REASON,
            columns::WAVE_COUNT,
        ]
        .map(|name| table.optional(name));
        self.each_row(Kind::Samples, table, importer, |run, table, common, _| {
            let Common { time, correlation, .. } = common;
            let mut text = |column: Option<Column>, shorten: fn(&str) -> &str| {
                let text = table.text(column?);
                (!text.is_empty()).then(|| run.texts.intern(shorten(&text)))
            };
            let wave_count = table.maybe(wave_count)?.unwrap_or(0);
            let wave = table.maybe::<u64>(issued)?.map(|issued| WaveState {
                issued: issued != 0,
                instruction_type: text(kind, vocabulary::read_sample_term).unwrap_or_default(),
                stall_reason: text(stall_reason, vocabulary::read_sample_term).unwrap_or_default(),
                wave_count,
                ..WaveState::default()
            });
            Ok(Event::Sample(Box::new(Sample {
                time: time.start,
                correlation,
                dispatch_id: table.whole(dispatch)?,
                exec_mask: table.whole(exec_mask)?,
                location: None,
                instruction: text(instruction, str::trim),
                source_line: text(source_line, str::trim),
                place: None,
                wave,
            })))
        })
    }
}

fn sizes<T: TryFrom<u64> + From<u8>>(
    table: &Table<'_>,
    [x, y, z]: [Option<Column>; 3],
) -> Read<Option<[T; 3]>> {
    let or_one = |column| Ok(table.maybe(column)?.unwrap_or(T::from(1)));
    table.maybe(x)?.map(|x| Ok([x, or_one(y)?, or_one(z)?])).transpose()
}
