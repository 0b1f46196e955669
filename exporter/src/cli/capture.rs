//! The options that choose what a live trace records. They have rocprofv3's names.

use rocspan_collector::live::Capture;

#[derive(clap::Args)]
#[command(next_help_heading = "What to record (any of these replaces the default)")]
pub struct CaptureOptions {
    /// HIP calls, ROCTx, kernels, copies, allocations and scratch [default]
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
    /// HSA calls
    #[arg(long)]
    hsa_trace: bool,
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
    pub fn capture(&self) -> Capture {
        let options = [
            (self.runtime_trace, Capture::RUNTIME),
            (self.sys_trace, Capture::SYSTEM),
            (self.hip_trace, Capture::HIP | Capture::HIP_COMPILER),
            (self.hip_runtime_trace, Capture::HIP),
            (self.hsa_trace, Capture::HSA),
            (self.marker_trace, Capture::MARKERS),
            (self.kernel_trace, Capture::KERNELS),
            (self.memory_copy_trace, Capture::COPIES),
            (self.memory_allocation_trace, Capture::MEMORY),
            (self.scratch_memory_trace, Capture::SCRATCH),
        ];
        let chosen = options.into_iter().filter_map(|(given, kinds)| given.then_some(kinds));
        chosen.reduce(|all, more| all | more).unwrap_or(Capture::RUNTIME)
    }
}
