//! The elements of the JSON arrays. `size` is that of the SDK's structure, as in rocprofv3.

use std::fmt::{self, Display};
use std::io::{self, Write};

use rocspan_collector::record::{AgentId, BitFields, Call, Memory, Pool, Sample};
use serde_json::json;

use super::Document;
use crate::rocprofv3::agents::handle;
use crate::rocprofv3::rows::{Dispatch, Head, Row};
use crate::rocprofv3::spool::Spooled;
use crate::rocprofv3::tables::Table;
use crate::rocprofv3::vocabulary;

impl Document {
    pub(super) fn write_record(&mut self, row: &Row<'_>) -> io::Result<()> {
        match row {
            Row::Call { head, table, kind, call } => self.call(*table, kind, head, call),
            Row::Marker { head, operation, message } => {
                let correlation = self.catalogue.marker_key(head.correlation);
                write!(
                    next(&mut self.messages),
                    r#"{{"key":{correlation},"value":{}}}"#,
                    string(message)
                )?;
                let head = Head { correlation, ..*head };
                write!(
                    self.begin(Table::Markers, 64, (vocabulary::MARKER, operation), &head)?,
                    "}}"
                )
            }
            Row::Dispatch(dispatch) => self.dispatch(dispatch),
            Row::Copy { head, stream, copy } => {
                let what = (vocabulary::COPY, vocabulary::direction(copy.direction));
                write!(
                    self.begin(Table::Copies, 96, what, head)?,
                    r#","dst_agent_id":{},"src_agent_id":{},"bytes":{},"stream_id":{}}}"#,
                    agent(copy.destination),
                    agent(copy.source),
                    copy.bytes.unwrap_or(0),
                    Handle(*stream),
                )
            }
            Row::Memory { head, memory } => self.memory(head, memory),
            Row::Sample(sample) => self.sample(sample),
            Row::Agent(_) | Row::CodeObject(_) | Row::SideFile(_) | Row::Loss { .. } => Ok(()),
        }
    }

    /// Writes the members that all buffer records have, and leaves the object open.
    fn begin(
        &mut self,
        table: Table,
        size: u32,
        what: (&str, &str),
        head: &Head,
    ) -> io::Result<&mut Vec<u8>> {
        self.begin_with_external(table, size, what, head, 0)
    }

    fn begin_with_external(
        &mut self,
        table: Table,
        size: u32,
        (kind, operation): (&str, &str),
        head: &Head,
        external: usize,
    ) -> io::Result<&mut Vec<u8>> {
        let (kind, operation) = self.catalogue.numbers(kind, operation);
        let out = next(&mut self.arrays[table as usize]);
        let thread = head.thread;
        write!(
            out,
            r#"{{"size":{size},"kind":{kind},"operation":{operation},"thread_id":{thread},"#
        )?;
        let has_ancestor = !matches!(table, Table::Kernels | Table::Copies);
        write!(out, "{}", id_and_times(head, external, has_ancestor))?;
        Ok(out)
    }

