//! What the probe takes for granted of rocprofiler-sdk 1.x: constants, layouts and functions.
//!
//! Each is declared with its name in the SDK's headers. Compiled alone with `--test`, this file
//! prints them as C++ assertions, which `integration/tests/test_sdk_bindings.py` compiles.

use std::ffi::{CStr, c_char, c_int, c_void};

pub type Status = u32;
/// A context, agent, queue, buffer, counter or configuration.
pub type Handle = u64;
pub type Data = *mut c_void;

macro_rules! constants {
    ($($name:ident = $value:literal $c:literal,)*) => {
        $(pub const $name: u32 = $value;)*

        #[test]
        fn constants() {
            $(println!("static_assert(ROCPROFILER_{} == {});", $c, $name);)*
        }
    };
}

/// Declares the start of each structure, as far as it is used.
macro_rules! layouts {
    ($($name:ident $c:literal $($whole:ident)? { $($field:ident $($member:literal)?: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type),* }
        )*

        #[test]
        fn layouts() {$(
            let relation = if stringify!($($whole)?).is_empty() { ">=" } else { "==" };
            println!("static_assert(sizeof(rocprofiler_{}) {relation} {});", $c, size_of::<$name>());
            $(
                let member = [$($member,)? stringify!($field)][0];
                let (offset, size) = (std::mem::offset_of!($name, $field), size_of::<$type>());
                if !member.starts_with('_') {
                    println!("MEMBER(rocprofiler_{}, {member}, {offset}, {size});", $c);
                }
            )*
        )*}
    };
}

macro_rules! functions {
    ($($name:ident($($type:ty),*) -> $result:ty;)*) => {
        pub struct Api { $(pub $name: unsafe extern "C" fn($($type),*) -> $result),* }

        impl Api {
            /// Fails with the name of a function that `find` does not know.
            pub fn bind(find: impl Fn(&CStr) -> Option<usize>) -> Result<Self, &'static str> {
                let address = |name: &'static str| {
                    CStr::from_bytes_with_nul(name.as_bytes()).ok().and_then(&find).ok_or(name)
                };
                // SAFETY: each function has this type in the SDK's headers.
                Ok(Self { $($name: unsafe {
                    let address = address(concat!("rocprofiler_", stringify!($name), "\0"))?;
                    std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address)
                }),* })
            }
        }

        #[test]
        fn functions() {$(
            let sizes = [$(size_of::<$type>().to_string()),*].join(", ");
            println!("TAKES(decltype(&rocprofiler_{}), {sizes});", stringify!($name));
        )*}
    };
}

macro_rules! callbacks {
    ($($name:ident $c:literal ($($type:ty),*) $(-> $result:ty)?;)*) => {
        $(pub type $name = unsafe extern "C" fn($($type),*) $(-> $result)?;)*

        #[test]
        fn callbacks() {$(
            let sizes = [$(size_of::<$type>().to_string()),*].join(", ");
            println!("TAKES(rocprofiler_{}, {sizes});", $c);
        )*}
    };
}

