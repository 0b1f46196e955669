//! Tells from their names which calls wait for a GPU, and which kernels exchange data with others.

use rocspan_wire::records::{RuntimeTransfer, runtime_transfer};

use crate::cache::Cache;
use crate::record::{Call, Direction, Links, Operation, Text};

/// Parts of the names of the kernels that run collectives: RCCL's and MSCCL's, and the all-reduce
/// kernels that vLLM, SGLang and AITER bring.
const COLLECTIVE_KERNELS: [&str; 9] = [
    "ncclDevKernel",
    "ncclKernel",
    "ncclSymDevKernel",
    "rcclGenericKernel",
    "rccl_main_kernel",
    "mscclKernel",
    "mscclpp",
    "cross_device_reduce",
    "quickreduce",
];

/// Whether a kernel is a collective. The name may be mangled.
///
/// ```
/// use rocspan_collector::classify::is_collective;
///
/// assert!(is_collective("_Z23ncclDevKernel_Generic_124ncclDevKernelArgsStorageILm4096EE"));
/// assert!(!is_collective("at::native::reduce_kernel<512, 1>"));
/// ```
pub fn is_collective(kernel: &str) -> bool {
    COLLECTIVE_KERNELS.iter().any(|part| kernel.contains(part))
}

/// What an operation keeps a GPU busy with. An earlier one here hides a later one that overlaps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    /// A fill, or a kernel that is neither of the others.
    Compute,
    /// A kernel that exchanges data with other GPUs.
    Collective,
    /// A copy, also where HIP makes it with a kernel of its own.
    Copy,
}

impl Activity {
    /// The word for it in outputs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Collective => "collective",
            Self::Copy => "copy",
        }
    }
}

/// Finds each operation's [`Activity`], with a memory of recent names, which can be kilobytes long.
#[derive(Default)]
pub struct Activities(Cache<Text, Activity, 4096>);

impl Activities {
    /// Of one operation.
    #[inline]
    pub fn of(&mut self, operation: &Operation) -> Activity {
        let name = match operation {
            Operation::Kernel(kernel) => &kernel.name,
            Operation::Transfer(it) if it.direction == Direction::Fill => return Activity::Compute,
            Operation::Transfer(_) => return Activity::Copy,
        };
        if let Some(known) = self.0.get(name) {
            return *known;
        }
        let activity = match runtime_transfer(name.as_bytes()) {
            Some(RuntimeTransfer::Copy) => Activity::Copy,
            _ if is_collective(name) => Activity::Collective,
            _ => Activity::Compute,
        };
        *self.0.entry(name.clone()).or_insert(activity)
    }
}

/// Whether a call blocks its thread until a GPU has done some work: HIP's `Synchronize` functions,
/// its copies that are not `Async`, and HSA's waits for signals outside other calls.
pub fn is_synchronisation(call: &Call, links: &Links) -> bool {
    // HIP waits through HSA, and that is the same wait.
    call.role().blocks() && !(call.domain.is_hsa() && links.caller.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Domain;

    fn call(domain: Domain, name: &str) -> Call {
        Call { domain, name: name.into(), ..Call::default() }
    }

    #[test]
    fn a_wait_inside_another_call_is_part_of_that() {
        let inside = Links { caller: Some(Links::default().id), ..Links::default() };
        assert!(!is_synchronisation(&call(Domain::Hsa, "hsa_signal_wait_scacquire"), &inside));
    }

    #[test]
    fn only_calls_that_block_are_synchronisation() {
        for name in ["hipDeviceSynchronize", "hipStreamSynchronize_spt", "hipMemcpyWithStream"] {
            assert!(is_synchronisation(&call(Domain::Hip, name), &Links::default()), "{name}");
        }
        for name in ["hipMemcpyAsync", "hipStreamWaitEvent", "hipEventQuery", "hipLaunchKernel"] {
            assert!(!is_synchronisation(&call(Domain::Hip, name), &Links::default()), "{name}");
        }
        assert!(is_synchronisation(
            &call(Domain::Hsa, "hsa_signal_wait_scacquire"),
            &Links::default()
        ));
    }
}
