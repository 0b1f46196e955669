//! Which threads are safe to make a remote call on.
//!
//! The thread calls `pthread_create`, which takes locks of the allocator and the loader. So
//! it must be waiting in a system call that neither makes, and not be in a signal's handler, which
//! may have interrupted them. The program's own locks do not matter, since it needs none of those.

use std::{fs, io};

use procfs::process::Syscall;

use super::memory::{LIBC, Memory};
use super::ptrace::Registers;
use crate::live::process::{Mapping, Process, read_text};

const AMDKFD_IOC_WAIT_EVENTS: u32 = 0xc018_4b0c;
/// These sleep while they wait for their own locks.
const ALLOCATORS: [&str; 6] =
    ["libjemalloc", "libtcmalloc", "libmimalloc", "libtbbmalloc", "libasan", "libclang_rt"];
/// How near to the top of the stack an allocator's return address would be.
const NEAREST_WORDS: usize = 32;
/// Where a thread's own data has the stack protector's value.
const STACK_GUARD: u64 = 0x28;
const MIN_FREE_STACK: u64 = 48 << 10;
const MAX_STACK_BYTES: u64 = 8 << 20;

/// A thread in a system call.
struct Call {
    number: i64,
    arguments: [u64; 2],
    stack: u64,
    code: u64,
}

/// How a system call resumes after an interruption. Earlier kinds are preferred.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Restart {
    Exactly,
    /// Exactly, unless we die halfway: then its time-out begins again.
    IfRestored,
    /// Its time-out begins again.
    FromTheStart,
}

/// Checks the threads of one process.
pub struct ThreadCheck<'a> {
    pub process: Process,
    pub memory: &'a Memory,
    pub maps: &'a [Mapping],
    pub sigreturn: u64,
}

impl ThreadCheck<'_> {
    /// The threads that look safe without being stopped, the best first.
    pub fn candidates(&self) -> io::Result<Vec<u32>> {
        let mut safe = Vec::new();
        for thread in self.process.threads() {
            match self.process.read(&format!("task/{thread}/syscall")) {
                Ok(Syscall::Blocked {
                    syscall_number: number,
                    argument_registers: [first, second, ..],
                    stack_pointer: stack,
                    program_counter: code,
                }) => {
                    let call = Call { number, arguments: [first, second], stack, code };
                    safe.extend(self.rate(thread, &call).map(|restart| (restart, thread)));
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                Ok(_) | Err(_) => {}
            }
        }
        safe.sort();
        Ok(safe.into_iter().map(|(_, thread)| thread).collect())
    }

    /// Whether a stopped thread is safe.
    pub fn allows(&self, thread: u32, r: &Registers) -> bool {
        let number = r.orig_rax as i64;
        let call = Call { number, arguments: [r.rdi, r.rsi], stack: r.rsp, code: r.rip };
        // glibc keeps a thread's own data at the top of its stack. A fiber's may have no room.
        let is_own =
            |stack: &Mapping| stack.is_main_stack() || stack.addresses.contains(&r.fs_base);
        self.rate(thread, &call).is_some()
            && self.mapping(r.rsp).is_some_and(is_own)
            && self.is_same_program(r)
    }

    /// Whether the process has not called `exec` since `memory` was opened. That would still read
    /// the old address space, which after `vfork` is the parent's. Each program has its own value
    /// for the stack protector, so that tells.
    fn is_same_program(&self, r: &Registers) -> bool {
        let guard = |memory: &Memory| memory.read(r.fs_base + STACK_GUARD, 8).ok();
        let now = Memory::open(self.process).ok().and_then(|memory| guard(&memory));
        now.is_some() && now == guard(self.memory)
    }

    /// `None` if the thread is not safe.
    fn rate(&self, thread: u32, call: &Call) -> Option<Restart> {
        let restart = self.restart(call)?;
        self.mapping(call.code).filter(|code| code.is_of(&LIBC))?;
        let name = read_text(self.process.path(&format!("task/{thread}/comm"))).ok()?;
        let stack = &self.mapping(call.stack)?.addresses;
        let used =
            self.memory.read(call.stack, (stack.end - call.stack).min(MAX_STACK_BYTES)).ok()?;
        let mut words = used.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let is_allocators =
            |word| self.mapping(word).is_some_and(|it| it.is_code && it.is_of(&ALLOCATORS));
        let is_in_allocator =
            name.starts_with("jemalloc") || words.clone().take(NEAREST_WORDS).any(is_allocators);
        let is_in_handler = words.any(|word| word == self.sigreturn);
        (call.stack - stack.start >= MIN_FREE_STACK && !is_in_allocator && !is_in_handler)
            .then_some(restart)
    }

    /// `None` unless the call is a wait of the program's own.
    fn restart(&self, &Call { number, arguments: [first, second], .. }: &Call) -> Option<Restart> {
        match number {
            // Conditions, semaphores and joins. A wait for a lock is a plain `FUTEX_WAIT`.
            libc::SYS_futex if second as i32 & 0x7f == libc::FUTEX_WAIT_BITSET => {
                Some(Restart::Exactly)
            }
            libc::SYS_ioctl if second as u32 == AMDKFD_IOC_WAIT_EVENTS => Some(Restart::Exactly),
            // The allocator reads files in /proc and /sys.
            libc::SYS_read => {
                let file = fs::metadata(self.process.path(&format!("fd/{}", first as i32))).ok()?;
                (!file.is_file()).then_some(Restart::Exactly)
            }
            libc::SYS_pause
            | libc::SYS_rt_sigsuspend
            | libc::SYS_wait4
            | libc::SYS_waitid
            | libc::SYS_select
            | libc::SYS_pselect6
            | libc::SYS_ppoll => Some(Restart::Exactly),
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_poll => {
                Some(Restart::IfRestored)
            }
            libc::SYS_epoll_wait
            | libc::SYS_epoll_pwait
            | libc::SYS_rt_sigtimedwait
            | libc::SYS_accept
            | libc::SYS_accept4 => Some(Restart::FromTheStart),
            _ => None,
        }
    }

    fn mapping(&self, address: u64) -> Option<&Mapping> {
        self.maps.iter().find(|mapping| mapping.addresses.contains(&address))
    }
}
