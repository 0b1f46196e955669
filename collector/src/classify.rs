//! Tells from their names which calls wait for a GPU, and which kernels exchange data with others.

use crate::cache::Cache;
use crate::record::{Call, Links, Text};

/// Parts of the names of the kernels that run collectives: RCCL's and MSCCL's, and the all-reduce
/// kernels that vLLM, SGLang and AITER bring.
const COLLECTIVE_KERNELS: [&str; 8] = [
    "ncclDevKernel",
    "ncclKernel",
    "ncclSymDevKernel",
    "rcclGenericKernel",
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

/// [`is_collective`] with a memory of recent names, which can be kilobytes long.
#[derive(Default)]
pub struct CollectiveKernels(Cache<Text, bool, 4096>);

impl CollectiveKernels {
    /// Whether the kernel of this name is a collective.
    pub fn contains(&mut self, kernel: &Text) -> bool {
        if let Some(known) = self.0.get(kernel) {
            return *known;
        }
        *self.0.entry(kernel.clone()).or_insert(is_collective(kernel))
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
