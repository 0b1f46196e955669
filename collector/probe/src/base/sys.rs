//! The parts of the C library that the probe needs, as they are on x86-64 Linux.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::Duration;

use rocspan_wire::records::MAX_TAIL;

pub const RTLD_LAZY: c_int = 1;
pub const RTLD_NOLOAD: c_int = 4;
pub const RTLD_NEXT: usize = usize::MAX;
pub const PT_LOAD: u32 = 1;
pub const PT_TLS: u32 = 7;
pub const SIG_SETMASK: c_int = 2;
const PR_SET_NAME: c_int = 15;
const PR_GET_NAME: c_int = 16;
const SYS_GETTID: i64 = 186;

/// `struct dl_phdr_info`.
#[repr(C)]
pub struct LoadedObject {
    pub base: usize,
    pub path: *const c_char,
    pub headers: *const ProgramHeader,
    pub header_count: u16,
    pub loads_and_unloads: [u64; 2],
    pub tls_module: usize,
}

impl LoadedObject {
    pub fn headers(&self) -> &[ProgramHeader] {
        // SAFETY: only the loader makes one, for an object that is loaded.
        unsafe { slice(self.headers, self.header_count.into()) }
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: as above.
        unsafe { CStr::from_ptr(self.path) }
    }

    /// From the start of its first segment to the end of its last.
    pub fn addresses(&self) -> std::ops::Range<usize> {
        let loaded = || self.headers().iter().filter(|header| header.kind == PT_LOAD);
        let end = loaded().map(|header| header.address + header.memory_bytes).max();
        self.base + loaded().map(|header| header.address).min().unwrap_or(0)
            ..self.base + end.unwrap_or(0)
    }
}

/// Shows `visit` the loaded objects until it returns true, and says whether it has. It allocates
/// nothing.
pub fn any_loaded_object<F: FnMut(&LoadedObject) -> bool>(mut visit: F) -> bool {
    extern "C" fn call<F: FnMut(&LoadedObject) -> bool>(
        object: &LoadedObject,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: this is the closure below.
        unsafe { (*visit.cast::<F>())(object).into() }
    }
    // SAFETY: `call` takes this closure.
    unsafe { dl_iterate_phdr(call::<F>, (&raw mut visit).cast()) != 0 }
}

/// Shows `visit` an address within the current instruction of each of this thread's frames, from the
/// innermost on, until it returns true.
pub fn any_frame(mut visit: impl FnMut(usize) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(usize) -> bool;
    unsafe extern "C" {
        fn _Unwind_Backtrace(call: extern "C" fn(usize, *mut c_void) -> c_int, visit: *mut c_void);
        fn _Unwind_GetIPInfo(frame: usize, was_interrupted: &mut c_int) -> usize;
    }
    extern "C" fn call(frame: usize, visit: *mut c_void) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: this is the unwinder's frame, and the closure below.
        unsafe {
            let next = _Unwind_GetIPInfo(frame, &mut was_interrupted);
            // What a call returns to may already belong to the next line.
            (next != 0 && (*visit.cast::<Visit>())(next - usize::from(was_interrupted == 0))).into()
        }
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: `call` takes this closure.
    unsafe { _Unwind_Backtrace(call, (&raw mut visit).cast()) };
}

/// `Elf64_Phdr`.
#[repr(C)]
pub struct ProgramHeader {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: usize,
    pub physical_address_and_file_bytes: [u64; 2],
    pub memory_bytes: usize,
    pub alignment: u64,
}

pub type SignalSet = [u64; 16];
type Handler = Option<extern "C" fn()>;

// A preloaded `libgcc_s` of the system would displace the newer one that a program brings.
#[cfg(shared_library)]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

