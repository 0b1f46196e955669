//! Keeps a seccomp filter from killing the program for a system call of ours.

use super::sys;

const SYS_CLONE: i64 = 56;
const SYS_WAIT4: i64 = 61;
const SYS_PRCTL: i64 = 157;
const PR_SET_DUMPABLE: u64 = 4;
const WAIT_FOR_ANY_KIND: u64 = 0x4000_0000;

/// Whether this process has a filter beyond its container's. Those that container runtimes install
/// allow shared memory, and fail what they forbid.
pub fn has_own_filter() -> bool {
    let filters = |process: &str| {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        // Before Linux 5.9 there is only the mode.
        field("Seccomp_filters:").or_else(|| field("Seccomp:"))?.trim().parse::<u32>().ok()
    };
    // The first process of a sandbox may have put the filter on itself.
    let of_container = if std::process::id() == 1 { None } else { filters("1") };
    filters("thread-self") > of_container.or(Some(0))
}

/// Runs `attempt` in a copy of this process, and says whether that survived. The program gets no
/// `SIGCHLD` for the copy, and its `wait` does not see it. `attempt` must not allocate or lock.
pub fn survives(attempt: impl FnOnce()) -> bool {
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
        let mut status = -1;
        while child > 0
            && sys::syscall(SYS_WAIT4, child, &raw mut status, WAIT_FOR_ANY_KIND, 0_u64) < 0
            && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
        {}
        status == 0
    }
}
