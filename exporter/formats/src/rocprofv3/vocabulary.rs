//! rocprofv3's words for kinds of record and operations, and the lists that its JSON numbers them
//! by. They are written as its SDK 1.0 spells them. They are read in any letter case, and with the
//! prefixes of any release, also from rocpd.

use std::borrow::Cow;

use rocspan_collector::record::{
    AgentKind, Call, Direction, Domain, Memory, MemoryAction, Pool, WaveState,
};

use super::tables::Table;

pub const KERNEL: &str = "KERNEL_DISPATCH";
pub const KERNEL_DONE: &str = "KERNEL_DISPATCH_COMPLETE";
pub const COPY: &str = "MEMORY_COPY";
pub const MARKER: &str = "MARKER_CORE_RANGE_API";
const SCRATCH: &str = "SCRATCH_MEMORY";
const ALLOCATION: &str = "MEMORY_ALLOCATION";

pub const MARK: &str = "roctxMarkA";
pub const THREAD_RANGE: &str = "roctxThreadRangeA";
pub const PROCESS_RANGE: &str = "roctxProcessRangeA";

/// The library of ROCTx's functions that make no range or mark.
pub const ROCTX_CALLS: &str = "roctx_api";

const COPIES: [&str; 5] = [
    "MEMORY_COPY_NONE",
    "MEMORY_COPY_HOST_TO_HOST",
    "MEMORY_COPY_HOST_TO_DEVICE",
    "MEMORY_COPY_DEVICE_TO_HOST",
    "MEMORY_COPY_DEVICE_TO_DEVICE",
];
const SCRATCHES: [&str; 4] = [
    "SCRATCH_MEMORY_NONE",
    "SCRATCH_MEMORY_ALLOC",
    "SCRATCH_MEMORY_FREE",
    "SCRATCH_MEMORY_ASYNC_RECLAIM",
];
const ALLOCATIONS: [&str; 5] = [
    "MEMORY_ALLOCATION_NONE",
    "MEMORY_ALLOCATION_ALLOCATE",
    "MEMORY_ALLOCATION_VMEM_ALLOCATE",
    "MEMORY_ALLOCATION_FREE",
    "MEMORY_ALLOCATION_VMEM_FREE",
];

/// The kinds of record, in the order of rocprofiler-sdk 1.0, with the operations that have fixed
/// numbers. Functions are numbered as they are met.
pub const KINDS: [(&str, &[&str]); 33] = [
    ("NONE", &[]),
    ("HSA_CORE_API", &[]),
    ("HSA_AMD_EXT_API", &[]),
    ("HSA_IMAGE_EXT_API", &[]),
    ("HSA_FINALIZE_EXT_API", &[]),
    ("HIP_RUNTIME_API", &[]),
    ("HIP_COMPILER_API", &[]),
    ("MARKER_CORE_API", &[]),
    ("MARKER_CONTROL_API", &[]),
    ("MARKER_NAME_API", &[]),
    (COPY, &COPIES),
    (KERNEL, &["KERNEL_DISPATCH_NONE", "KERNEL_DISPATCH_ENQUEUE", KERNEL_DONE]),
    (SCRATCH, &SCRATCHES),
    ("CORRELATION_ID_RETIREMENT", &[]),
    ("RCCL_API", &[]),
    ("OMPT", &[]),
    (ALLOCATION, &ALLOCATIONS),
    ("RUNTIME_INITIALIZATION", &[]),
    ("ROCDECODE_API", &[]),
    ("ROCJPEG_API", &[]),
    ("HIP_STREAM", &[]),
    ("HIP_RUNTIME_API_EXT", &[]),
    ("HIP_COMPILER_API_EXT", &[]),
    ("ROCDECODE_API_EXT", &[]),
    ("KFD_EVENT_PAGE_MIGRATE", &[]),
    ("KFD_EVENT_PAGE_FAULT", &[]),
    ("KFD_EVENT_QUEUE", &[]),
    ("KFD_EVENT_UNMAP_FROM_GPU", &[]),
    ("KFD_EVENT_DROPPED_EVENTS", &[]),
    ("KFD_PAGE_MIGRATE", &[]),
    ("KFD_PAGE_FAULT", &[]),
    ("KFD_QUEUE", &[]),
    (MARKER, &[MARK, THREAD_RANGE, PROCESS_RANGE, "roctxGetThreadId"]),
];

pub fn kind_number(kind: &str) -> Option<u64> {
    (0..).zip(&KINDS).find_map(|(number, (known, _))| (*known == kind).then_some(number))
}

/// `None` for a function.
pub fn operation_number(kind: &str, operation: &str) -> Option<u64> {
    let (_, operations) = KINDS.iter().find(|(known, _)| *known == kind)?;
    operations.iter().position(|known| *known == operation).map(|number| number as u64)
}

pub fn agent_type(kind: AgentKind) -> &'static str {
    match kind {
        AgentKind::Cpu => "CPU",
        AgentKind::Gpu => "GPU",
        AgentKind::Other => "UNK",
    }
}

