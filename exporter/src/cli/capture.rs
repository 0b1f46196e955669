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
    /// Those of the above that were given the value false.
    #[arg(long, hide = true)]
    switched_off: Vec<String>,
}

impl CaptureOptions {
    /// `None` if no option was given. As under rocprofv3, the narrower of two options decides.
    pub fn chosen(&self) -> Option<Capture> {
        let said = |is_on: bool, name: &str| {
            let is_off = self.switched_off.iter().any(|it| it.strip_suffix("-trace") == Some(name));
            (is_on || is_off).then_some(is_on)
        };
        let (hip, hsa) = (said(self.hip_trace, "hip"), said(self.hsa_trace, "hsa"));
        let runtime = self.runtime_trace.then_some(true);
        let options = [
            (Capture::HIP, said(self.hip_runtime_trace, "hip-runtime").or(runtime).or(hip)),
            (Capture::HIP_COMPILER, said(self.hip_compiler_trace, "hip-compiler").or(hip)),
            (Capture::HSA_CORE, said(self.hsa_core_trace, "hsa-core").or(hsa)),
            (Capture::HSA_AMD, said(self.hsa_amd_trace, "hsa-amd").or(hsa)),
            (Capture::RCCL, said(self.rccl_trace, "rccl")),
            (Capture::MARKERS, said(self.marker_trace, "marker")),
            (Capture::KERNELS, said(self.kernel_trace, "kernel")),
            (Capture::COPIES, said(self.memory_copy_trace, "memory-copy")),
            (Capture::MEMORY, said(self.memory_allocation_trace, "memory-allocation")),
            (Capture::SCRATCH, said(self.scratch_memory_trace, "scratch-memory")),
        ];
        // What is only switched off is taken from the default.
        let is_any_on = options.iter().any(|(_, said)| *said == Some(true));
        let others = match (self.sys_trace, said(self.runtime_trace, "runtime")) {
            (true, _) => Capture::SYSTEM,
            (_, Some(true)) => Capture::RUNTIME,
            (_, Some(false)) => Capture::NOTHING,
            (_, None) if is_any_on => Capture::NOTHING,
            (_, None) if self.switched_off.is_empty() => return None,
            (_, None) => Capture::RUNTIME,
        };
        let chosen = options.into_iter().filter(|(kind, said)| said.unwrap_or(others.any(*kind)));
        Some(chosen.fold(Capture::NOTHING, |all, (kind, _)| all | kind))
    }
}