constants! {
    SUCCESS = 0 "STATUS_SUCCESS",
    PHASE_ENTER = 1 "CALLBACK_PHASE_ENTER",
    PHASE_EXIT = 2 "CALLBACK_PHASE_EXIT",
    AGENT_VERSION = 1 "AGENT_INFO_VERSION_0",
    AGENT_GPU = 2 "AGENT_TYPE_GPU",

    HSA_CORE = 1 "CALLBACK_TRACING_HSA_CORE_API",
    HSA_AMD = 2 "CALLBACK_TRACING_HSA_AMD_EXT_API",
    HIP = 5 "CALLBACK_TRACING_HIP_RUNTIME_API",
    HIP_COMPILER = 6 "CALLBACK_TRACING_HIP_COMPILER_API",
    CODE = 10 "CALLBACK_TRACING_CODE_OBJECT",
    SCRATCH = 11 "CALLBACK_TRACING_SCRATCH_MEMORY",
    DISPATCH = 12 "CALLBACK_TRACING_KERNEL_DISPATCH",
    COPY = 13 "CALLBACK_TRACING_MEMORY_COPY",
    RCCL = 14 "CALLBACK_TRACING_RCCL_API",
    ALLOCATION = 16 "CALLBACK_TRACING_MEMORY_ALLOCATION",

    CODE_LOAD = 1 "CODE_OBJECT_LOAD",
    CODE_SYMBOL = 2 "CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER",
    STORED_IN_MEMORY = 2 "CODE_OBJECT_STORAGE_TYPE_MEMORY",
    ENQUEUE = 1 "KERNEL_DISPATCH_ENQUEUE",
    COMPLETE = 2 "KERNEL_DISPATCH_COMPLETE",
    ALLOCATE_VIRTUAL = 2 "MEMORY_ALLOCATION_VMEM_ALLOCATE",
    FREE = 3 "MEMORY_ALLOCATION_FREE",
    FREE_VIRTUAL = 4 "MEMORY_ALLOCATION_VMEM_FREE",
    SCRATCH_ALLOCATE = 1 "SCRATCH_MEMORY_ALLOC",
    SCRATCH_FREE = 2 "SCRATCH_MEMORY_FREE",

    COUNTER_VERSION = 1 "COUNTER_INFO_VERSION_0",
    FOR_DISPATCH = 11 "EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH",
    DISCARD = 1 "BUFFER_POLICY_DISCARD",
    SAMPLES = 2 "BUFFER_CATEGORY_PC_SAMPLING",
    HOST_TRAP_SAMPLE = 2 "PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE",
    STOCHASTIC_SAMPLE = 3 "PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE",
    STOCHASTIC = 1 "PC_SAMPLING_METHOD_STOCHASTIC",
    HOST_TRAP = 2 "PC_SAMPLING_METHOD_HOST_TRAP",
    IN_INSTRUCTIONS = 1 "PC_SAMPLING_UNIT_INSTRUCTIONS",
    IN_CYCLES = 2 "PC_SAMPLING_UNIT_CYCLES",
    IN_TIME = 3 "PC_SAMPLING_UNIT_TIME",
    POWER_OF_TWO = 1 "PC_SAMPLING_CONFIGURATION_FLAGS_INTERVAL_POW2",

    TRACE_NOT = 0 "THREAD_TRACE_CONTROL_NONE",
    TRACE = 3 "THREAD_TRACE_CONTROL_START_AND_STOP",
    TARGET_CU = 0 "THREAD_TRACE_PARAMETER_TARGET_CU",
    ENGINE_MASK = 1 "THREAD_TRACE_PARAMETER_SHADER_ENGINE_MASK",
    BUFFER_SIZE = 2 "THREAD_TRACE_PARAMETER_BUFFER_SIZE",
    SIMD_SELECT = 3 "THREAD_TRACE_PARAMETER_SIMD_SELECT",
}

/// The payload of a call is its size, the union of all arguments, and then the union of results.
/// The first union grows from release to release, so a result is found from the end.
pub const ARGUMENTS_AT: usize = 8;

pub fn result_bytes(kind: u32) -> usize {
    if matches!(kind, HIP | HIP_COMPILER) { 24 } else { 8 }
}

#[test]
#[expect(clippy::print_stdout, reason = "a compiler does the checking")]
fn calls() {
    for (kind, name) in [(HIP, "hip"), (HSA_CORE, "hsa"), (RCCL, "rccl")] {
        let (data, bytes) =
            (format!("rocprofiler_callback_tracing_{name}_api_data_t"), result_bytes(kind));
        println!("static_assert(offsetof({data}, args) == {ARGUMENTS_AT});");
        println!("static_assert(offsetof({data}, retval) == sizeof({data}) - {bytes});");
    }
}