    fn call(&mut self, table: Table, kind: &str, head: &Head, call: &Call) -> io::Result<()> {
        let has_arguments = matches!(table, Table::Hip | Table::Rocdecode);
        let out =
            self.begin(table, if has_arguments { 176 } else { 64 }, (kind, &call.name), head)?;
        if has_arguments || !call.args.is_empty() {
            write!(out, r#","args":["#)?;
            for (index, (name, value)) in call.args.iter().enumerate() {
                let (comma, name, value) =
                    (if index == 0 { "" } else { "," }, string(name), string(value));
                write!(out, r#"{comma}{{"type":"","name":{name},"value":{value}}}"#)?;
            }
            let result = call.result.unwrap_or(0).cast_unsigned();
            write!(out, r#"],"retval":{{"uint64_t_retval":{result}}},"stream_id":{}"#, Handle(0))?;
        }
        write!(out, "}}")
    }

    fn dispatch(&mut self, dispatch: &Dispatch<'_>) -> io::Result<()> {
        let Dispatch { head, placement, kernel, dispatch_id, .. } = dispatch;
        let (kernel_id, stream) =
            (self.catalogue.symbol(dispatch), Handle(placement.stream.unwrap_or(0)));
        let info = fmt::from_fn(|f| {
            let (agent, queue) =
                (agent(Some(placement.agent)), Handle(placement.queue.unwrap_or(0)));
            write!(f, r#""dispatch_info":{{"size":72,"agent_id":{agent},"queue_id":{queue}"#)?;
            write!(f, r#","kernel_id":{kernel_id},"dispatch_id":{dispatch_id}"#)?;
            let [scratch, lds] =
                [kernel.scratch_bytes, kernel.lds_bytes].map(Option::unwrap_or_default);
            write!(f, r#","private_segment_size":{scratch},"group_segment_size":{lds}"#)?;
            let workgroup = axes(kernel.workgroup.unwrap_or_default());
            let grid = axes(kernel.grid.unwrap_or_default());
            write!(f, r#","workgroup_size":{workgroup},"grid_size":{grid}}}"#)
        });
        let external = self.catalogue.new_name(dispatch);
        if dispatch.is_traced() {
            let out = self.begin_with_external(
                Table::Kernels,
                184,
                (vocabulary::KERNEL, vocabulary::KERNEL_DONE),
                head,
                external,
            )?;
            write!(out, r#",{info},"stream_id":{stream}}}"#)?;
        }
        if kernel.counters.is_empty() {
            return Ok(());
        }
        let values = kernel.counters.iter().map(|counter| {
            let id = self.catalogue.counter(placement.agent, &counter.name);
            json!({"counter_id": {"handle": id}, "value": counter.value})
        });
        let (values, thread) = (serde_json::Value::from_iter(values), head.thread);
        let out = next(&mut self.arrays[Table::Counters as usize]);
        write!(
            out,
            r#"{{"thread_id":{thread},"dispatch_data":{{"size":168,{}"#,
            id_and_times(head, external, false)
        )?;
        write!(out, r#",{info}}},"records":{values},"stream_id":{stream}}}"#)
    }

    fn memory(&mut self, head: &Head, memory: &Memory) -> io::Result<()> {
        let (what, bytes) = (vocabulary::memory(memory), memory.bytes.unwrap_or(0));
        if memory.pool == Pool::Scratch {
            let agent = agent(memory.agent.or(memory.usage.map(|usage| usage.agent)));
            let (queue, flags) = (Handle(memory.queue.unwrap_or(0)), memory.flags.unwrap_or(0));
            return write!(
                self.begin(Table::Scratch, 96, what, head)?,
                r#","agent_id":{agent},"queue_id":{queue},"flags":{flags},"allocation_size":{bytes}}}"#,
            );
        }
        write!(
            self.begin(Table::Allocations, 88, what, head)?,
            r#","agent_id":{},"address":"{:#018x}","allocation_size":{bytes},"stream_id":{}}}"#,
            agent(memory.agent),
            memory.address.unwrap_or(0),
            Handle(0),
        )
    }

    fn sample(&mut self, sample: &Sample) -> io::Result<()> {
        let index = self.catalogue.instruction(sample);
        let table =
            if sample.wave.is_some() { Table::StochasticSamples } else { Table::HostTrapSamples };
        let out = next(&mut self.arrays[table as usize]);
        let Sample { time, exec_mask, dispatch_id, correlation, .. } = sample;
        let (code, offset) = sample.location.unwrap_or_default();
        write!(
            out,
            r#"{{"record":{{"pc":{{"code_object_id":{code},"code_object_offset":{offset}}}"#
        )?;
        write!(out, r#","exec_mask":{exec_mask},"timestamp":{time},"dispatch_id":{dispatch_id}"#)?;
        write!(out, r#","corr_id":{{"internal":{correlation},"external":0}}"#)?;
        if let Some(place) = &sample.place {
            if let Some(id) = place.hardware_id {
                write!(out, r#","hw_id":{{{}}}"#, members(BitFields::HARDWARE_ID, id))?;
            }
            if let Some(workgroup) = place.workgroup {
                write!(out, r#","wrkgrp_id":{}"#, axes(workgroup))?;
            }
            write!(out, r#","wave_in_grp":{}"#, place.wave_in_group)?;
        }
        if let Some(wave) = &sample.wave {
            let (issued, count, state) =
                (u8::from(wave.issued), wave.wave_count, vocabulary::wave_state(wave));
            let [kind, reason] = state.each_ref().map(|term| string(term));
            write!(out, r#","wave_issued":{issued},"inst_type":{kind},"wave_cnt":{count}"#)?;
            write!(out, r#","snapshot":{{"stall_reason":{reason}"#)?;
            if let Some(snapshot) = wave.snapshot {
                write!(out, ",{}", members(BitFields::SNAPSHOT, snapshot))?;
            }
            write!(
                out,
                r#"}},"flags":{{"has_mem_cnt":{}}}"#,
                u8::from(wave.memory_counters.is_some())
            )?;
            if let Some(counters) = wave.memory_counters {
                write!(
                    out,
                    r#","memory_counters":{{{}}}"#,
                    members(BitFields::MEMORY_COUNTERS, counters)
                )?;
            }
        }
        write!(out, r#"}},"inst_index":{index}}}"#)
    }
}

/// Where an array's next element goes.
fn next(array: &mut Spooled) -> &mut Vec<u8> {
    if !array.is_empty() {
        array.tail.push(b',');
    }
    &mut array.tail
}

fn id_and_times(head: &Head, external: usize, has_ancestor: bool) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, r#""correlation_id":{{"internal":{},"external":{external}"#, head.correlation)?;
        if has_ancestor {
            write!(f, r#","ancestor":{}"#, head.ancestor)?;
        }
        write!(f, r#"}},"start_timestamp":{},"end_timestamp":{}"#, head.time.start, head.time.end)
    })
}

/// rocprofv3 ends one of the names in a space.
fn members(fields: BitFields, word: u64) -> impl Display {
    fmt::from_fn(move |f| {
        fields.unpack(word).enumerate().try_for_each(|(index, (name, value))| {
            let comma = if index == 0 { "" } else { "," };
            let space = if name == "workgroup_id" { " " } else { "" };
            write!(f, r#"{comma}"{name}{space}":{value}"#)
        })
    })
}

fn string(text: &str) -> impl Display {
    fmt::from_fn(move |f| f.write_str(&serde_json::to_string(text).map_err(|_| fmt::Error)?))
}

fn axes<T: Display>([x, y, z]: [T; 3]) -> impl Display {
    fmt::from_fn(move |f| write!(f, r#"{{"x":{x},"y":{y},"z":{z}}}"#))
}

fn agent(agent: Option<AgentId>) -> Handle {
    Handle(handle(agent))
}

struct Handle(u64);

impl Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"{{"handle":{}}}"#, self.0)
    }
}
