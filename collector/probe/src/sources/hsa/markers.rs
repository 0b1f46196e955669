//! Finds a kernel in the GPU's own ring, after a tool that was there before us has rewritten it.
//!
//! HSA does not pass a marker packet on, but calls its function with the place that it would have
//! had. That happens while HSA writes the packets around it, which the GPU gets all at once.

use rocspan_wire::functions::hsa_index;

use super::api::{self, Handle, SUCCESS, is_active};
use super::borrowed;
use super::packet::Packet;
use super::signal_state::Signal;
use crate::base::guard;

/// A vendor's packet of the format `AMD_AQL_FORMAT_INTERCEPT_MARKER`.
const HEADER: u64 = 0xfe << 16;
/// How many packets a tool may put behind a kernel, for it still to be found.
const LOOK_BACK: u64 = 64;

pub type Callback = extern "C" fn(&Marker, &api::Queue, u64);

/// `amd_aql_intercept_marker_t`.
#[repr(C)]
pub struct Marker([u64; 8]);

impl Marker {
    pub fn data(&self) -> usize {
        self.0[2] as usize
    }

    pub fn follows_kernel(&self) -> bool {
        self.0[3] != 0
    }
}

/// Where in the GPU's ring a marker was met.
#[derive(Clone, Copy)]
pub struct Place {
    index: u64,
    /// The end of the packets that HSA was writing at once.
    end: u64,
}

impl Place {
    pub const NONE: Self = Self { index: 0, end: 0 };

    pub fn of(queue: &api::Queue, index: u64) -> Self {
        // SAFETY: HSA calls a marker's function with a hardware queue.
        Self { index, end: unsafe { queue.hardware_write_index() } }
    }
}

/// Whether HSA is of ROCm 6.2 or later. An older one might give markers to the GPU.
pub fn are_known() -> bool {
    api::entry(const { hsa_index("hsa_amd_queue_get_info") }).is_some()
}

/// Fills `marked` with a marker, and then the packets with another marker behind each kernel.
pub fn put_between(packets: &[Packet], marked: &mut Vec<Packet>, callback: Callback, data: usize) {
    let marker = |follows_kernel: bool| {
        let (callback, data) = (callback as usize as u64, data as u64);
        Packet::from([HEADER, callback, data, follows_kernel.into(), 0, 0, 0, 0])
    };
    marked.clear();
    marked.push(marker(false));
    for packet in packets {
        marked.push(packet.copy());
        marked.extend(packet.is_kernel().then(|| marker(true)));
    }
}

/// The packet of the kernel `object` between two markers, and whether the GPU has yet to get it.
///
/// The second marker `is_put_off` if HSA had no room for the packets at first. Then some packets
/// that HSA is writing now lie before it. The same holds if the first marker was met in this write.
/// The first of such packets has no header until all are written, and no later one can lack it.
pub fn find(
    queue: &api::Queue,
    [first, second]: [Place; 2],
    object: u64,
    is_put_off: bool,
) -> Option<(&Packet, bool)> {
    let mut is_held_back = is_put_off || first.end == second.end && first.index < first.end;
    let earliest = second.index.saturating_sub(LOOK_BACK.min(queue.size.into()));
    for index in (first.index.max(earliest)..second.index).rev() {
        let packet = queue.packet(index);
        if packet.object() == object {
            return Some((packet, is_held_back));
        }
        is_held_back &= packet.is_written();
    }
    None
}

/// Keeps a tool's signal in memory until we have read its times, and says whether it could.
///
/// HSA frees no signal on which a handler waits. But before ROCm 7 it drops the handlers of one that
/// has been destroyed, without calling them.
///
/// # Safety
/// `signal` must be a signal.
pub unsafe fn keep(signal: Handle) -> bool {
    extern "C" fn on_fall(_: i64, signal: usize) -> bool {
        guard(|| is_active().then(|| borrowed::settle(signal as Handle)));
        false
    }
    let is_rocm_7 = api::entry(const { hsa_index("hsa_amd_portable_export_dmabuf_v2") }).is_some();
    // SAFETY: the caller's promise.
    unsafe {
        Signal::of_program(signal).read().filter(|_| is_rocm_7).is_some_and(|now| {
            let (test, argument) = (api::LESS_THAN, signal as usize);
            api::hsa_amd_signal_async_handler(signal, test, now.value, on_fall, argument) == SUCCESS
        })
    }
}