layouts! {
    Client "client_id_t" { size: usize, name: *const c_char, }
    Tool "tool_configure_result_t" whole {
        size: usize,
        initialize: extern "C" fn(usize, Data) -> c_int,
        finalize: extern "C" fn(Data),
        tool_data: usize,
    }
    Agent "agent_v0_t" {
        size: u64,
        id: Handle,
        kind "type": u32,
        _facts: [u32; 57],
        name: *const c_char,
        _names: [usize; 3],
        _node_id: u32,
        logical_node_id: u32,
        _logical_node_type_id: i32,
        runtime_visibility: u32,
    }
    Record "callback_tracing_record_t" whole {
        context_id: Handle,
        thread_id: u64,
        correlation_id: [u64; 3],
        kind: u32,
        operation: u32,
        phase: u32,
        payload: *const u8,
    }
    Code "callback_tracing_code_object_load_data_t" {
        size: u64,
        code_object_id: u64,
        agent_id: Handle,
        hsa_agent: u64,
        uri: *const c_char,
        load_base: u64,
        load_size: u64,
        load_delta: i64,
        storage_type: u32,
        memory_base: *const u8,
        memory_size: usize,
    }
    Symbol "callback_tracing_code_object_kernel_symbol_register_data_t" {
        size: u64,
        kernel_id: u64,
        code_object_id: u64,
        kernel_name: *const c_char,
        kernel_object: u64,
        _segments: [u32; 4],
        sgpr_count: u32,
        arch_vgpr_count: u32,
        accum_vgpr_count: u32,
    }
    DispatchInfo "kernel_dispatch_info_t" whole {
        size: u64,
        agent_id: Handle,
        queue_id: Handle,
        kernel_id: u64,
        dispatch_id: u64,
        private_segment_size: u32,
        group_segment_size: u32,
        workgroup_size: [u32; 3],
        grid_size: [u32; 3],
        _reserved: [u8; 56],
    }
    Dispatch "callback_tracing_kernel_dispatch_data_t" {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dispatch_info: DispatchInfo,
    }
    MemoryCopy "callback_tracing_memory_copy_data_t" {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        dst_agent_id: Handle,
        src_agent_id: Handle,
        bytes: u64,
        dst_address: u64,
        src_address: u64,
    }
    Allocation "callback_tracing_memory_allocation_data_t" {
        size: u64,
        start_timestamp: u64,
        end_timestamp: u64,
        agent_id: Handle,
        address: u64,
        allocation_size: u64,
    }
    Scratch "callback_tracing_scratch_memory_data_t" {
        size: u64,
        agent_id: Handle,
        queue_id: Handle,
        flags: u32,
        args_kind: u32,
        dispatch_id "args.alloc_end.dispatch_id": u64,
        bytes "args.alloc_end.size": u64,
    }
    CounterInfo "counter_info_v0_t" whole {
        id: Handle,
        name: *const c_char,
        _rest: [usize; 4],
    }
    Counted "dispatch_counting_service_data_t" whole {
        size: u64,
        correlation_id: [u64; 2],
        start_timestamp: u64,
        end_timestamp: u64,
        dispatch_info: DispatchInfo,
    }
    CounterRecord "counter_record_t" whole {
        id: u64,
        counter_value: f64,
        _rest: [u64; 3],
    }
    Header "record_header_t" whole { category: u32, kind: u32, payload: *const u8, }
    SamplingOffer "pc_sampling_configuration_t" whole {
        size: u64,
        method: u32,
        unit: u32,
        min_interval: u64,
        max_interval: u64,
        flags: u64,
    }
    HostTrapSample "pc_sampling_record_host_trap_v0_t" {
        size: u64,
        hw_id: u64,
        code_object "pc.code_object_id": u64,
        offset "pc.code_object_offset": u64,
        exec_mask: u64,
        timestamp: u64,
        dispatch_id: u64,
        internal "correlation_id.internal": u64,
        external "correlation_id.external": u64,
        workgroup_id: [u32; 3],
        _wave: u32,
    }
    StochasticSample "pc_sampling_record_stochastic_v0_t" {
        size: u64,
        flags: u8,
        wave_in_group: u8,
        _issue: u8,
        hw_id: u64,
        code_object "pc.code_object_id": u64,
        offset "pc.code_object_offset": u64,
        exec_mask: u64,
        workgroup_id: [u32; 3],
        wave_count: u32,
        timestamp: u64,
        dispatch_id: u64,
        internal "correlation_id.internal": u64,
        external "correlation_id.external": u64,
        snapshot: u32,
        memory_counters: u32,
    }
    TraceParameter "thread_trace_parameter_t" whole {
        kind "type": u32,
        value: u64,
        _simd_mask: u64,
    }
    Correlation "async_correlation_id_t" whole { internal: u64, external: u64, }
}

/// C++ cannot give the offset of a bit-field. These are held against samples that a compiler laid
/// out, in `test_sdk_deep.py`.
impl StochasticSample {
    pub fn issued(&self) -> u8 {
        self._issue & 1
    }

    pub fn instruction_type(&self) -> u8 {
        self._issue >> 1 & 31
    }

    pub fn stall_reason(&self) -> u8 {
        self.snapshot as u8 & 15
    }
}

impl HostTrapSample {
    pub fn wave_in_group(&self) -> u8 {
        self._wave as u8
    }
}

impl Agent {
    pub fn is_visible_to_hsa(&self) -> bool {
        self.runtime_visibility & 1 == 1
    }
}

