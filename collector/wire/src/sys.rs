//! The parts of the C library that the shared memory needs, as they are on x86-64 Linux.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

const IPC_PRIVATE: c_int = 0;
const IPC_RMID: c_int = 0;
const IPC_SET: c_int = 1;
const IPC_STAT: c_int = 2;
const SHM_NORESERVE: c_int = 0o10000;
const PROT_READ_WRITE: c_int = 3;
pub const MADV_REMOVE: c_int = 9;
pub const MADV_DONTFORK: c_int = 10;
pub const MADV_DONTDUMP: c_int = 16;
pub const PTHREAD_PROCESS_SHARED: c_int = 1;
pub const PTHREAD_MUTEX_ROBUST: c_int = 1;
/// The bits of a robust mutex's first word that name its holder. The kernel clears them when that
/// thread ends.
pub const FUTEX_TID_MASK: u32 = 0x3fff_ffff;
const CLOCK_BOOTTIME: c_int = 7;
const SYS_FUTEX: i64 = 202;
const FUTEX_WAIT: c_int = 0;
const FUTEX_WAKE: c_int = 1;

/// `struct shmid_ds`.
#[derive(Default)]
#[repr(C)]
pub struct ShmStatus {
    key: u32,
    pub user: u32,
    permissions: [u64; 5],
    pub bytes: usize,
    times_and_pids: [u64; 4],
    pub attached: u64,
    reserved: [u64; 2],
}

unsafe extern "C" {
    safe fn shmget(key: c_int, bytes: usize, flags: c_int) -> c_int;
    fn shmat(id: c_int, address: *const c_void, flags: c_int) -> *mut c_void;
    pub fn shmdt(address: *const c_void) -> c_int;
    fn shmctl(id: c_int, command: c_int, status: *mut c_void) -> c_int;
    fn mmap(
        address: *mut c_void,
        bytes: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    pub fn munmap(address: *mut c_void, bytes: usize) -> c_int;
    fn mremap(
        address: *mut c_void,
        bytes: usize,
        new_bytes: usize,
        flags: c_int,
        ...
    ) -> *mut c_void;
    pub fn madvise(address: *mut c_void, bytes: usize, advice: c_int) -> c_int;
    pub safe fn pthread_mutexattr_init(attributes: &mut u32) -> c_int;
    pub safe fn pthread_mutexattr_setpshared(attributes: &mut u32, shared: c_int) -> c_int;
    pub safe fn pthread_mutexattr_setrobust(attributes: &mut u32, robust: c_int) -> c_int;
    pub fn pthread_mutex_init(mutex: *mut c_void, attributes: &u32) -> c_int;
    pub fn pthread_mutex_lock(mutex: *mut c_void) -> c_int;
    pub fn pthread_mutex_unlock(mutex: *mut c_void) -> c_int;
    fn syscall(number: i64, ...) -> i64;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
}

/// Nanoseconds of `CLOCK_BOOTTIME`, the clock in which ROCm gives GPU times.
#[inline]
pub fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_BOOTTIME, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// Makes and attaches a segment that only this user may attach. Returns its ID and address.
pub fn shm_create(bytes: usize) -> io::Result<(c_int, *mut c_void)> {
    let id = shmget(IPC_PRIVATE, bytes, 0o600 | SHM_NORESERVE);
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    let attached = shm_attach(id);
    // SAFETY: removal takes no argument. Linux lets others attach until the last has left.
    unsafe { shmctl(id, IPC_RMID, std::ptr::null_mut()) };
    Ok((id, attached?))
}

/// Makes a user the owner of a segment. Its maker keeps its own rights.
pub fn shm_give(id: c_int, user: u32) -> io::Result<()> {
    let mut status = ShmStatus { user, ..shm_status(id)? };
    // SAFETY: that is the structure that it reads.
    let failed = unsafe { shmctl(id, IPC_SET, (&raw mut status).cast()) } != 0;
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Puts one mapping in the place of another, in one step.
///
/// # Safety
/// Both must be the caller's, and of this size.
pub unsafe fn move_mapping(from: *mut c_void, bytes: usize, to: *mut c_void) -> bool {
    const MAYMOVE_FIXED: c_int = 3;
    // SAFETY: the caller's promise.
    unsafe { mremap(from, bytes, bytes, MAYMOVE_FIXED, to) == to }
}

pub fn shm_attach(id: c_int) -> io::Result<*mut c_void> {
    // SAFETY: the kernel chooses a free address.
    let base = unsafe { shmat(id, std::ptr::null(), 0) };
    if base.addr() == usize::MAX { Err(io::Error::last_os_error()) } else { Ok(base) }
}

/// Puts private memory in place of a mapping, in one step.
///
/// # Safety
/// The mapping must be the caller's.
pub unsafe fn map_zeros(address: *mut c_void, bytes: usize) -> bool {
    const PRIVATE_FIXED_ANONYMOUS_NORESERVE: c_int = 0x2 | 0x10 | 0x20 | 0x4000;
    // SAFETY: the caller's promise.
    unsafe {
        mmap(address, bytes, PROT_READ_WRITE, PRIVATE_FIXED_ANONYMOUS_NORESERVE, -1, 0) == address
    }
}

pub fn shm_status(id: c_int) -> io::Result<ShmStatus> {
    let mut status = ShmStatus::default();
    // SAFETY: that is the structure that it fills in.
    let failed = unsafe { shmctl(id, IPC_STAT, (&raw mut status).cast()) } != 0;
    if failed { Err(io::Error::last_os_error()) } else { Ok(status) }
}

pub fn futex_wait(word: &AtomicU32, value: u32, longest: Option<Duration>) {
    let time = longest.map(|time| [time.as_secs(), time.subsec_nanos().into()]);
    // SAFETY: it only reads the word, and the time unless that is null.
    unsafe { syscall(SYS_FUTEX, word, FUTEX_WAIT, value, time.as_ref()) };
}

pub fn futex_wake(word: &AtomicU32) {
    // SAFETY: it only uses the word's address.
    unsafe { syscall(SYS_FUTEX, word, FUTEX_WAKE, c_int::MAX) };
}
