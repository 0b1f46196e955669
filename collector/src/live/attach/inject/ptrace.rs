//! Bindings: ptrace.
//!
//! nix makes the requests that it can. It has none for the signal mask or the extended state, and
//! its `Signal` has no real-time signals, so its `waitid`, `syscall` and `detach` would lose them.

use std::ffi::c_uint;
use std::io;
use std::mem::zeroed;

pub use libc::user_regs_struct as Registers;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use super::super::{RESPONSE_TIMEOUT, wait_for};

const NT_X86_XSTATE: usize = 0x202;
/// Above the size of any processor's extended state.
const MAX_STATE_BYTES: usize = 1 << 16;
const SYSTEM_CALL: i32 = libc::SIGTRAP | 0x80;

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
pub struct Tracee(Pid);

impl Tracee {
    pub fn seize(thread: u32) -> io::Result<Self> {
        let thread = Pid::from_raw(thread.cast_signed());
        ptrace::seize(thread, Options::PTRACE_O_TRACESYSGOOD)?;
        Ok(Self(thread))
    }

    pub fn interrupt(&self) -> io::Result<()> {
        Ok(ptrace::interrupt(self.0)?)
    }

    /// Lets it run to its next system call at most. `signal` is 0, or the one that it stopped for.
    pub fn resume(&self, signal: i32) -> io::Result<()> {
        self.restart(libc::PTRACE_SYSCALL, signal)
    }

    pub fn detach(self, signal: i32) -> io::Result<()> {
        self.restart(libc::PTRACE_DETACH, signal)
    }

    pub fn wait(&self) -> io::Result<Stop> {
        // `WNOWAIT` leaves a signal with the thread, so that it is not lost if we die.
        let options = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: all zeros is a valid structure, which `waitid` fills in for a child that it finds.
        let poll = || unsafe {
            let mut info: libc::siginfo_t = zeroed();
            if libc::waitid(libc::P_PID, self.0.as_raw().cast_unsigned(), &raw mut info, options)
                != 0
            {
                return Some(Err(io::Error::last_os_error()));
            }
            (info.si_pid() != 0).then(|| Ok((info.si_code, info.si_status())))
        };
        let (code, status) = wait_for(RESPONSE_TIMEOUT, poll).ok_or(io::ErrorKind::TimedOut)??;
        match (code, status >> 8, status & 0xff) {
            (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Ok(Stop::Interrupted),
            (libc::CLD_TRAPPED, libc::PTRACE_EVENT_STOP, _) => Ok(Stop::JobControl),
            (libc::CLD_TRAPPED, _, SYSTEM_CALL) => Ok(Stop::SystemCall),
            (libc::CLD_TRAPPED, _, signal) => Ok(Stop::Signal(signal)),
            _ => Err(io::Error::other("it has ended")),
        }
    }

    pub fn registers(&self) -> io::Result<Registers> {
        Ok(ptrace::getregs(self.0)?)
    }

    pub fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        Ok(ptrace::setregs(self.0, *registers)?)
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

    /// The signals that it blocks, apart from any that its system call blocks temporarily.
    pub fn mask(&self) -> io::Result<u64> {
        let mut mask = 0;
        // SAFETY: it writes those 8 bytes.
        unsafe { self.request(libc::PTRACE_GETSIGMASK, 8, &raw mut mask as usize).map(|()| mask) }
    }

    pub fn set_mask(&self, mask: u64) -> io::Result<()> {
        // SAFETY: it reads those 8 bytes.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, 8, &raw const mask as usize) }
    }

    /// For the requests that restart the thread, with a signal or 0.
    fn restart(&self, request: c_uint, signal: i32) -> io::Result<()> {
        // SAFETY: they touch none of our memory.
        unsafe { self.request(request, 0, signal as usize) }
    }

    /// # Safety
    /// `data` must be what the request takes.
    unsafe fn request(&self, request: c_uint, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        let failed =
            unsafe { libc::syscall(libc::SYS_ptrace, request, self.0.as_raw(), address, data) } < 0;
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_real_time_signal_that_stops_a_tracee_is_delivered_on_detaching() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let (tracee, signal) = (Tracee::seize(child.id()).unwrap(), libc::SIGRTMIN() + 3);
        // SAFETY: it touches no memory, and the child has not been waited for.
        assert_eq!(unsafe { libc::kill(child.id().cast_signed(), signal) }, 0);
        assert_eq!(tracee.wait().unwrap(), Stop::Signal(signal));
        tracee.detach(signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
    }
}