/// The demangled symbol of a kernel's descriptor, from the kernel's own demangled name.
pub fn descriptor(kernel: &str) -> String {
    kernel.to_owned() + if kernel.ends_with(')') { " [clone .kd]" } else { ".kd" }
}

/// The table and the kind of a call.
pub fn api(call: &Call) -> (Table, Cow<'static, str>) {
    let (table, kind) = match &call.domain {
        Domain::Hip => (Table::Hip, "HIP_RUNTIME_API_EXT"),
        Domain::HipCompiler => (Table::Hip, "HIP_COMPILER_API_EXT"),
        Domain::Hsa => (Table::Hsa, "HSA_CORE_API"),
        Domain::HsaAmd => (Table::Hsa, "HSA_AMD_EXT_API"),
        Domain::HsaImage => (Table::Hsa, "HSA_IMAGE_EXT_API"),
        Domain::HsaFinalize => (Table::Hsa, "HSA_FINALIZE_EXT_API"),
        Domain::Rccl => (Table::Rccl, "RCCL_API"),
        Domain::Other(library) => match library.as_str() {
            "rocdecode" => (Table::Rocdecode, "ROCDECODE_API_EXT"),
            "rocjpeg" => (Table::Rocjpeg, "ROCJPEG_API"),
            ROCTX_CALLS if call.name.starts_with("roctxName") => {
                (Table::Markers, "MARKER_NAME_API")
            }
            ROCTX_CALLS => (Table::Markers, "MARKER_CONTROL_API"),
            _ => return (Table::OtherCalls, format!("{}_API", library.to_uppercase()).into()),
        },
    };
    (table, kind.into())
}

/// In the order of [`COPIES`].
const DIRECTIONS: [Direction; 5] = [
    Direction::Unknown,
    Direction::HostToHost,
    Direction::HostToDevice,
    Direction::DeviceToHost,
    Direction::DeviceToDevice,
];

/// rocprofv3 has no word for a fill.
pub fn direction(direction: Direction) -> &'static str {
    COPIES[DIRECTIONS.iter().position(|known| *known == direction).unwrap_or(0)]
}

/// Some releases leave out `MEMORY_COPY_`.
pub fn read_direction(name: &str) -> Direction {
    let is_named = |word: &&str| ends_with(name, &word[COPY.len() + 1..]);
    DIRECTIONS[COPIES.iter().position(is_named).unwrap_or(0)]
}

/// Whether the operation of a HIP event is a wait, from `HIP_EVENT_WAIT` or `HIP_EVENT_RECORD`.
pub fn read_waits(name: &str) -> Option<bool> {
    let waits = ends_with(name, "WAIT");
    (waits || ends_with(name, "RECORD")).then_some(waits)
}

/// The kind and the operation.
pub fn memory(memory: &Memory) -> (&'static str, &'static str) {
    match (memory.pool, memory.action) {
        (Pool::Scratch, MemoryAction::Allocate) => (SCRATCH, SCRATCHES[1]),
        (Pool::Scratch, MemoryAction::Free) => (SCRATCH, SCRATCHES[2]),
        (Pool::Scratch, MemoryAction::Reclaim) => (SCRATCH, SCRATCHES[3]),
        (Pool::Heap, MemoryAction::Allocate) => (ALLOCATION, ALLOCATIONS[1]),
        (Pool::Virtual, MemoryAction::Allocate) => (ALLOCATION, ALLOCATIONS[2]),
        (Pool::Heap, _) => (ALLOCATION, ALLOCATIONS[3]),
        (Pool::Virtual, _) => (ALLOCATION, ALLOCATIONS[4]),
    }
}

/// From a name such as `MEMORY_ALLOCATION_VMEM_FREE`, `SCRATCH_MEMORY_ALLOC` or `ALLOC`.
pub fn read_memory_action(name: &str) -> Option<MemoryAction> {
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
pub fn read_pool(name: &str) -> Pool {
    let has = |word: &str| name.split('_').any(|part| part.trim().eq_ignore_ascii_case(word));
    if has("SCRATCH") {
        Pool::Scratch
    } else if has("VMEM") || has("VIRTUAL") {
        Pool::Virtual
    } else {
        Pool::Heap
    }
}

/// The instruction's type and the stall's reason.
pub fn wave_state(wave: &WaveState) -> [String; 2] {
    [("TYPE", &wave.instruction_type), ("NOT_ISSUED_REASON", &wave.stall_reason)].map(
        |(of, term)| {
            let term = if term.is_empty() { "NONE" } else { term };
            format!("ROCPROFILER_PC_SAMPLING_INSTRUCTION_{of}_{term}")
        },
    )
}

/// `WAITCNT` from `ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT`, and the like.
pub fn read_sample_term(name: &str) -> &str {
    let lead_ins = ["_REASON_", "_INSTRUCTION_TYPE_"];
    lead_ins.iter().find_map(|lead_in| name.split_once(lead_in)).map_or(name, |(_, term)| term)
}

fn ends_with(name: &str, ending: &str) -> bool {
    let name = name.trim_end().as_bytes();
    name[name.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes())
}
