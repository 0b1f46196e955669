//! The one table of what each function is: whose it is, and whether it launches, waits or
//! communicates.
//!
//! It goes by parts of names, since recordings and newer runtimes have functions that no list here
//! has.

/// The table of functions that a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// HIP's runtime API.
    Hip,
    /// The HIP functions that compiled code calls.
    HipCompiler,
    /// HSA's core API.
    HsaCore,
    /// AMD's extension of HSA.
    HsaAmd,
    /// HSA's image extension.
    HsaImage,
    /// RCCL, with MSCCL.
    Rccl,
}

/// By the start of the name. The first row that fits holds.
const APIS: [(&str, Api); 8] = [
    ("hip", Api::Hip),
    ("__hip", Api::HipCompiler),
    ("hsa_amd_", Api::HsaAmd),
    ("hsa_ext_image", Api::HsaImage),
    ("hsa_ext_sampler", Api::HsaImage),
    ("hsa_", Api::HsaCore),
    ("nccl", Api::Rccl),
    ("msccl", Api::Rccl),
];

impl Api {
    /// `None` for a function of another library.
    pub fn of(function: &str) -> Option<Self> {
        APIS.iter().find(|(start, _)| function.starts_with(start)).map(|(_, api)| *api)
    }
}

/// What a function does, as far as tracing cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Launches a kernel.
    KernelLaunch,
    /// Replays a graph.
    GraphLaunch,
    /// Puts a host function into a stream.
    HostFunctionLaunch,
    /// Makes one copy, and waits for it.
    Copy,
    /// Asks for one copy.
    AsyncCopy,
    /// Asks for any number of copies.
    BatchCopy,
    /// Makes one fill, on the default stream.
    Fill,
    /// Asks for one fill.
    AsyncFill,
    /// Hands work to a GPU through HSA, as ringing a queue's doorbell does.
    HsaSubmit,
    /// Blocks until a GPU has done some work.
    Wait,
    /// Asks whether work is done, or how long it took.
    Query,
    /// Gives something back, which waits for the work that uses it.
    Release,
    /// Puts an event into a stream.
    RecordEvent,
    /// Makes a stream wait for an event.
    WaitEvent,
    /// Loads GPU code.
    LoadCode,
    /// Makes a stream.
    StreamCreate,
    /// From here on, launches into a stream are put into a graph and run nothing.
    BeginCapture,
    /// Ends that.
    EndCapture,
    /// Asks RCCL for a collective, a send or a receive.
    Collective,
    /// Launches the collectives that were asked for since `ncclGroupStart`.
    GroupEnd,
    /// None of these.
    Other,
}

/// By the start of the name, and a word in the rest of it. The first row that fits holds.
const ROLES: &[(&str, &str, Role)] = &[
    ("hipLaunchHostFunc", "", Role::HostFunctionLaunch),
    ("hipLaunch", "", Role::KernelLaunch),
    ("hipStreamAddCallback", "", Role::HostFunctionLaunch),
    ("hipGraphLaunch", "", Role::GraphLaunch),
    ("hipMemcpy", "Batch", Role::BatchCopy),
    ("hipMemcpy", "Async", Role::AsyncCopy),
    ("hipMemcpy", "", Role::Copy),
    ("hipDrvMemcpy", "Async", Role::AsyncCopy),
    ("hipDrvMemcpy", "", Role::Copy),
    ("hipExtMemcpyBatch", "", Role::BatchCopy),
    ("hipMemset", "Async", Role::AsyncFill),
    ("hipMemset", "", Role::Fill),
    ("hipStreamBeginCapture", "", Role::BeginCapture),
    ("hipStreamEndCapture", "", Role::EndCapture),
    ("hipEventRecord", "", Role::RecordEvent),
    ("hipStreamWaitEvent", "", Role::WaitEvent),
    ("hipModuleLoad", "", Role::LoadCode),
    ("hipLibraryLoad", "", Role::LoadCode),
    // The calls that come with each launch are spared the search for words below.
    ("__hip", "", Role::Other),
    ("hipGet", "", Role::Other),
    ("hipSet", "", Role::Other),
    ("hip", "Launch", Role::KernelLaunch),
    ("hip", "Synchronize", Role::Wait),
    ("hip", "StreamCreate", Role::StreamCreate),
    ("hip", "Query", Role::Query),
    ("hip", "Elapsed", Role::Query),
    ("hipFreeAsync", "", Role::Other),
    ("hip", "Free", Role::Release),
    ("hip", "Destroy", Role::Release),
    ("hip", "Reset", Role::Release),
    ("hsa_executable_load", "", Role::LoadCode),
    ("hsa_executable_freeze", "", Role::LoadCode),
    ("hsa_signal_store", "", Role::HsaSubmit),
    ("hsa_amd_memory_async_copy", "", Role::HsaSubmit),
    ("hsa_signal_wait", "", Role::Wait),
    ("hsa_amd_signal_wait", "", Role::Wait),
    ("ncclAllGather", "", Role::Collective),
    ("ncclAllReduce", "", Role::Collective),
    ("ncclAllToAll", "", Role::Collective),
    ("ncclAlltoAll", "", Role::Collective),
    ("ncclBcast", "", Role::Collective),
    ("ncclBroadcast", "", Role::Collective),
    ("ncclGather", "", Role::Collective),
    ("ncclRecv", "", Role::Collective),
    ("ncclReduce", "", Role::Collective),
    ("ncclScatter", "", Role::Collective),
    ("ncclSend", "", Role::Collective),
    ("ncclGroupEnd", "", Role::GroupEnd),
];

