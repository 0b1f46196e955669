//! Which threads may be borrowed.
//!
//! A borrowed thread calls `pthread_create`, which takes locks of the allocator and the loader. So
//! it must be waiting in a system call that neither makes, and not be in a signal's handler, which
//! may have interrupted them. The program's own locks do not matter, since it needs none of those.

use std::{fs, io};

use super::super::process::{Mapping, Process, read_text};
use super::image::{Image, LIBC};
use super::ptrace::Registers;

const AMDKFD_IOC_WAIT_EVENTS: u32 = 0xc018_4b0c;
/// These sleep while they wait for their own locks.
const ALLOCATORS: [&str; 6] =
    ["libjemalloc", "libtcmalloc", "libmimalloc", "libtbbmalloc", "libasan", "libclang_rt"];
/// How near to the top of the stack an allocator's return address would be.
const NEAREST_WORDS: usize = 32;
/// Where a thread's own data has the stack protector's value.
const STACK_GUARD: u64 = 0x28;
const STACK_NEEDED: u64 = 48 << 10;
const DEEPEST_STACK: u64 = 8 << 20;

/// A thread in a system call.
struct Call {
    number: i64,
    arguments: [u64; 2],
    stack: u64,
    code: u64,
}

/// How a system call takes being interrupted. The first kind is tried first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Restart {
    Exactly,
    /// Exactly, unless we die halfway: then its time begins again.
    WithOurHelp,
    /// Its time-out begins again.
    FromTheStart,
}

pub struct Judge<'a> {
    pub process: Process,
    pub image: &'a Image,
    pub maps: &'a [Mapping],
    pub sigreturn: u64,
}

impl Judge<'_> {
    /// The threads that look fit without being stopped, the best first.
    pub fn candidates(&self) -> io::Result<Vec<u32>> {
        let mut fit = Vec::new();
        for thread in self.process.threads() {
            match read_text(self.process.path(&format!("task/{thread}/syscall"))) {
                Ok(line) => fit.extend(
                    parse(&line).and_then(|call| Some((self.rate(thread, &call)?, thread))),
                ),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                Err(_) => {}
            }
        }
        fit.sort();
        Ok(fit.into_iter().map(|(_, thread)| thread).collect())
    }

    /// Whether a stopped thread is fit.
    pub fn allows(&self, thread: u32, r: &Registers) -> bool {
        let number = r.orig_rax as i64;
        let call = Call { number, arguments: [r.rdi, r.rsi], stack: r.rsp, code: r.rip };
        // glibc keeps a thread's own data at the top of its stack. A fiber's may have no room.
        let is_own =
            |stack: &Mapping| stack.name == "[stack]" || stack.addresses.contains(&r.fs_base);
        self.rate(thread, &call).is_some()
            && self.mapping(r.rsp).is_some_and(is_own)
            && self.is_same_program(r)
    }

    /// After an `exec`, the image is still the old memory, which `vfork` shares with the parent. The
    /// stack protector's value is drawn anew for each program.
    fn is_same_program(&self, r: &Registers) -> bool {
        let guard = |image: &Image| image.read(r.fs_base + STACK_GUARD, 8).ok();
        let now = Image::open(self.process).ok().and_then(|image| guard(&image));
        now.is_some() && now == guard(self.image)
    }

    fn rate(&self, thread: u32, call: &Call) -> Option<Restart> {
        let restart = self.restart(call)?;
        self.mapping(call.code).filter(|code| code.is_of(&LIBC))?;
        let name = read_text(self.process.path(&format!("task/{thread}/comm"))).ok()?;
        let stack = &self.mapping(call.stack)?.addresses;
        let used = self.image.read(call.stack, (stack.end - call.stack).min(DEEPEST_STACK)).ok()?;
        let mut words = used.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let is_allocators =
            |word| self.mapping(word).is_some_and(|it| it.is_code && it.is_of(&ALLOCATORS));
        let is_in_allocator =
            name.starts_with("jemalloc") || words.clone().take(NEAREST_WORDS).any(is_allocators);
        let is_in_handler = words.any(|word| word == self.sigreturn);
        (call.stack - stack.start >= STACK_NEEDED && !is_in_allocator && !is_in_handler)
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
                Some(Restart::WithOurHelp)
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

/// The line is the call's number and six arguments, and the stack and instruction pointers.
fn parse(line: &str) -> Option<Call> {
    let (number, rest) = line.split_once(' ')?;
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let words: Vec<_> = rest.split_whitespace().map(hex).collect::<Option<_>>()?;
    let [first, second, _, _, _, _, stack, code] = words[..] else { return None };
    Some(Call { number: number.parse().ok()?, arguments: [first, second], stack, code })
}
