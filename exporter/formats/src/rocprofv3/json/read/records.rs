//! Turns each kind of record into events.

use rocspan_collector::record::{
    Barrier, BitFields, CodeObject, CounterValue, Event, FieldsBuilder, Interner, Interval, Kernel,
    Memory, MemoryAction, Operation, Placement, Pool, ProcessKey, Sample, Text, Tid, Transfer,
    WavePlace, WaveState, Work,
};
use serde::de::IgnoredAny;

use super::shapes::{CorrelationId, Counted, Dispatch, Sampled, Size, Traced};
use super::tables::Tables;
use crate::import::conventions;
use crate::import::graphs::Graphs;
use crate::import::importer::{Importer, InputFile};
use crate::import::json::{Item, Read, Walker, Whole};
use crate::rocprofv3::category::Category;
use crate::rocprofv3::tables::Table;
use crate::rocprofv3::vocabulary;

pub struct Reader<'a, 'b> {
    pub tables: Tables,
    key: ProcessKey,
    file: &'a InputFile,
    importer: &'a mut Importer<'b>,
    texts: Interner,
    fields: FieldsBuilder,
    graphs: Graphs,
}

fn plain<T>(number: Option<Whole<T>>) -> Option<T> {
    number.map(|number| number.0)
}

impl Traced<'_> {
    fn common(&self) -> (Interval, Tid, u64) {
        let time = Interval::new(self.start_timestamp.0, self.end_timestamp.0);
        (time, self.thread_id.0, self.correlation_id.internal.0)
    }

    fn operation<'t>(&self, tables: &'t Tables) -> Read<(&'t Category, &'t Text)> {
        let (kind, operation) = (self.kind.0, self.operation.0);
        let listed = tables.kinds.get(kind);
        let found = listed.and_then(|kind| Some((&kind.category, kind.operations.get(operation)?)));
        let unknown =
            || format!("strings.buffer_records has no operation {operation} of kind {kind}");
        Ok(found.ok_or_else(unknown)?)
    }
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(key: ProcessKey, file: &'a InputFile, importer: &'a mut Importer<'b>) -> Self {
        let (tables, texts, fields, graphs) = Default::default();
        Self { tables, key, file, importer, texts, fields, graphs }
    }

    /// Reads `buffer_records` or `callback_records`.
    pub fn records(&mut self, json: &mut Walker) -> Read {
        json.object(|json, list| {
            let table = Table::ALL.into_iter().find(|table| table.json_array() == Some(list));
            let take: fn(&mut Self, &Item<'_>, &str) -> Read = match table {
                Some(Table::Kernels) => |reader, item, _| reader.kernel(&item.parse()?),
                Some(Table::Copies) => |reader, item, _| reader.copy(&item.parse()?),
                Some(Table::Allocations | Table::Scratch) => {
                    |reader, item, _| reader.memory(&item.parse()?)
                }
                Some(Table::Counters) => |reader, item, _| reader.counters(&item.parse()?),
                Some(Table::HostTrapSamples | Table::StochasticSamples) => {
                    |reader, item, _| reader.sample(&item.parse()?)
                }
                _ if list == "hip_graph" => |reader, item, _| reader.graph_launch(&item.parse()?),
                _ if list == "hip_event" => |reader, item, _| reader.barrier(&item.parse()?),
                _ if list.ends_with("_api") => |reader, item, _| reader.call(&item.parse()?),
                _ => Self::unread,
            };
            json.array(|json| {
                self.importer.count_read(self.file, || json.share_read());
                json.item(|item| take(self, item, list))
            })
        })
    }

    pub fn finish(mut self) -> Read {
        std::mem::take(&mut self.tables.markers).finish(self.key, self.importer)?;
        std::mem::take(&mut self.graphs).finish(self.importer)?;
        // The file does not say when code was loaded. Its ID 0 is a filler.
        if let Some(span) = self.importer.span(self.key) {
            for loaded in self.tables.code_objects.iter().filter(|code| code.code_object_id.0 != 0)
            {
                let code = CodeObject {
                    time: span.start,
                    id: loaded.code_object_id.0,
                    agent: self.tables.agent(loaded.agent_id),
                    uri: loaded.uri.as_str().into(),
                    load_address: loaded.load_base.0,
                    load_bytes: loaded.load_size.0,
                };
                self.importer.push(self.key, Event::CodeObject(Box::new(code)))?;
            }
        }
        if let Some(wholeness) = self.tables.wholeness.take() {
            wholeness.report(self.key, self.importer);
        }
        let (traced, Tables { pid, program, host, agents, side_files, .. }) =
            (self.importer.traced(self.key), self.tables);
        (traced.process.pid, traced.process.name, traced.process.host) = (pid, program, host);
        traced.preamble.splice(..0, agents.into_iter().map(Box::new).map(Event::Agent));
        traced.preamble.extend(side_files.into_iter().map(Box::new).map(Event::SideFile));
        Ok(())
    }

    fn push(&mut self, event: Event) -> Read {
        Ok(self.importer.push(self.key, event)?)
    }

    fn unread(&mut self, item: &Item<'_>, list: &str) -> Read {
        item.parse::<IgnoredAny>()?;
        self.importer.lose(self.key, &format!("records of {list:.60}, which is not read"), 1);
        Ok(())
    }

    fn call(&mut self, record: &Traced<'_>) -> Read {
        let (time, thread, id) = record.common();
        let (category, name) = record.operation(&self.tables)?;
        let mut call = match category.event(name.clone(), (thread, time, id), self.importer) {
            Event::Call(call) => call,
            marker => return Ok(self.tables.markers.marker(id, marker)?),
        };
        record.args.iter().for_each(|argument| self.fields.push(&argument.name, &*argument.value));
        call.args = self.fields.take(&mut self.texts);
        // What does not fit is a pointer, and no status.
        let returned = record.retval.as_ref().and_then(|returned| plain(returned.uint64_t_retval));
        call.result = returned.and_then(|value| value.try_into().ok());
        Ok(self.graphs.call(self.key, call, self.importer)?)
    }

    fn graph_launch(&mut self, record: &Traced<'_>) -> Read {
        let graph = plain(record.graph_exec_id).ok_or("the launch has no graph_exec_id")?;
        let ((time, thread, id), kernels) = (record.common(), plain(record.kernel_dispatch_count));
        Ok(self.graphs.launch(self.key, (thread, time, id), graph, kernels.unwrap_or(0))?)
    }

    fn barrier(&mut self, record: &Traced<'_>) -> Read {
        let ((time, thread, correlation), name) =
            (record.common(), record.operation(&self.tables)?.1.clone());
        let Some(waits) = vocabulary::read_waits(&name) else {
            self.importer.lose_unknown(self.key, &name);
            return Ok(());
        };
        self.push(Event::Barrier(Box::new(Barrier {
            time,
            waits,
            correlation,
            thread,
            agent: self.tables.agent(record.agent_id).unwrap_or_default(),
            stream: plain(record.stream_id),
            queue: plain(record.queue_id),
            event: plain(record.hip_event_handle),
            source_queue: plain(record.source_queue_id),
        })))
    }

    fn work(&mut self, work: Box<Work>, record: &Traced<'_>) -> Read {
        let place = plain(record.graph_exec_id).zip(plain(record.graph_node_id));
        Ok(self.graphs.work(self.key, work, place, self.importer)?)
    }

    fn kernel(&mut self, record: &Traced<'_>) -> Read {
        let dispatch = record.dispatch_info.as_ref().ok_or("the kernel has no dispatch_info")?;
        let (time, thread, _) = record.common();
        let mut work = self.dispatch(dispatch, record.correlation_id, record.stream_id, Vec::new());
        (work.time, work.thread) = (time, thread);
        self.work(work, record)
    }

    fn counters(&mut self, record: &Counted) -> Read {
        // A counter has a reading for each of its instances, and rocprofv3's CSV has their sum.
        let mut counters: Vec<CounterValue> = Vec::new();
        for reading in &record.records {
            let id = reading.counter_id.0;
            let name = self
                .tables
                .counters
                .get(&id)
                .ok_or_else(|| format!("counter {id} is not in counters"))?;
            match counters.iter_mut().rfind(|known| known.name == *name) {
                Some(known) => known.value += reading.value.0,
                None => counters.push(CounterValue { name: name.clone(), value: reading.value.0 }),
            }
        }
        let data = &record.dispatch_data;
        let mut work =
            self.dispatch(&data.dispatch_info, data.correlation_id, record.stream_id, counters);
        work.thread = record.thread_id.0;
        let Some((start, end)) = data.start_timestamp.zip(data.end_timestamp) else {
            return self.push(Event::UntimedKernel(work));
        };
        work.time = Interval::new(start.0, end.0);
        Ok(self.importer.push_counted(self.key, work)?)
    }

    /// Its time and thread are left to fill in.
    fn dispatch(
        &self,
        dispatch: &Dispatch,
        id: CorrelationId,
        stream: Option<Whole>,
        counters: Vec<CounterValue>,
    ) -> Box<Work> {
        let kernel_id = dispatch.kernel_id.0;
        let unlisted = || (format!("kernel {kernel_id}").as_str().into(), Default::default());
        let (name, registers) =
            self.tables.symbols.get(&kernel_id).cloned().unwrap_or_else(unlisted);
        let operation = Operation::Kernel(Kernel {
            name: self.tables.renamed.get(&id.external.0).cloned().unwrap_or(name),
            kernel_id: Some(kernel_id),
            code_object_id: None,
            dispatch_id: plain(dispatch.dispatch_id),
            grid: dispatch.grid_size.map(Size::axes),
            workgroup: dispatch.workgroup_size.map(Size::axes),
            lds_bytes: plain(dispatch.group_segment_size),
            scratch_bytes: plain(dispatch.private_segment_size),
            registers,
            counters,
        });
        let agent = self.tables.agent(Some(dispatch.agent_id)).unwrap_or_default();
        let placement = Placement { agent, stream: plain(stream), queue: plain(dispatch.queue_id) };
        let (time, thread) = Default::default();
        Box::new(Work::new(time, id.internal.0, thread, placement, operation))
    }

    fn copy(&mut self, record: &Traced<'_>) -> Read {
        let copy = Transfer {
            direction: vocabulary::read_direction(record.operation(&self.tables)?.1),
            bytes: plain(record.bytes),
            source: self.tables.agent(record.src_agent_id),
            destination: self.tables.agent(record.dst_agent_id),
            source_address: plain(record.src_address),
            destination_address: plain(record.dst_address),
            kernel: None,
        };
        let agent = conventions::copying_agent(&copy);
        let placement = Placement { agent, stream: plain(record.stream_id), queue: None };
        let ((time, thread, correlation), operation) = (record.common(), Operation::Transfer(copy));
        self.work(Box::new(Work::new(time, correlation, thread, placement, operation)), record)
    }

    fn memory(&mut self, record: &Traced<'_>) -> Read {
        let name = record.operation(&self.tables)?.1;
        let unknown = || format!("{name} is neither an allocation nor a release");
        let action = vocabulary::read_memory_action(name).ok_or_else(unknown)?;
        let (pool, (time, thread, correlation)) = (vocabulary::read_pool(name), record.common());
        let allocates = action == MemoryAction::Allocate;
        self.push(Event::Memory(Box::new(Memory {
            time,
            thread,
            correlation,
            pool,
            action,
            agent: self
                .tables
                .agent(record.agent_id)
                .filter(|_| allocates || pool == Pool::Scratch),
            bytes: plain(record.allocation_size).filter(|bytes| allocates || *bytes != 0),
            address: plain(record.address),
            queue: plain(record.queue_id),
            flags: plain(record.flags),
            usage: None,
        })))
    }

    fn sample(&mut self, Sampled { record, inst_index }: &Sampled<'_>) -> Read {
        let index = inst_index.filter(|index| index.0 >= 0.0).map(|index| index.0 as usize);
        let text = |list: &[Text]| list.get(index?).filter(|text| !text.is_empty()).cloned();
        let sample = Sample {
            time: record.timestamp.0,
            correlation: record.corr_id.internal.0,
            dispatch_id: record.dispatch_id.0,
            exec_mask: record.exec_mask.0,
            location: record.pc.as_ref().map(|pc| (pc.code_object_id.0, pc.code_object_offset.0)),
            instruction: text(&self.tables.instructions),
            source_line: text(&self.tables.source_lines),
            place: record.wave_in_grp.map(|wave| WavePlace {
                hardware_id: record.hw_id.packed(BitFields::HARDWARE_ID),
                workgroup: record.wrkgrp_id.map(Size::axes),
                wave_in_group: wave.0,
            }),
            wave: record.wave_issued.map(|issued| WaveState {
                issued: issued.0 != 0,
                instruction_type: self
                    .texts
                    .intern(vocabulary::read_sample_term(&record.inst_type)),
                stall_reason: self
                    .texts
                    .intern(vocabulary::read_sample_term(record.snapshot.text("stall_reason"))),
                wave_count: record.wave_cnt.0,
                snapshot: record.snapshot.packed(BitFields::SNAPSHOT),
                memory_counters: record.memory_counters.packed(BitFields::MEMORY_COUNTERS),
            }),
        };
        self.push(Event::Sample(Box::new(sample)))
    }
}
