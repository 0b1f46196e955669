//! The options that choose kinds of record. They have rocprofv3's names.

use rocspan::live::Capture;

#[derive(clap::Args)]
#[command(
    next_help_heading = "Kinds of record (any of these replaces the default, which for a recording is all)"
)]
pub struct CaptureOptions {
    /// HIP and RCCL calls, ROCTx, kernels, copies, allocations and scratch [default when live]
    #[arg(short = 'r', long)]
    runtime_trace: bool,
    /// All of --runtime-trace, --hip-trace and --hsa-trace
    #[arg(short = 's', long)]
    sys_trace: bool,
    /// HIP calls, with those that the compiler adds around each launch
    #[arg(long)]
    hip_trace: bool,
    /// HIP calls, without those that the compiler adds
    #[arg(long)]
    hip_runtime_trace: bool,
    /// Only the HIP calls that the compiler adds
    #[arg(long)]
    hip_compiler_trace: bool,
    /// HSA calls
    #[arg(long)]
    hsa_trace: bool,
    /// Calls of HSA's core API
    #[arg(long)]
    hsa_core_trace: bool,
    /// Calls of AMD's extension of HSA
    #[arg(long)]
    hsa_amd_trace: bool,
    /// RCCL calls
    #[arg(long)]
    pub rccl_trace: bool,
    /// ROCTx ranges and marks
    #[arg(long)]
    marker_trace: bool,
    /// Kernels, and the loading of their code
    #[arg(long)]
    kernel_trace: bool,
    /// Copies and fills
    #[arg(long)]
    memory_copy_trace: bool,
    /// Allocations and releases
    #[arg(long)]
    memory_allocation_trace: bool,
    /// The scratch memory of queues
    #[arg(long)]
    scratch_memory_trace: bool,
}

impl CaptureOptions {
    /// `None` if no option was given.
    pub fn chosen(&self) -> Option<Capture> {
        let options = [
            (self.runtime_trace, Capture::RUNTIME),
            (self.sys_trace, Capture::SYSTEM),
            (self.hip_trace, Capture::HIP | Capture::HIP_COMPILER),
            (self.hip_runtime_trace, Capture::HIP),
            (self.hip_compiler_trace, Capture::HIP_COMPILER),
            (self.hsa_trace, Capture::HSA),
            (self.hsa_core_trace, Capture::HSA_CORE),
            (self.hsa_amd_trace, Capture::HSA_AMD),
            (self.rccl_trace, Capture::RCCL),
            (self.marker_trace, Capture::MARKERS),
            (self.kernel_trace, Capture::KERNELS),
            (self.memory_copy_trace, Capture::COPIES),
            (self.memory_allocation_trace, Capture::MEMORY),
            (self.scratch_memory_trace, Capture::SCRATCH),
        ];
        let chosen = options.into_iter().filter_map(|(given, kinds)| given.then_some(kinds));
        chosen.reduce(|all, more| all | more)
    }
}
