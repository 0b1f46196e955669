//! The kinds of record that the probe makes.

use std::ops::BitOr;

/// A set of kinds of record. The probe reads it in every hook, so a change takes effect at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capture(pub(crate) u32);

impl Capture {
    /// No records.
    pub const NOTHING: Self = Self(0);
    /// Calls of HIP's runtime API.
    pub const HIP: Self = Self(1);
    /// The HIP calls that compiled code makes around each launch.
    pub const HIP_COMPILER: Self = Self(1 << 1);
    /// All HSA calls. The probe hooks them only if this is set when HSA starts.
    pub const HSA: Self = Self(1 << 2);
    /// Kernels, and the loading of their code.
    pub const KERNELS: Self = Self(1 << 3);
    /// Copies and fills.
    pub const COPIES: Self = Self(1 << 4);
    /// Allocations and releases.
    pub const MEMORY: Self = Self(1 << 5);
    /// The scratch memory of queues.
    pub const SCRATCH: Self = Self(1 << 6);
    /// ROCTx ranges and marks.
    pub const MARKERS: Self = Self(1 << 7);

    /// What GPUs do.
    pub const WORK: Self = Self(Self::KERNELS.0 | Self::COPIES.0);
    /// The default, which is rocprofv3's `--runtime-trace`.
    pub const RUNTIME: Self = Self(Self::SYSTEM.0 & !Self::HSA.0 & !Self::HIP_COMPILER.0);
    /// Everything, which is rocprofv3's `--sys-trace`.
    pub const SYSTEM: Self = Self(0xff);

    /// Whether any of these kinds is in the set.
    pub fn any(self, kinds: Self) -> bool {
        self.0 & kinds.0 != 0
    }
}

impl BitOr for Capture {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
