//! Bindings: ptrace.

use std::ffi::c_uint;
use std::io;
use std::mem::zeroed;

pub use libc::user_regs_struct as Registers;

use super::super::{PATIENCE, wait_for};

const NT_X86_XSTATE: usize = 0x202;
/// Above the size of any processor's extended state.
const MAX_STATE_BYTES: usize = 1 << 16;
const SYSTEM_CALL: i32 = libc::SIGTRAP | 0x80;

/// Why a thread has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// We asked for it. The thread is where the kernel would deliver a signal.
    Interrupted,
    /// The whole process is being stopped, as by Ctrl-Z.
    JobControl,
    /// It is entering or leaving a system call.
    SystemCall,
    /// It is about to get this signal.
    Signal(i32),
}

/// A thread that the calling thread traces. Nothing here would signal it if we died.
pub struct Tracee(libc::pid_t);

impl Tracee {
    pub fn seize(thread: u32) -> io::Result<Self> {
        let tracee = Self(thread.cast_signed());
        tracee.plain(libc::PTRACE_SEIZE, libc::PTRACE_O_TRACESYSGOOD).map(|()| tracee)
    }

    pub fn interrupt(&self) -> io::Result<()> {
        self.plain(libc::PTRACE_INTERRUPT, 0)
    }

    /// Lets it run up to its next system call at most. `signal` is 0, or the one that it stopped for.
    pub fn resume(&self, signal: i32) -> io::Result<()> {
        self.plain(libc::PTRACE_SYSCALL, signal)
    }

    pub fn detach(self, signal: i32) -> io::Result<()> {
        self.plain(libc::PTRACE_DETACH, signal)
    }

    pub fn wait(&self) -> io::Result<Stop> {
        // `WNOWAIT` leaves a signal with the thread, so that it is not lost if we die.
        let options = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: all zeros is a valid structure, which `waitid` fills in for a child that it finds.
        let poll = || unsafe {
            let mut news: libc::siginfo_t = zeroed();
            if libc::waitid(libc::P_PID, self.0.cast_unsigned(), &raw mut news, options) != 0 {
                return Some(Err(io::Error::last_os_error()));
            }
            (news.si_pid() != 0).then(|| Ok((news.si_code, news.si_status())))
        };
        let (code, status) = wait_for(PATIENCE, poll).ok_or(io::ErrorKind::TimedOut)??;
        match (code, status >> 8, status & 0xff) {
            (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Ok(Stop::Interrupted),
            (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, _) => Ok(Stop::JobControl),
            (libc::CLD_TRAPPED, _, SYSTEM_CALL) => Ok(Stop::SystemCall),
            (libc::CLD_TRAPPED, _, signal) => Ok(Stop::Signal(signal)),
            _ => Err(io::Error::other("it has ended")),
        }
    }

    pub fn registers(&self) -> io::Result<Registers> {
        // SAFETY: that is the structure that it fills in, and it is made of integers.
        unsafe {
            let mut registers = zeroed();
            self.request(libc::PTRACE_GETREGS, 0, &raw mut registers as usize).map(|()| registers)
        }
    }

    pub fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        // SAFETY: that is the structure that it reads.
        unsafe { self.request(libc::PTRACE_SETREGS, 0, &raw const *registers as usize) }
    }

    /// The floating-point and vector registers, as `xsave` lays them out.
    pub fn extended_state(&self) -> io::Result<Vec<u8>> {
        let mut state = vec![0_u8; MAX_STATE_BYTES];
        let mut part = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        // SAFETY: it writes no more than that length, and then stores how much.
        unsafe { self.request(libc::PTRACE_GETREGSET, NT_X86_XSTATE, &raw mut part as usize)? };
        state.truncate(part.iov_len);
        Ok(state)
    }

    pub fn set_extended_state(&self, state: &[u8]) -> io::Result<()> {
        let iov_base = state.as_ptr().cast_mut().cast();
        let mut part = libc::iovec { iov_base, iov_len: state.len() };
        // SAFETY: it only reads the bytes.
        unsafe { self.request(libc::PTRACE_SETREGSET, NT_X86_XSTATE, &raw mut part as usize) }
    }

    /// The signals that it blocks, apart from any that its system call blocks for the while.
    pub fn mask(&self) -> io::Result<u64> {
        let mut mask = 0;
        // SAFETY: it writes those 8 bytes.
        unsafe { self.request(libc::PTRACE_GETSIGMASK, 8, &raw mut mask as usize).map(|()| mask) }
    }

    pub fn set_mask(&self, mask: u64) -> io::Result<()> {
        // SAFETY: it reads those 8 bytes.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, 8, &raw const mask as usize) }
    }

    /// For the requests that take a number.
    fn plain(&self, request: c_uint, number: i32) -> io::Result<()> {
        // SAFETY: they touch none of our memory.
        unsafe { self.request(request, 0, number as usize) }
    }

    /// # Safety
    /// `data` must be what the request takes.
    unsafe fn request(&self, request: c_uint, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        let failed = unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) } < 0;
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
