//! Tells from their names which calls wait for a GPU, and which kernels exchange data with others.

use foldhash::HashMap;

use crate::record::{Call, Domain, Links, Text};

/// Parts of the names of the kernels in which GPUs meet: RCCL's and MSCCL's, and the all-reduce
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

/// RCCL's functions that move data, without `nccl`.
const COLLECTIVE_CALLS: [&str; 10] = [
    "AllGather",
    "AllReduce",
    "AllToAll",
    "Bcast",
    "Broadcast",
    "Gather",
    "Recv",
    "Reduce",
    "Scatter",
    "Send",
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
pub struct CollectiveKernels(HashMap<Text, bool>);

impl CollectiveKernels {
    const MAX_NAMES: usize = 4096;

    /// Whether the kernel of this name is a collective.
    pub fn contains(&mut self, kernel: &Text) -> bool {
        if let Some(known) = self.0.get(kernel) {
            return *known;
        }
        if self.0.len() >= Self::MAX_NAMES {
            self.0.clear();
        }
        *self.0.entry(kernel.clone()).or_insert(is_collective(kernel))
    }
}

/// Whether a call asks RCCL for a collective, a send or a receive.
pub fn is_collective_call(call: &Call) -> bool {
    let moves = |name: &str| COLLECTIVE_CALLS.iter().any(|start| name.starts_with(start));
    call.domain == Domain::Rccl && call.name.strip_prefix("nccl").is_some_and(moves)
}

/// Whether a call blocks its thread until a GPU has done some work: HIP's `Synchronize` functions,
/// its copies that are not `Async`, and HSA's waits for signals outside other calls.
pub fn is_synchronisation(call: &Call, links: &Links) -> bool {
    let name = call.name.as_str();
    if call.domain.is_hsa() {
        let waits = name.starts_with("hsa_signal_wait") || name.starts_with("hsa_amd_signal_wait");
        // HIP waits through HSA, and that is the same wait.
        return waits && links.caller.is_none();
    }
    let copies = name.starts_with("hipMemcpy") || name.starts_with("hipDrvMemcpy");
    call.domain.is_hip() && (name.contains("Synchronize") || copies && !name.contains("Async"))
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn only_calls_that_move_data_are_collectives() {
        assert!(is_collective_call(&call(Domain::Rccl, "ncclReduceScatter")));
        assert!(!is_collective_call(&call(Domain::Rccl, "ncclRedOpDestroy")));
        assert!(!is_collective_call(&call(Domain::Rccl, "ncclCommInitRank")));
    }
}
