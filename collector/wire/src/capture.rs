//! The kinds of record that the probe makes.

use std::ops::BitOr;

use crate::roles::Api;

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
    /// Calls of HSA's core API.
    pub const HSA_CORE: Self = Self(1 << 2);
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
    /// Calls of RCCL and of the other libraries above HIP, where the source has them.
    pub const RCCL: Self = Self(1 << 8);
    /// Calls of AMD's extension of HSA.
    pub const HSA_AMD: Self = Self(1 << 9);

    /// With each launch, its Python stack.
    pub const PYTHON_STACKS: Self = Self(1 << 10);
    /// With each launch, its stack of C and C++ frames.
    pub const NATIVE_STACKS: Self = Self(1 << 11);
    /// One record for each replay of a graph, in place of one for each of its nodes.
    pub const WHOLE_GRAPHS: Self = Self(1 << 12);
    /// Each kernel is also told of at its launch, so that it is known if its process dies first.
    pub const EARLY_KERNELS: Self = Self(1 << 13);

    /// All HSA calls. The probe hooks them only if some are asked for when HSA starts.
    pub const HSA: Self = Self(Self::HSA_CORE.0 | Self::HSA_AMD.0);
    /// What GPUs do.
    pub const WORK: Self = Self(Self::KERNELS.0 | Self::COPIES.0);
    /// The default, which is rocprofv3's `--runtime-trace`.
    pub const RUNTIME: Self = Self(Self::SYSTEM.0 & !Self::HSA.0 & !Self::HIP_COMPILER.0);
    /// Everything, which is rocprofv3's `--sys-trace`.
    pub const SYSTEM: Self = Self(0x3ff);

    /// The kind of the calls of the function with this name.
    pub fn of_function(name: &str) -> Self {
        match Api::of(name) {
            Some(Api::Hip) => Self::HIP,
            Some(Api::HipCompiler) => Self::HIP_COMPILER,
            Some(Api::HsaAmd) => Self::HSA_AMD,
            Some(Api::HsaCore | Api::HsaImage) => Self::HSA_CORE,
            Some(Api::Rccl) | None => Self::RCCL,
        }
    }

    /// The set without these kinds.
    pub fn without(self, kinds: Self) -> Self {
        Self(self.0 & !kinds.0)
    }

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
