//! Allocations, the scratch memory of queues, and whose memory an address is.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::hsa_index;
use rocspan_wire::now;
use rocspan_wire::records::{Allocation, NO_AGENT, Scratch};

use super::api::{self, Handle, Root, SUCCESS, Status, hook, is_active};
use super::{agents, queues};
use crate::base::{calls, guard, output, pause};

/// `hsa_amd_pointer_type_t`: memory that HSA does not know, and host memory that it has pinned.
const POINTER_UNKNOWN: u64 = 0;
const POINTER_LOCKED: u64 = 2;

/// The events come as starts and ends of allocation, release and reclaim, numbered from 1.
const SCRATCH_EVENTS: usize = 6;
const SCRATCH_ALLOCATED: u32 = 2;
static NEXT_SCRATCH_TOOL: [AtomicUsize; SCRATCH_EVENTS] =
    [const { AtomicUsize::new(0) }; SCRATCH_EVENTS];

/// What all of `hsa_amd_tool_event_t`'s scratch events begin with.
#[repr(C)]
struct ScratchEvent {
    kind: u32,
    queue: *const api::Queue,
    flags: u32,
}

/// `hsa_amd_event_scratch_alloc_end_t`.
#[repr(C)]
struct ScratchAllocated {
    event: ScratchEvent,
    dispatch: u64,
    bytes: u64,
}

pub fn hook(root: &Root) {
    hook!(allocate_in_pool: hsa_amd_memory_pool_allocate);
    hook!(allocate_in_region: hsa_memory_allocate);
    hook!(allocate_virtual: hsa_amd_vmem_handle_create);
    hook!(free: hsa_amd_memory_pool_free, hsa_memory_free, hsa_amd_vmem_handle_release);
    for (entry, next) in api::tool_entries(root).iter().zip(&NEXT_SCRATCH_TOOL) {
        next.store(entry.swap(on_scratch as *const () as usize, Relaxed), Relaxed);
    }
}

/// The node whose memory an address is. It is [`NO_AGENT`] for the host's ordinary memory.
pub fn owner(address: u64) -> u32 {
    known_owner(address).unwrap_or(NO_AGENT)
}

/// As [`owner`], but `None` for memory that HSA does not know.
pub fn known_owner(address: u64) -> Option<u32> {
    // `hsa_amd_pointer_info_t`: its size and the type in the first word, and the owner in the sixth.
    let (mut info, _asking) = ([0; 7], api::Asking::begin());
    info[0] = size_of_val(&info) as u64;
    // SAFETY: it writes no more than that size, and is asked for no list of agents.
    let ask = |info| unsafe { api::hsa_amd_pointer_info(address, info, 0, 0, 0) };
    (is_active() && ask(&mut info) == SUCCESS).then_some(())?;
    match info[0] >> 32 {
        POINTER_UNKNOWN => None,
        POINTER_LOCKED => Some(NO_AGENT),
        _ => agents::find(info[5]).map(|agent| agent.node),
    }
}

extern "C" fn allocate_in_pool<const F: usize>(
    pool: Handle,
    bytes: u64,
    flags: u32,
    out: *mut u64,
) -> Status {
    // SAFETY: that is its type.
    let allocate = unsafe { api::next::<extern "C" fn(Handle, u64, u32, *mut u64) -> Status>(F) };
    record(F, pool, bytes, out, || allocate(pool, bytes, flags, out))
}

extern "C" fn allocate_in_region<const F: usize>(
    region: Handle,
    bytes: u64,
    out: *mut u64,
) -> Status {
    // SAFETY: that is its type.
    let allocate = unsafe { api::next::<extern "C" fn(Handle, u64, *mut u64) -> Status>(F) };
    record(F, region, bytes, out, || allocate(region, bytes, out))
}

extern "C" fn allocate_virtual<const F: usize>(
    pool: Handle,
    bytes: u64,
    kind: u32,
    flags: u64,
    out: *mut u64,
) -> Status {
    // SAFETY: that is its type.
    let create =
        unsafe { api::next::<extern "C" fn(Handle, u64, u32, u64, *mut u64) -> Status>(F) };
    record(F, pool, bytes, out, || create(pool, bytes, kind, flags, out))
}

extern "C" fn free<const F: usize>(address: u64) -> Status {
    // SAFETY: that is its type.
    let free = unsafe { api::next::<extern "C" fn(u64) -> Status>(F) };
    record(F, 0, 0, &raw const address, || free(address))
}

/// Runs a call that takes or gives back memory. If it succeeds, `address` points to the address.
fn record(
    function: usize,
    pool: Handle,
    bytes: u64,
    address: *const u64,
    call: impl FnOnce() -> Status,
) -> Status {
    const VIRTUAL: [usize; 2] =
        [hsa_index("hsa_amd_vmem_handle_create"), hsa_index("hsa_amd_vmem_handle_release")];
    let (start, status, end) = (now(), call(), now());
    if status == SUCCESS && is_active() && pause::capture().any(Capture::MEMORY) {
        // SAFETY: see above.
        let address = unsafe { *address };
        let correlation = calls::own_or_new_correlation();
        let (agent, is_virtual) = (agents::node_of_pool(pool), VIRTUAL.contains(&function).into());
        let record = Allocation { start, end, correlation, address, bytes, agent, is_virtual };
        guard(|| address != 0 && output::emit(&record, &[]));
    }
    status
}

unsafe extern "C" fn on_scratch(event: *const ScratchEvent) -> Status {
    // One for each action, since a release may happen within an allocation.
    thread_local!(static STARTS: [Cell<u64>; 3] = const { [const { Cell::new(0) }; 3] });
    // SAFETY: HSA passes an event of the kind that it names, about a queue that exists.
    let (kind, queue, flags, id, bytes) = unsafe {
        let ScratchEvent { kind, queue, flags } = *event;
        let sized = kind == SCRATCH_ALLOCATED;
        let bytes = if sized { (*event.cast::<ScratchAllocated>()).bytes } else { 0 };
        (kind.wrapping_sub(1), queue, flags, (*queue).id as u32, bytes)
    };
    let action = kind / 2;
    let swap_start = |time| STARTS.with(|starts| starts[action as usize % 3].replace(time));
    if kind % 2 == 0 {
        swap_start(now());
    } else if pause::capture().any(Capture::SCRATCH) {
        let (start, end) = (swap_start(0), now());
        let agent = queues::node(queue);
        guard(|| {
            output::emit(&Scratch { start, end, bytes, queue: id, agent, flags, action }, &[])
        });
    }
    let next = NEXT_SCRATCH_TOOL.get(kind as usize).map_or(0, |next| next.load(Relaxed));
    type Tool = Option<unsafe extern "C" fn(*const ScratchEvent) -> Status>;
    // SAFETY: this was in the table before us.
    unsafe { std::mem::transmute::<usize, Tool>(next).map_or(SUCCESS, |next| next(event)) }
}