unsafe extern "C" {
    safe fn __register_atfork(
        before: Handler,
        parent: Handler,
        child: Handler,
        library: usize,
    ) -> c_int;
    safe fn __cxa_atexit(handler: extern "C" fn(), argument: usize, library: usize) -> c_int;
    pub safe fn pthread_key_create(key: &mut u32, destructor: Handler) -> c_int;
    pub safe fn pthread_setspecific(key: u32, value: usize) -> c_int;
    pub static mut environ: *mut *const c_char;
    pub fn access(path: *const c_char, mode: c_int) -> c_int;
    pub fn realpath(path: *const c_char, resolved: &mut [u8; 4096]) -> *const c_char;
    pub safe fn _exit(status: c_int) -> !;
    pub safe fn pthread_sigmask(how: c_int, set: &SignalSet, old: &mut SignalSet) -> c_int;
    pub fn dlopen(path: *const c_char, flags: c_int) -> usize;
    pub fn dlvsym(handle: usize, name: *const c_char, version: *const c_char) -> usize;
    pub safe fn dlerror() -> *const c_char;
    fn dl_iterate_phdr(
        visit: extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    /// Takes a module and an offset.
    pub fn __tls_get_addr(index: &[usize; 2]) -> *const u8;
    pub fn getenv(name: *const c_char) -> *mut c_char;
    pub fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int;
    pub fn dladdr(address: usize, info: &mut [*const c_char; 4]) -> c_int;
    pub fn free(memory: *mut c_void);
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    pub fn syscall(number: i64, ...) -> i64;
    fn prctl(option: c_int, ...) -> c_int;
}

/// What `pthread_atfork` and `atexit` come down to. Those are not in the shared C library.
pub fn in_forked_child(handler: extern "C" fn()) {
    __register_atfork(None, None, Some(handler), 0);
}

pub fn around_fork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    __register_atfork(Some(before), Some(parent), Some(child), 0);
}

pub fn at_exit(handler: extern "C" fn()) {
    __cxa_atexit(handler, 0, 0);
}

/// Reads memory that may have been unmapped.
pub fn read_if_mapped<const WORDS: usize>(address: u64) -> Option<[u64; WORDS]> {
    const SYS_PROCESS_VM_READV: i64 = 310;
    let mut words = [0; WORDS];
    let bytes = size_of_val(&words) as u64;
    let (to, from) = ([words.as_mut_ptr() as u64, bytes], [address, bytes]);
    // SAFETY: it writes only to `words`.
    let read = unsafe {
        syscall(SYS_PROCESS_VM_READV, u64::from(thread_id()), &to, 1_u64, &from, 1_u64, 0_u64)
    };
    (read == bytes.cast_signed()).then_some(words)
}

/// The most that [`return_addresses`] gives.
pub const MAX_FRAMES: usize = 64;

/// Those on the calling thread's stack, the innermost first. Each is moved into its call.
pub fn return_addresses() -> Vec<usize> {
    let mut frames = Vec::new();
    any_frame(|address| {
        frames.push(address);
        frames.len() == MAX_FRAMES
    });
    frames
}

pub fn thread_id() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(SYS_GETTID) as u32 }
}

pub fn thread_name() -> Vec<u8> {
    let mut name = [0_u8; 16];
    // SAFETY: it writes at most 16 bytes.
    unsafe { prctl(PR_GET_NAME, name.as_mut_ptr()) };
    until_nul(&name).to_vec()
}

pub fn set_thread_name(name: &CStr) {
    // SAFETY: it only reads the name.
    unsafe { prctl(PR_SET_NAME, name.as_ptr()) };
}

/// How long a thread of this process has run. `None` if it has ended.
pub fn cpu_time(thread: u32) -> Option<Duration> {
    // The clock that `pthread_getcpuclockid` would give.
    let (clock, mut time) = (!thread.cast_signed() << 3 | 6, [0; 2]);
    (clock_gettime(clock, &mut time) == 0).then(|| Duration::new(time[0], time[1] as u32))
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

/// A text of the program's, cut to what a record can hold. Null is the empty text.
///
/// # Safety
/// `text` must be null, or a C string that lives for `'a`.
pub unsafe fn text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    let bytes = if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() };
    &bytes[..bytes.len().min(MAX_TAIL)]
}

/// So many values of the program's. Null is none.
///
/// # Safety
/// They must be there, and live for `'a`.
pub unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// Has this core fetch the memory of a value that is soon to be written. Any address may be given.
#[inline(always)]
pub fn prepare_to_write<T>(place: *const T) {
    for offset in (0..size_of::<T>()).step_by(64) {
        let line = place.addr().wrapping_add(offset);
        // SAFETY: it is a hint, which neither faults nor changes memory.
        unsafe { std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly)) };
    }
}
