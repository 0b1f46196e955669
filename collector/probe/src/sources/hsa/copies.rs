//! The copies that HSA gives to a copy engine.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::hsa_index;
use rocspan_wire::records::{NO_AGENT, Transfer, UntimedCause};

use super::api::{self, Handle, SUCCESS, Status, hook, is_active};
use super::borrowed::Owner;
use super::pending::Pending;
use super::signal_state::Signal;
use super::{agents, beneath, borrowed, launch, memory, replay};
use crate::base::calls::{self, Origin};
use crate::base::{guard, output};

/// `hsa_amd_copy_direction_t`.
const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;

/// Whether copies go through rocprofiler-sdk, which replaces their signals while it traces.
static INTERCEPTED: AtomicBool = AtomicBool::new(false);

pub fn hook() {
    let plain = const { hsa_index("hsa_amd_memory_async_copy") };
    INTERCEPTED.store(api::is_hooked_by_sdk(plain), Relaxed);
    hook!(linear: hsa_amd_memory_async_copy, hsa_amd_memory_async_copy_on_engine);
    hook!(rectangle: hsa_amd_memory_async_copy_rect);
    hook!(batch: hsa_amd_memory_async_batch_copy);
    hook!(keep_profiling: hsa_amd_profiling_async_copy_enable);
    keep_profiling::<0>(true);
}

/// HIP turns the timing of copies off whenever it does not need it itself. It stays on also while a
/// dormant probe sleeps: a queue reads that setting at its first dispatch, and may never again.
extern "C" fn keep_profiling<const F: usize>(_enable: bool) -> Status {
    // SAFETY: it has no rules.
    unsafe { api::hsa_amd_profiling_async_copy_enable(true) }
}

/// The plain function lacks the last two arguments. They are read from its caller's stack, passed
/// on, and ignored.
extern "C" fn linear<const F: usize>(
    destination_address: u64,
    to: Handle,
    source_address: u64,
    from: Handle,
    bytes: u64,
    after_count: u32,
    after: usize,
    signal: Handle,
    engine: usize,
    force: usize,
) -> Status {
    type Copy =
        extern "C" fn(u64, Handle, u64, Handle, u64, u32, usize, Handle, usize, usize) -> Status;
    // SAFETY: that is its type.
    let copy = unsafe { api::next::<Copy>(F) };
    let (source, destination) = (source_address, destination_address);
    // HIP names the GPU for both ends of some copies, to choose the engine.
    let end = |address, agent| memory::known_owner(address).unwrap_or_else(|| agents::node(agent));
    let describe = || Transfer {
        bytes,
        source_address,
        destination_address,
        source: end(source, from),
        destination: end(destination, to),
        ..Transfer::default()
    };
    launch(F, signal, describe, || {
        copy(destination, to, source, from, bytes, after_count, after, signal, engine, force)
    })
}

/// `to` and `from` are `hsa_pitched_ptr_t`, which begins with the address. The width is in bytes.
extern "C" fn rectangle<const F: usize>(
    to: Option<&u64>,
    to_offset: usize,
    from: Option<&u64>,
    from_offset: usize,
    size: Option<&[u32; 3]>,
    agent: Handle,
    direction: u32,
    after_count: u32,
    after: usize,
    signal: Handle,
) -> Status {
    type Address<'a> = Option<&'a u64>;
    type Size<'a> = Option<&'a [u32; 3]>;
    type Copy = extern "C" fn(
        Address,
        usize,
        Address,
        usize,
        Size,
        Handle,
        u32,
        u32,
        usize,
        Handle,
    ) -> Status;
    // SAFETY: that is its type.
    let copy = unsafe { api::next::<Copy>(F) };
    let describe = || {
        let [source_address, destination_address] = [from, to].map(|it| it.copied().unwrap_or(0));
        let end = |address, on_gpu: [u32; 2]| {
            let by_direction =
                if on_gpu.contains(&direction) { agents::node(agent) } else { NO_AGENT };
            memory::known_owner(address).unwrap_or(by_direction)
        };
        Transfer {
            bytes: size
                .map_or(0, |size| size.iter().fold(1, |all, &n| all.saturating_mul(n.into()))),
            source_address,
            destination_address,
            source: end(source_address, [DEVICE_TO_HOST, DEVICE_TO_DEVICE]),
            destination: end(destination_address, [HOST_TO_DEVICE, DEVICE_TO_DEVICE]),
            ..Transfer::default()
        }
    };
    launch(F, signal, describe, || {
        copy(to, to_offset, from, from_offset, size, agent, direction, after_count, after, signal)
    })
}

/// One operation of a batch may hold many copies on one signal, so each is only counted.
extern "C" fn batch<const F: usize>(
    operations: usize,
    count: u32,
    after_count: u32,
    after: usize,
) -> Status {
    // SAFETY: that is its type.
    let batch = unsafe { api::next::<extern "C" fn(usize, u32, u32, usize) -> Status>(F) };
    let copy = || batch(operations, count, after_count, after);
    if !is_wanted() {
        return copy();
    }
    let status = launch::launching(F, |origin| {
        let status = copy();
        if status == SUCCESS {
            let work = Pending::Copy(launched_by(origin, Transfer::default()));
            guard(|| (0..count).for_each(|_| work.count_untimed(UntimedCause::BatchCopy)));
            calls::credit(count);
        }
        Some(status)
    });
    status.unwrap_or(SUCCESS)
}

/// Whether a copy that this thread launches now is to be recorded.
fn is_wanted() -> bool {
    is_active()
        && launch::capture_of_launch().any(Capture::COPIES)
        && !calls::origin().is_some_and(|origin| origin.is_untimed)
}

fn launched_by(origin: Origin, transfer: Transfer) -> Transfer {
    let [replay, node] = replay::copy(origin);
    Transfer {
        replay,
        node,
        stack: origin.stack,
        bounds: [origin.start, 0],
        correlation: origin.correlation,
        stream: origin.stream,
        thread: output::thread_id(),
        part: origin.is_part().into(),
        ..transfer
    }
}

/// Runs `copy`, and follows it by its signal.
fn launch(
    function: usize,
    signal: Handle,
    describe: impl FnOnce() -> Transfer,
    copy: impl FnOnce() -> Status,
) -> Status {
    let wanted = signal != 0 && is_wanted();
    // HSA does nothing for a copy of no bytes, not even to its signal.
    let transfer = wanted.then(|| guard(describe)).flatten().filter(|transfer| transfer.bytes > 0);
    let Some(transfer) = transfer else { return copy() };
    let status = launch::launching(function, |origin| {
        let work = Pending::Copy(launched_by(origin, transfer));
        let status = if beneath::is_hooked() {
            beneath::follow_copy(work, signal, copy)
        } else {
            // SAFETY: HSA is about to use the signal too.
            unsafe {
                if INTERCEPTED.load(Relaxed) {
                    guard(|| borrowed::settle(signal));
                    Signal::of_program(signal).mark_as_unseen();
                }
                borrowed::follow_call(signal, work, Owner::Program, copy)
            }
        };
        calls::credit((status == SUCCESS).into());
        Some(status)
    });
    status.unwrap_or(SUCCESS)
}