callbacks! {
    OnRecord "callback_tracing_cb_t" (Record, *mut u64, Data);
    OnArgument "callback_tracing_operation_args_cb_t"
        (u32, u32, u32, usize, i32, *const c_char, *const c_char, *const c_char, i32, Data) -> c_int;
    OnAgents "query_available_agents_cb_t" (u32, *const *const Agent, usize, Data) -> Status;
    OnCounters "available_counters_cb_t" (Handle, *const Handle, usize, Data) -> Status;
    ChooseCounters "dispatch_counting_service_cb_t" (Counted, *mut Handle, *mut u64, Data);
    OnCounted "dispatch_counting_record_cb_t" (Counted, *const CounterRecord, usize, u64, Data);
    OnOffers "available_pc_sampling_configurations_cb_t" (*const SamplingOffer, usize, Data) -> Status;
    OnBuffer "buffer_tracing_cb_t" (Handle, Handle, *const *const Header, usize, Data, u64);
    GiveCorrelation "external_correlation_id_request_cb_t"
        (u64, Handle, u32, u32, u64, *mut u64, Data) -> c_int;
    ChooseTrace "thread_trace_dispatch_callback_t"
        (Handle, Handle, Correlation, u64, u64, Data, *mut u64) -> u32;
}

/// `rocprofiler_thread_trace_shader_data_t`, which only the later SDKs have.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TraceData {
    pub size: usize,
    pub data: *const u8,
    pub data_size: usize,
    pub shader_engine_id: i64,
    pub chunk_index: u64,
    pub read_offset: usize,
    pub agent: Handle,
    pub flags: u32,
}

/// Takes the arguments of each shape of `rocprofiler_thread_trace_shader_data_callback_t`: agent,
/// engine, data, size and our word; the same with flags before our word; or a [`TraceData`] and ours.
pub type OnTrace =
    unsafe extern "C" fn(u64, i64, *const u8, usize, u64, u64, std::mem::MaybeUninit<TraceData>);

#[test]
#[expect(clippy::print_stdout, reason = "a compiler does the checking")]
fn thread_trace() {
    macro_rules! members {
        ($($field:ident),*) => {
            [$(format!("MEMBER(T, {}, {}, sizeof(T::{0}));", stringify!($field), std::mem::offset_of!(TraceData, $field))),*]
        };
    }
    let members = members!(size, data, data_size, shader_engine_id, read_offset, agent, flags);
    println!(
        "TAKES_TRACE(rocprofiler_thread_trace_shader_data_callback_t, {});",
        members.join(" ")
    );
}

functions! {
    get_status_string(Status) -> *const c_char;
    create_context(&mut Handle) -> Status;
    start_context(Handle) -> Status;
    stop_context(Handle) -> Status;
    query_available_agents(u32, OnAgents, usize, Data) -> Status;
    configure_callback_tracing_service(Handle, u32, *const u32, usize, OnRecord, Data) -> Status;
    query_callback_tracing_kind_operation_name(u32, u32, &mut *const c_char, *mut u64) -> Status;
    iterate_callback_tracing_kind_operation_args(Record, OnArgument, i32, Data) -> Status;
    iterate_agent_supported_counters(Handle, OnCounters, Data) -> Status;
    query_counter_info(Handle, u32, *mut CounterInfo) -> Status;
    query_record_counter_id(u64, &mut Handle) -> Status;
    create_counter_config(Handle, *const Handle, usize, &mut Handle) -> Status;
    configure_callback_dispatch_counting_service(Handle, ChooseCounters, Data, OnCounted, Data) -> Status;
    create_buffer(Handle, usize, usize, u32, OnBuffer, Data, &mut Handle) -> Status;
    flush_buffer(Handle) -> Status;
    query_pc_sampling_agent_configurations(Handle, OnOffers, Data) -> Status;
    configure_pc_sampling_service(Handle, Handle, u32, u32, u64, Handle, c_int) -> Status;
    configure_external_correlation_id_request_service(Handle, *const u32, usize, GiveCorrelation, Data) -> Status;
    configure_dispatch_thread_trace_service(Handle, Handle, *const TraceParameter, usize, ChooseTrace, OnTrace, Data) -> Status;
}

/// The size that `query_available_agents` is told we expect. It refuses one above its own.
pub const AGENT_BYTES: usize = size_of::<Agent>();
