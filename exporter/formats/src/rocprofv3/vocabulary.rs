//! The words for things that several formats share: rocprofv3's, in any letter case, and
//! roctracer's.

use rocspan_collector::record::{
    AgentId, Correlation, Direction, Domain, Event, Interner, Interval, Kernel, Mark, MemoryAction,
    Operation, Pool, Range, RangeScope, Text, Tid, Transfer,
};

/// What roctracer calls a kernel whose name it does not know.
pub const UNNAMED_KERNEL: &str = "KernelExecution";
/// Why roctracer's other operations are left out.
pub const BARRIERS: &str = "barriers and other operations that are no kernel, copy or fill";
pub const FROM_NVIDIA: &str = "a trace of NVIDIA GPUs";

/// What a row of an API table is.
#[derive(Clone)]
pub enum Category {
    Call(Domain),
    /// A ROCTx range or mark.
    Marker,
}

/// From a name such as `HIP_RUNTIME_API_EXT`.
pub fn category(name: &str) -> Category {
    let name = name.trim().to_ascii_lowercase();
    let mut words = name.split('_');
    Category::Call(match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
        ("marker", "control" | "name") => Domain::Other("roctx_api".into()),
        ("marker", _) => return Category::Marker,
        ("hip", "compiler") => Domain::HipCompiler,
        ("hip", _) => Domain::Hip,
        ("hsa", "amd") => Domain::HsaAmd,
        ("hsa", "image") => Domain::HsaImage,
        ("hsa", "finalize") => Domain::HsaFinalize,
        ("hsa", _) => Domain::Hsa,
        ("rccl", _) => Domain::Rccl,
        ("", _) => Domain::Other("other".into()),
        (library, _) => Domain::Other(library.into()),
    })
}

/// From a name such as `MEMORY_COPY_HOST_TO_DEVICE`.
pub fn direction(name: &str) -> Direction {
    [
        ("HOST_TO_HOST", Direction::HostToHost),
        ("HOST_TO_DEVICE", Direction::HostToDevice),
        ("DEVICE_TO_HOST", Direction::DeviceToHost),
        ("DEVICE_TO_DEVICE", Direction::DeviceToDevice),
    ]
    .into_iter()
    .find_map(|(ending, direction)| ends_with(name, ending).then_some(direction))
    .unwrap_or_default()
}

/// The range or mark that a ROCTx `function` made, where the recording names that.
pub fn marker(function: &str, name: Text, thread: Tid, time: Interval, id: Correlation) -> Event {
    if time.start == time.end {
        return Event::Mark(Mark { thread, name, time: time.start, correlation: id });
    }
    let started =
        ["roctxProcessRange", "roctxRangeStart"].iter().any(|by| function.starts_with(by));
    let scope = if started { RangeScope::Process } else { RangeScope::Thread };
    Event::Range(Range { scope, ..Range::new(thread, time, name, id) })
}

/// From roctracer's name for an operation, in place of which it may give a kernel's.
pub fn operation(kind: &str, kernel: &str, texts: &mut Interner) -> Option<Operation> {
    if let Some(direction) = transfer(kind) {
        return Some(Operation::Transfer(Transfer { direction, ..Transfer::default() }));
    }
    let others =
        ["Marker", "InternalMarker", "hcCommandMarker", "Barrier", "StreamWait", "StreamWrite"];
    let is_named = !matches!(kernel, "" | "hcCommandKernel" | "Task");
    let name = texts.intern(if is_named { kernel_name(kernel) } else { UNNAMED_KERNEL });
    (!others.contains(&kind)).then(|| Operation::Kernel(Kernel { name, ..Kernel::default() }))
}

/// From a function's name. `library` is taken where that does not tell.
pub fn domain_of(function: &str, library: &str) -> Result<Domain, String> {
    let starts = |start| function.starts_with(start);
    if starts("cuda") || starts("cuLaunch") {
        return Err(format!("it is {FROM_NVIDIA}, which rocspan does not read"));
    }
    let by_library = || if library == "hip" { Domain::Hip } else { Domain::Other(library.into()) };
    Ok(Domain::of(function).unwrap_or_else(by_library))
}

/// From roctracer's name for a copy or fill, such as `CopyHostToDevice2D`.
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

/// The agent on whose tracks a copy is shown: its GPU, and the source if both ends are GPUs.
pub fn copying_agent(copy: &Transfer) -> AgentId {
    let (first, second) = match copy.direction {
        Direction::HostToDevice | Direction::Fill => (copy.destination, copy.source),
        _ => (copy.source, copy.destination),
    };
    first.or(second).unwrap_or_default()
}

/// From a name such as `MEMORY_ALLOCATION_VMEM_FREE`, `SCRATCH_MEMORY_ALLOC` or `ALLOC`.
pub fn memory_action(name: &str) -> Option<MemoryAction> {
    [
        ("ALLOC", MemoryAction::Allocate),
        ("ALLOCATE", MemoryAction::Allocate),
        ("FREE", MemoryAction::Free),
        ("RECLAIM", MemoryAction::Reclaim),
    ]
    .into_iter()
    .find_map(|(ending, action)| ends_with(name, ending).then_some(action))
}

/// From the same names, or from rocpd's `REAL`, `VIRTUAL` and `SCRATCH`.
pub fn pool(name: &str) -> Pool {
    let has = |word: &str| name.split('_').any(|part| part.trim().eq_ignore_ascii_case(word));
    if has("SCRATCH") {
        Pool::Scratch
    } else if has("VMEM") || has("VIRTUAL") {
        Pool::Virtual
    } else {
        Pool::Heap
    }
}

/// Without what marks the symbol as a kernel's descriptor.
pub fn kernel_name(symbol: &str) -> &str {
    let (symbol, endings) = (symbol.trim(), [".kd", " [clone .kd]"]);
    endings.iter().find_map(|ending| symbol.strip_suffix(ending)).unwrap_or(symbol)
}

/// `WAITCNT` from `ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT`, and the like.
pub fn sample_term(name: &str) -> &str {
    let lead_ins = ["_REASON_", "_INSTRUCTION_TYPE_"];
    lead_ins.iter().find_map(|lead_in| name.split_once(lead_in)).map_or(name, |(_, term)| term)
}

fn ends_with(name: &str, ending: &str) -> bool {
    let name = name.trim_end().as_bytes();
    name[name.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes())
}
