//! The packets in a queue's ring.
//!
//! A ring may be in device memory, where each read crosses PCIe. So a packet is read only once,
//! eight bytes at a time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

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
    /// The header and the two bytes after it, in which a vendor's packet says its format. Then the
    /// workgroup, the grid, and the sizes of scratch and LDS.
    head: [AtomicU64; 4],
    kernel: AtomicU64,
    arguments_and_reserved: [AtomicU64; 2],
    signal: AtomicU64,
}

const _: () = assert!(size_of::<Packet>() == 64);

pub enum Content {
    /// Its producer has not finished it.
    Unwritten,
    Kernel(Header),
    Other,
}

/// The first word of a kernel's packet.
#[derive(Clone, Copy)]
pub struct Header(u64);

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

impl From<[u64; 8]> for Packet {
    fn from(words: [u64; 8]) -> Self {
        let [a, b, c, d, kernel, arguments, reserved, signal] = words.map(AtomicU64::new);
        Self { head: [a, b, c, d], kernel, arguments_and_reserved: [arguments, reserved], signal }
    }
}

impl Packet {
    /// Of a packet that nobody is writing.
    #[inline]
    pub fn copy(&self) -> Self {
        let ([a, b, c, d], [arguments, reserved]) = (&self.head, &self.arguments_and_reserved);
        [a, b, c, d, &self.kernel, arguments, reserved, &self.signal]
            .map(|it| it.load(Relaxed))
            .into()
    }

    #[inline]
    pub fn is_kernel(&self) -> bool {
        matches!(self.read(), Content::Kernel(_))
    }

    /// The address of its code, if it is a kernel's.
    #[inline]
    pub fn object(&self) -> u64 {
        self.kernel.load(Relaxed)
    }

    #[inline]
    pub fn signal(&self) -> Handle {
        self.signal.load(Relaxed)
    }

    pub fn is_written(&self) -> bool {
        self.head[0].load(Relaxed) as u32 & 0xff != TYPE_INVALID
    }

    #[inline]
    pub fn read(&self) -> Content {
        // Acquire pairs with the producer's release of the header, which it writes last.
        let word = self.head[0].load(Acquire);
        match word as u32 & 0xff {
            TYPE_INVALID => Content::Unwritten,
            TYPE_DISPATCH => Content::Kernel(Header(word)),
            TYPE_VENDOR if EXTENDED_DISPATCH.contains(&(word as u32 >> 16 & 0xff)) => {
                Content::Kernel(Header(word))
            }
            _ => Content::Other,
        }
    }

    /// The rest of what [`read`](Self::read) has found to be a kernel.
    #[inline(always)]
    pub fn kernel(&self, Header(word): Header) -> Kernel {
        let [header, workgroup_xy] = halves(word);
        let has_clusters = header & 0xff == TYPE_VENDOR;
        let [[workgroup_z, x], [y, z], [scratch_bytes, lds_bytes]] =
            [1, 2, 3].map(|at| halves(self.head[at].load(Relaxed)));
        let workgroup = [workgroup_xy, workgroup_xy >> 16, workgroup_z].map(|it| it as u16);
        let mut grid = [x, y, z];
        if has_clusters {
            let (clusters, sizes) =
                ([grid[0], grid[1] & 0xffff, grid[1] >> 16], grid[2].to_le_bytes());
            grid = std::array::from_fn(|axis| {
                clusters[axis].saturating_mul(u32::from(sizes[axis]) * u32::from(workgroup[axis]))
            });
        }
        let (object, signal) = (self.kernel.load(Relaxed), self.signal.load(Relaxed));
        Kernel { object, grid, workgroup, scratch_bytes, lds_bytes, signal }
    }

    #[inline]
    pub fn set_signal(&self, signal: Handle) {
        self.signal.store(signal, Relaxed);
    }
}

#[inline]
fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}
