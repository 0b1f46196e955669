//! Allocations, and the scratch memory of queues.

use rocspan_wire::capture::Capture;
use rocspan_wire::now;
use rocspan_wire::records::{Allocation, NO_AGENT, Scratch};

use super::abi::{self, Record};
use super::setup::Sdk;
use crate::base::{calls, output, pause};

pub fn on_allocation(sdk: &Sdk, record: &Record, data: &abi::Allocation) -> Option<()> {
    let wanted = record.phase == abi::PHASE_EXIT && pause::capture().any(Capture::MEMORY);
    (wanted && data.address != 0).then_some(())?;
    let frees = matches!(record.operation, abi::FREE | abi::FREE_VIRTUAL);
    let allocation = Allocation {
        start: data.start_timestamp,
        end: data.end_timestamp,
        correlation: calls::own_or_new_correlation(),
        address: data.address,
        bytes: if frees { 0 } else { data.allocation_size },
        agent: if frees { NO_AGENT } else { sdk.node(data.agent_id) },
        is_virtual: matches!(record.operation, abi::ALLOCATE_VIRTUAL | abi::FREE_VIRTUAL).into(),
    };
    output::emit(&allocation, &[]).then_some(())
}

pub fn on_scratch(sdk: &Sdk, record: &Record, data: &abi::Scratch, start: &mut u64) -> Option<()> {
    if record.phase == abi::PHASE_ENTER {
        *start = now();
        return None;
    }
    pause::capture().any(Capture::SCRATCH).then_some(())?;
    let (action, bytes) = match record.operation {
        abi::SCRATCH_ALLOCATE => (0, data.bytes),
        abi::SCRATCH_FREE => (1, 0),
        _ => (2, 0),
    };
    let (queue, agent, end) = (data.queue_id as u32, sdk.node(data.agent_id), now());
    let start = if *start == 0 { end } else { *start };
    output::emit(&Scratch { start, end, bytes, queue, agent, flags: data.flags, action }, &[])
        .then_some(())
}
