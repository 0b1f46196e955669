//! The packets in a queue's ring.
//!
//! A ring may be in device memory, where each read crosses PCIe. So a packet is read only once.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::api::Handle;

const TYPE_VENDOR: u32 = 0;
const TYPE_INVALID: u32 = 1;
const TYPE_DISPATCH: u32 = 2;
/// The formats of AMD's packet for kernels with clusters, which on gfx1250 are all kernels.
const EXTENDED_DISPATCH: [u32; 2] = [3, 4];

/// `hsa_kernel_dispatch_packet_t`. `hsa_amd_ext_kernel_dispatch_packet_t` has its clusters in place
/// of the grid, and other packets share only the header and the signal.
#[repr(C)]
pub struct Packet {
    /// With the two bytes after it, in which a vendor's packet says its format.
    header: AtomicU32,
    body: Body,
    arguments_and_reserved: [u64; 2],
    signal: AtomicU64,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Body {
    workgroup: [u16; 3],
    reserved: u16,
    grid: [u32; 3],
    scratch_bytes: u32,
    lds_bytes: u32,
    kernel: u64,
}

const _: () = assert!(size_of::<Packet>() == 64);

pub enum Content {
    /// Its producer has not finished it.
    Unwritten,
    Kernel(Kernel),
    Other,
}

pub struct Kernel {
    /// The address of its code.
    pub object: u64,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub signal: Handle,
}

impl Packet {
    pub fn is_written(&self) -> bool {
        self.header.load(Relaxed) & 0xff != TYPE_INVALID
    }

    #[inline]
    pub fn read(&self) -> Content {
        // Acquire pairs with the producer's release of the header, which it writes last.
        let header = self.header.load(Acquire);
        let has_clusters = match header & 0xff {
            TYPE_INVALID => return Content::Unwritten,
            TYPE_DISPATCH => false,
            TYPE_VENDOR if EXTENDED_DISPATCH.contains(&(header >> 16 & 0xff)) => true,
            _ => return Content::Other,
        };
        let Body { workgroup, mut grid, scratch_bytes, lds_bytes, kernel: object, .. } = self.body;
        if has_clusters {
            let (clusters, sizes) =
                ([grid[0], grid[1] & 0xffff, grid[1] >> 16], grid[2].to_le_bytes());
            grid = std::array::from_fn(|axis| {
                clusters[axis].saturating_mul(u32::from(sizes[axis]) * u32::from(workgroup[axis]))
            });
        }
        let signal = self.signal.load(Relaxed);
        Content::Kernel(Kernel { object, grid, workgroup, scratch_bytes, lds_bytes, signal })
    }

    #[inline]
    pub fn set_signal(&self, signal: Handle) {
        self.signal.store(signal, Relaxed);
    }
}
