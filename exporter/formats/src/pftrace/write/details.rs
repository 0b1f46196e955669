//! The arguments of each kind of slice. With the slice's own name, times and track, they hold the
//! whole record.

use rocspan_collector::record::{
    AgentId, Call, CodeObject, Correlation, Damage, Domain, Interval, Kernel, Memory, Operation,
    Sample, Text, Transfer, Work,
};

use super::packets::{Draft, Value};

/// To be added last: it changes with every slice, as the time after it does.
#[inline]
pub fn correlation(event: &mut Draft<'_>, id: Correlation) {
    event.int("correlation_id", (id != 0).then_some(id));
}

#[inline]
pub fn damage(event: &mut Draft<'_>, damage: Option<Damage>, recorded: Interval) {
    event.text("rocspan.damaged", damage.map(Damage::as_str));
    event.int("rocspan.recorded_end", (recorded.end < recorded.start).then_some(recorded.end));
}

#[inline]
pub fn call(event: &mut Draft<'_>, call: &Call) {
    let table = match call.domain {
        Domain::HipCompiler => Some("compiler"),
        Domain::HsaAmd => Some("amd"),
        Domain::HsaImage => Some("image"),
        Domain::HsaFinalize => Some("finalize"),
        _ => None,
    };
    event.text("api_table", table);
    event.fields("args", &call.args);
    event.int("result", call.result.map(|result| i64::from(result).cast_unsigned()));
    event.int("rocspan.unfinished", call.unfinished.then_some(1u8));
}

pub fn work(event: &mut Draft<'_>, work: &Work, name: &Text, full_name: &Text) {
    agent(event, "agent_id", Some(work.placement.agent));
    event.int("stream_id", work.placement.stream);
    event.int("queue_id", work.placement.queue);
    thread(event, work.thread);
    match &work.operation {
        Operation::Kernel(dispatch) => {
            event.text("full_name", Some(full_name).filter(|full| *full != name).map(Text::as_str));
            event.text(
                "symbol",
                Some(&dispatch.name).filter(|symbol| *symbol != full_name).map(Text::as_str),
            );
            kernel(event, dispatch);
        }
        Operation::Transfer(copy) => transfer(event, copy),
    }
}

fn kernel(event: &mut Draft<'_>, kernel: &Kernel) {
    for (name, size) in ["grid_x", "grid_y", "grid_z"].iter().zip(kernel.grid.iter().flatten()) {
        event.int(name, Some(*size));
    }
    let names = ["workgroup_x", "workgroup_y", "workgroup_z"];
    for (name, size) in names.iter().zip(kernel.workgroup.iter().flatten()) {
        event.int(name, Some(*size));
    }
    event.int("lds_bytes", kernel.lds_bytes);
    event.int("scratch_bytes", kernel.scratch_bytes);
    event.int("vgpr_count", kernel.registers.vgpr);
    event.int("accum_vgpr_count", kernel.registers.accum_vgpr);
    event.int("sgpr_count", kernel.registers.sgpr);
    event.int("kernel_id", kernel.kernel_id);
    event.dict("counters", kernel.counters.iter().map(|c| (&*c.name, Value::Real(c.value))));
    event.int("dispatch_id", kernel.dispatch_id);
}

fn transfer(event: &mut Draft<'_>, copy: &Transfer) {
    event.int("bytes", copy.bytes);
    agent(event, "source_agent_id", copy.source);
    agent(event, "destination_agent_id", copy.destination);
    event.pointer("source_address", copy.source_address);
    event.pointer("destination_address", copy.destination_address);
}

pub fn memory(event: &mut Draft<'_>, memory: &Memory) {
    agent(event, "agent_id", memory.agent);
    event.int("queue_id", memory.queue);
    thread(event, memory.thread);
    event.int("flags", memory.flags);
    event.int("bytes", memory.bytes);
    event.pointer("address", memory.address);
}

pub fn code_object(event: &mut Draft<'_>, code: &CodeObject) {
    event.int("code_object_id", Some(code.id));
    agent(event, "agent_id", code.agent);
    event.text("uri", Some(&code.uri));
    event.pointer("load_address", Some(code.load_address));
    event.int("load_bytes", Some(code.load_bytes));
}

pub fn sample(event: &mut Draft<'_>, sample: &Sample) {
    event.int("dispatch_id", Some(sample.dispatch_id));
    event.pointer("exec_mask", Some(sample.exec_mask));
    event.int("code_object_id", sample.location.map(|(id, _)| id));
    event.pointer("code_object_offset", sample.location.map(|(_, offset)| offset));
    event.text("source_line", sample.source_line.as_deref());
    if let Some(wave) = &sample.wave {
        event.int("issued", Some(wave.issued));
        event.text("instruction_type", Some(&wave.instruction_type));
        event.text("stall_reason", Some(&wave.stall_reason));
        event.int("wave_count", Some(wave.wave_count));
    }
}

fn agent(event: &mut Draft<'_>, name: &'static str, agent: Option<AgentId>) {
    event.int(name, agent.map(|agent| agent.0));
}

fn thread(event: &mut Draft<'_>, thread: u32) {
    event.int("thread_id", (thread != 0).then_some(thread));
}