impl Role {
    /// The role of the function with this name.
    pub fn of(function: &str) -> Self {
        for (start, word, role) in ROLES {
            // This runs for each call of a recording, and one byte rules out most rows.
            let may_fit = function.as_bytes().get(start.len() - 1) == start.as_bytes().last();
            if may_fit && function.strip_prefix(start).is_some_and(|rest| rest.contains(word)) {
                return *role;
            }
        }
        Self::Other
    }

    /// Whether it is there to put something into a stream or queue.
    pub fn launches(self) -> bool {
        self.launches_kernels()
            || self.is_one_transfer()
            || matches!(self, Self::HostFunctionLaunch | Self::BatchCopy | Self::HsaSubmit)
    }

    /// Whether it runs kernels, itself or through a graph.
    pub fn launches_kernels(self) -> bool {
        matches!(self, Self::KernelLaunch | Self::GraphLaunch)
    }

    /// Whether it asks HIP for one copy or fill, which the runtime may do in any number of parts.
    pub fn is_one_transfer(self) -> bool {
        matches!(self, Self::Copy | Self::AsyncCopy | Self::Fill | Self::AsyncFill)
    }

    /// Whether its thread stands still until a GPU has done some work.
    pub fn blocks(self) -> bool {
        matches!(self, Self::Wait | Self::Copy)
    }

    /// Whether the program may know, after the call, that some work has finished.
    pub fn may_see_work_finish(self) -> bool {
        self.blocks() || matches!(self, Self::Fill | Self::Query | Self::Release)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::choice::function_names;

    #[test]
    fn names_that_look_alike_are_told_apart() {
        for (name, role) in [
            ("hipExtModuleLaunchKernel", Role::KernelLaunch),
            ("hipLaunchKernel_spt", Role::KernelLaunch),
            ("hipLaunchHostFunc", Role::HostFunctionLaunch),
            ("hipGraphLaunch", Role::GraphLaunch),
            ("hipGraphAddMemcpyNode", Role::Other),
            ("hipMemcpyWithStream", Role::Copy),
            ("hipMemcpy3DBatchAsync", Role::BatchCopy),
            ("hipMemsetD8Async", Role::AsyncFill),
            ("hipStreamSynchronize_spt", Role::Wait),
            ("hipStreamWaitEvent", Role::WaitEvent),
            ("hipHostFree", Role::Release),
            ("hipFreeAsync", Role::Other),
            ("hsa_amd_profiling_async_copy_enable", Role::Other),
            ("ncclReduceScatter", Role::Collective),
            ("ncclRedOpDestroy", Role::Other),
        ] {
            assert_eq!(Role::of(name), role, "{name}");
        }
    }

    #[test]
    fn no_early_row_hides_a_function_that_launches_or_waits() {
        let words = ["Launch", "Synchronize", "Query", "Elapsed", "Free", "Destroy", "Reset"];
        let is_due = |name: &&str| words.iter().any(|word| name.contains(word));
        let hidden = function_names().filter(is_due).filter(|name| Role::of(name) == Role::Other);
        // RCCL waits in calls of HIP, which have their own roles.
        assert_eq!(hidden.collect::<Vec<_>>(), ["hipFreeAsync", "ncclCommDestroy", "ncclMemFree"]);
    }

    #[test]
    fn every_listed_function_has_its_api() {
        assert!(function_names().all(|name| Api::of(name).is_some()));
        assert_eq!(Api::of("hsa_amd_function_of_a_later_release"), Some(Api::HsaAmd));
        assert_eq!(Api::of("rocDecCreateDecoder"), None);
    }
}
