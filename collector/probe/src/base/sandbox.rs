//! Keeps a seccomp filter from killing the program for a system call of ours.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::sys;

const SYS_CLONE: i64 = 56;
const SYS_WAIT4: i64 = 61;
const SYS_PRCTL: i64 = 157;
const PR_SET_DUMPABLE: u64 = 4;
const WAIT_FOR_ANY_KIND: u64 = 0x4000_0000;

/// How many filters the process had when it joined its session.
static FILTERS_AT_JOIN: AtomicU32 = AtomicU32::new(0);

fn filters(process: &str) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    // Before Linux 5.9 there is only the mode.
    field("Seccomp_filters:").or_else(|| field("Seccomp:"))?.trim().parse().ok()
}

/// The filters that the calling thread has now are known to allow shared memory.
pub fn note_join() {
    FILTERS_AT_JOIN.store(filters("thread-self").unwrap_or(u32::MAX), Relaxed);
}

/// Whether the calling thread has got another filter since, which may forbid it to map a ring.
pub fn has_new_filter() -> bool {
    thread_local!(static HAS: Cell<bool> = const { Cell::new(false) });
    HAS.set(HAS.get() || filters("thread-self") > Some(FILTERS_AT_JOIN.load(Relaxed)));
    HAS.get()
}

/// Whether this process has a filter beyond its container's. Those that container runtimes install
/// allow shared memory, and fail what they forbid.
pub fn has_own_filter() -> bool {
    // The first process of a sandbox may have put the filter on itself.
    let of_container = if std::process::id() == 1 { None } else { filters("1") };
    filters("thread-self") > of_container.or(Some(0))
}

/// Runs `attempt` in a copy of this process, and says whether that survived. The program gets no
/// `SIGCHLD` for the copy, and its `wait` does not see it. `attempt` must not allocate or lock.
/// `None` if the filter forbids a copy, and so is one that fails calls and does not kill.
pub fn survives(attempt: impl FnOnce()) -> Option<bool> {
    // SAFETY: with no flags, the child has its own copy of all memory. It never returns from here.
    unsafe {
        let child = sys::syscall(SYS_CLONE, 0_u64, 0_u64, 0_u64, 0_u64, 0_u64);
        if child == 0 {
            // Its death must leave no core file, and run none of the program's handlers.
            sys::syscall(SYS_PRCTL, PR_SET_DUMPABLE, 0_u64);
            sys::pthread_sigmask(sys::SIG_SETMASK, &[u64::MAX; 16], &mut [0; 16]);
            attempt();
            sys::_exit(0);
        }
        if child < 0 {
            return None;
        }
        let mut status = -1;
        while sys::syscall(SYS_WAIT4, child, &raw mut status, WAIT_FOR_ANY_KIND, 0_u64) < 0
            && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
        {}
        Some(status == 0)
    }
}
