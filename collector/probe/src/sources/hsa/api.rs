//! HSA's tables of functions: replacing entries, and calling the ones that were there before.
//!
//! The probe's own calls go through the functions here, so they are never traced.

use std::ffi::c_void;
use std::mem::{offset_of, transmute};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use rocspan_wire::functions::{HSA_ALL, HSA_CORE, hsa_index};

use super::packet::Packet;
use crate::base::fork::ProcessFlag;
use crate::base::source;

pub type Status = i32;
/// An agent, signal, pool, executable or symbol.
pub type Handle = u64;
pub const SUCCESS: Status = 0;
/// `HSA_SIGNAL_CONDITION_LT`.
pub const LESS_THAN: u32 = 2;

/// `ApiTableVersion`, which begins every table.
#[repr(C)]
pub struct Version {
    major: u32,
    /// The table's size, which grows as functions are appended.
    bytes: u32,
    step: [u32; 2],
}

/// `HsaApiTable`.
#[repr(C)]
pub struct Root {
    version: Version,
    core: *mut Version,
    amd: *mut Version,
    finalizer_and_image: [usize; 2],
    /// From ROCm 6.1.
    tools: *mut Version,
}

/// `hsa_queue_t`.
#[repr(C)]
pub struct Queue {
    kind: u32,
    pub features: u32,
    packets: *const Packet,
    pub doorbell: Handle,
    pub size: u32,
    reserved: u32,
    pub id: u64,
}

impl Queue {
    #[inline]
    pub fn packet(&self, index: u64) -> &Packet {
        // SAFETY: a queue has so many packets, and that is a power of two.
        unsafe { &*self.packets.add(index as usize & (self.size as usize - 1)) }
    }

    /// Whether the GPU itself reads the queue, and not a tool or the program.
    pub fn is_hardware(&self) -> bool {
        // SAFETY: a signal's handle points to its kind, which is negative for a hardware doorbell.
        unsafe { (self.doorbell as *const i64).as_ref().is_some_and(|&kind| kind < 0) }
    }

    /// Whether it is a hardware queue, or a tool's intercept queue in front of one.
    pub fn has_hardware(&self) -> bool {
        // SAFETY: all of HSA's queues are an `amd_queue_t`. In any other kind this field is 0.
        self.is_hardware() || unsafe { self.word(READ_INDEX_OFFSET_AT).load(Relaxed) } as u32 != 0
    }

    /// # Safety
    /// It must be a hardware queue.
    pub unsafe fn hardware_write_index(&self) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { self.word(WRITE_INDEX_AT).load(Relaxed) }
    }

    unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the caller knows that the queue has this word.
        unsafe { &*std::ptr::with_exposed_provenance(std::ptr::from_ref(self).addr() + offset) }
    }
}

/// The offsets of `write_dispatch_id` and `read_dispatch_id_field_base_byte_offset` in `amd_queue_t`.
const WRITE_INDEX_AT: usize = 56;
const READ_INDEX_OFFSET_AT: usize = 136;

/// `hsa_queue_create`, and `hsa_amd_queue_intercept_create`.
pub type Create =
    extern "C" fn(Handle, u32, u32, usize, usize, u32, u32, *mut *const Queue) -> Status;
/// `hsa_amd_queue_intercept_packet_writer`.
pub type Writer = unsafe extern "C-unwind" fn(*const Packet, usize);
/// `hsa_amd_queue_intercept_handler`. It gets packets, the index of the first, and its own data.
pub type Interceptor = unsafe extern "C-unwind" fn(*const Packet, usize, u64, usize, Writer);
/// `hsa_amd_signal_handler`. It returns whether it is to be called again.
pub type Handler = extern "C" fn(i64, usize) -> bool;

const _: () = assert!(offset_of!(Root, tools) == 48 && offset_of!(Queue, id) == 32);

pub const LIBRARY: &str = "libhsa-runtime64";

/// Whether the runtime is up and hooked. If not, hooks only pass calls on. A forked child has none
/// of its parent's queues, and the parent's threads may have held our locks.
pub(super) static ACTIVE: ProcessFlag = ProcessFlag::new();

#[inline]
pub fn is_active() -> bool {
    ACTIVE.is_set()
}

/// Where each function's entry is, or null if this runtime lacks it.
static ENTRIES: [AtomicPtr<AtomicUsize>; HSA_ALL] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; HSA_ALL];
/// What each entry held before we came.
static NEXT: [AtomicUsize; HSA_ALL] = [const { AtomicUsize::new(0) }; HSA_ALL];

/// The entries of a table, if it has the major version whose order we know.
///
/// # Safety
/// `table` must be one of HSA's tables.
unsafe fn entries(table: *mut Version, major: u32) -> Option<&'static [AtomicUsize]> {
    // SAFETY: a table is its version and then pointers, and lives as long as the runtime.
    unsafe {
        let count = ((*table).bytes as usize).checked_sub(size_of::<Version>())? / 8;
        ((*table).major == major).then(|| std::slice::from_raw_parts(table.add(1).cast(), count))
    }
}

/// The entries by their functions' numbers. `None` if the tables are of a version that is not checked.
pub fn entries_of(root: &Root) -> Option<impl Iterator<Item = &'static AtomicUsize>> {
    matches!(root.version.major, 2 | 3).then_some(())?;
    // SAFETY: a root of these versions has these two tables.
    let (core, amd) = unsafe { (entries(root.core, 2)?.get(..HSA_CORE)?, entries(root.amd, 2)?) };
    Some(core.iter().chain(amd).take(HSA_ALL))
}

