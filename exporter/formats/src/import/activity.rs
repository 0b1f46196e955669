//! roctracer's names for what GPUs do, which it calls activity. Kineto and rpd are built on
//! roctracer, so their files have these names too.

use rocspan_collector::record::{Direction, Domain, Interner, Kernel, Operation, Transfer};

use super::conventions::kernel_name;

/// What roctracer calls a kernel whose name it does not know.
pub const UNNAMED_KERNEL: &str = "KernelExecution";
/// The cause of loss under which the activity that has no [`operation`] is counted.
pub const BARRIERS: &str = "barriers and other operations that are no kernel, copy or fill";
/// What a refusal calls a file of CUDA calls, which Kineto and rpd can record too.
pub const FROM_NVIDIA: &str = "a trace of NVIDIA GPUs";

/// A recording has calls of CUDA.
#[derive(Debug, thiserror::Error)]
#[error("it is {FROM_NVIDIA}, which rocspan does not read")]
pub struct CudaCall;

/// The operation of this `kind`, or `None` for a barrier. A kind that is not known is a kernel,
/// since roctracer may print a kernel's name in place of the kind.
pub fn operation(kind: &str, kernel: &str, texts: &mut Interner) -> Option<Operation> {
    if let Some(direction) = transfer(kind) {
        return Some(Operation::Transfer(Transfer { direction, ..Transfer::default() }));
    }
    let barriers =
        ["Marker", "InternalMarker", "hcCommandMarker", "Barrier", "StreamWait", "StreamWrite"];
    let is_named = !matches!(kernel, "" | "hcCommandKernel" | "Task");
    let name = texts.intern(if is_named { kernel_name(kernel) } else { UNNAMED_KERNEL });
    (!barriers.contains(&kind)).then(|| Operation::Kernel(Kernel { name, ..Kernel::default() }))
}

/// The direction of a copy or fill, from a name such as `CopyHostToDevice2D`.
pub fn transfer(name: &str) -> Option<Direction> {
    match name {
        "FillBuffer" | "FillImage" => return Some(Direction::Fill),
        "async-copy" => return Some(Direction::Unknown),
        _ => {}
    }
    let way = name.strip_prefix("Copy").or_else(|| name.strip_prefix("hcMemcpy"))?;
    Some(match way.strip_suffix("2D").unwrap_or(way) {
        "HostToHost" => Direction::HostToHost,
        "HostToDevice" => Direction::HostToDevice,
        "DeviceToHost" => Direction::DeviceToHost,
        "DeviceToDevice" => Direction::DeviceToDevice,
        "Image" | "ImageToBuffer" | "BufferToImage" => Direction::Unknown,
        _ => return None,
    })
}

/// The domain of a function. Where its name does not tell, it is that of `library`.
pub fn domain_of(function: &str, library: &str) -> Result<Domain, CudaCall> {
    if function.starts_with("cuda") || function.starts_with("cuLaunch") {
        return Err(CudaCall);
    }
    let by_library = || if library == "hip" { Domain::Hip } else { Domain::Other(library.into()) };
    Ok(Domain::of(function).unwrap_or_else(by_library))
}