/// Remembers the runtime's functions. `None` if its tables are of a version that is not checked.
pub fn adopt(root: &Root) -> Option<()> {
    for (index, entry) in entries_of(root)?.enumerate() {
        ENTRIES[index].store(std::ptr::from_ref(entry).cast_mut(), Relaxed);
        NEXT[index].store(entry.load(Relaxed), Relaxed);
    }
    Some(())
}

/// The entries of `ToolsApiTable`, where the runtime has one.
pub fn tool_entries(root: &Root) -> &'static [AtomicUsize] {
    // SAFETY: a root of this version has that table.
    (root.version.major == 3).then(|| unsafe { entries(root.tools, 1) }).flatten().unwrap_or(&[])
}

thread_local!(static ASKING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// While it lives, the thread's HSA calls are the probe's own. rocprofiler-sdk's hooks lie under
/// the functions here, and would report them as the program's.
pub struct Asking(bool);

impl Asking {
    pub fn begin() -> Self {
        Self(ASKING.replace(true))
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        ASKING.set(self.0);
    }
}

pub fn is_probe_asking() -> bool {
    ASKING.get()
}

/// A function's entry in its table, where the runtime has that function.
pub fn entry(function: usize) -> Option<&'static AtomicUsize> {
    // SAFETY: it is null, or points into a table.
    unsafe { ENTRIES[function].load(Relaxed).as_ref() }.filter(|entry| entry.load(Relaxed) != 0)
}

/// Whether rocprofiler-sdk has a hook on a function, under ours.
pub fn is_hooked_by_sdk(function: usize) -> bool {
    source::is_in_sdk(NEXT[function].load(Relaxed))
}

/// Sends the program's calls of a function to `hook`, which must have its type.
pub fn replace(function: usize, hook: *const ()) {
    entry(function).inspect(|entry| entry.store(hook.addr(), Release));
}

/// The function that a hook passes its call on to.
///
/// # Safety
/// `F` must be that function's type.
#[inline]
pub unsafe fn next<F: Copy>(function: usize) -> F {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&NEXT[function].load(Relaxed)) }
}

/// `hook!(f: a, b)` replaces the functions `a` and `b` by `f`, which takes their number as its
/// constant parameter.
macro_rules! hook {
    ($hook:ident: $($name:ident),+) => {$({
        const FUNCTION: usize = rocspan_wire::functions::hsa_index(stringify!($name));
        $crate::sources::hsa::api::replace(FUNCTION, $hook::<FUNCTION> as *const ());
    })+};
}
pub(crate) use hook;

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
            let address = NEXT[const { hsa_index(stringify!($name)) }].load(Relaxed);
            // SAFETY: this is the function's type, and the caller keeps HSA's rules.
            unsafe {
                transmute::<usize, extern "C" fn($($type),*) $(-> $result)?>(address)($($argument),*)
            }
        }
    )*};
}

pub type Visitor<T> = unsafe extern "C" fn(Handle, &mut T) -> Status;
/// It is shown an executable, and a symbol or code object of that.
pub type PartVisitor = extern "C" fn(Handle, Handle, &mut Vec<Handle>) -> Status;

/// A [`Visitor`] that lists what it is shown.
pub extern "C" fn list(handle: Handle, all: &mut Vec<Handle>) -> Status {
    all.push(handle);
    SUCCESS
}

/// A [`PartVisitor`] that does the same.
pub extern "C" fn list_parts(_: Handle, part: Handle, all: &mut Vec<Handle>) -> Status {
    list(part, all)
}

functions! {
    hsa_system_get_info(attribute: u32, value: &mut u64) -> Status;
    hsa_system_get_major_extension_table(id: u16, major: u16, bytes: usize, table: *mut c_void) -> Status;
    hsa_iterate_agents(visit: Visitor<Vec<Handle>>, all: &mut Vec<Handle>) -> Status;
    hsa_agent_get_info(agent: Handle, attribute: u32, value: *mut c_void) -> Status;
    hsa_amd_agent_iterate_memory_pools(agent: Handle, visit: Visitor<Vec<Handle>>, all: &mut Vec<Handle>) -> Status;
    hsa_amd_pointer_info(address: u64, info: &mut [u64; 7], allocate: usize, count: usize, agents: usize) -> Status;
    hsa_queue_load_read_index_scacquire(queue: *const Queue) -> u64;
    hsa_queue_load_write_index_scacquire(queue: *const Queue) -> u64;
    hsa_queue_add_write_index_scacq_screl(queue: *const Queue, count: u64) -> u64;
    hsa_queue_store_write_index_screlease(queue: *const Queue, index: u64);
    hsa_amd_queue_get_info(queue: *const Queue, attribute: u32, value: &mut Handle) -> Status;
    hsa_amd_queue_intercept_register(queue: *const Queue, interceptor: Interceptor, data: usize) -> Status;
    hsa_amd_signal_async_handler(signal: Handle, test: u32, value: i64, handler: Handler, argument: usize) -> Status;
    hsa_amd_signal_create(value: i64, consumers: u32, agents: usize, attributes: u64, signal: &mut Handle) -> Status;
    hsa_signal_destroy(signal: Handle) -> Status;
    hsa_signal_store_screlease(signal: Handle, value: i64);
    hsa_amd_profiling_set_profiler_enabled(queue: *const Queue, enable: i32) -> Status;
    hsa_amd_profiling_async_copy_enable(enable: bool) -> Status;
    hsa_amd_profiling_convert_tick_to_system_domain(agent: Handle, tick: u64, time: &mut u64) -> Status;
    hsa_amd_profiling_get_async_copy_time(signal: Handle, times: &mut [u64; 2]) -> Status;
    hsa_executable_iterate_symbols(executable: Handle, visit: PartVisitor, all: &mut Vec<Handle>) -> Status;
    hsa_executable_symbol_get_info(symbol: Handle, attribute: u32, value: *mut c_void) -> Status;
}
