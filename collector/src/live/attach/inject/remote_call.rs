//! Calls functions in another process, on a thread that was stopped in a system call.
//!
//! Each function returns into a signal [`Frame`] that would put the thread back as it was. We stop
//! it just before that, and in the end put it back ourselves, which also keeps the time that its
//! sleep has left. The steps are so ordered that the thread comes to no harm if we die at any one.

use std::io;

use super::PAGE;
use super::frame::Frame;
use super::memory::{Libc, Memory};
use super::ptrace::{Registers, Stop, Tracee};

/// In `orig_rax`: the thread is in no system call, so the kernel runs or restarts none.
const NO_CALL: u64 = u64::MAX;
const SYSCALL_BYTES: u64 = 2;
/// The kernel's results for a call that it will restart, which no program sees.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
const RESTART_UNLESS_HANDLED: i64 = -514;
/// Every signal but glibc's `SIGSETXID`: a `setuid` elsewhere waits for each thread to handle that.
const ALL_SIGNALS: u64 = !(1 << 32);
const TRAP_AND_DIRECTION_FLAGS: u64 = 0x500;

/// A stopped thread of another process, with the state to put back.
pub struct RemoteCall<'a> {
    tracee: Tracee,
    memory: &'a Memory,
    libc: &'a Libc,
    registers: Registers,
    /// The rest of the thread's state, from the first call on.
    saved: Option<Saved>,
    /// It is stopped where the kernel will next look for signals and for a call to restart.
    is_restorable: bool,
}

struct Saved {
    state: Vec<u8>,
    mask: u64,
    frame: Frame,
}

impl<'a> RemoteCall<'a> {
    /// Stops a thread. `None` if a signal or a job-control stop got there first.
    pub fn stop_thread(
        thread: u32,
        memory: &'a Memory,
        libc: &'a Libc,
    ) -> io::Result<Option<Self>> {
        let tracee = Tracee::seize(thread)?;
        tracee.interrupt()?;
        match tracee.wait()? {
            Stop::Interrupted => {}
            Stop::Signal(signal) => return tracee.detach(signal).map(|()| None),
            Stop::JobControl | Stop::SystemCall => return tracee.detach(0).map(|()| None),
        }
        let mut registers = tracee.registers()?;
        // `epoll_wait` and a few others would fail just because of the stop.
        if registers.orig_rax != NO_CALL && registers.rax as i64 == -i64::from(libc::EINTR) {
            registers.rax = RESTART_UNLESS_HANDLED as u64;
            tracee.set_registers(&registers)?;
        }
        Ok(Some(Self { tracee, memory, libc, registers, saved: None, is_restorable: true }))
    }

    pub fn registers(&self) -> &Registers {
        &self.registers
    }

    pub fn map_page(&mut self, protection: i32) -> io::Result<u64> {
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        match self.call(self.libc.mmap, [0, PAGE, protection as u64, flags, u64::MAX, 0])? {
            address @ 1.. => Ok(address as u64),
            error => Err(io::Error::from_raw_os_error(-error as i32)),
        }
    }

    /// Calls a function. Its own result is lost on the way back, so this gives that of its last
    /// system call.
    pub fn call(&mut self, rip: u64, [rdi, rsi, rdx, rcx, r8, r9]: [u64; 6]) -> io::Result<i64> {
        let rsp = self.save()?;
        let eflags = self.registers.eflags & !TRAP_AND_DIRECTION_FLAGS;
        let (rax, orig_rax) = (0, NO_CALL);
        let entry = Registers {
            rip,
            rsp,
            rdi,
            rsi,
            rdx,
            rcx,
            r8,
            r9,
            rax,
            orig_rax,
            eflags,
            ..self.registers
        };
        self.tracee.set_registers(&entry)?;
        self.is_restorable = false;
        // No handler may run during the call: it could count on having interrupted only the wait.
        self.tracee.set_mask(ALL_SIGNALS)?;
        let mut result = 0;
        let returned = loop {
            self.run_to(Stop::SystemCall)?;
            let now = self.tracee.registers()?;
            if now.orig_rax == libc::SYS_rt_sigreturn as u64 && now.rsp == rsp + 8 {
                break now;
            }
            result = now.rax as i64;
        };
        // Skip the `rt_sigreturn`, but point at it again, so that it still runs if we die.
        let rip = self.libc.sigreturn;
        self.tracee.set_registers(&Registers { rip, orig_rax: NO_CALL, ..returned })?;
        self.run_to(Stop::SystemCall)?;
        self.run_to(Stop::Interrupted)?;
        self.is_restorable = true;
        Ok(result)
    }

    /// Restores the thread and detaches, so that it goes on with its system call.
    pub fn restore(self) -> io::Result<()> {
        if let Some(Saved { state, mask, frame }) = self.saved
            && self.is_restorable
        {
            self.tracee.set_extended_state(&state)?;
            self.tracee.set_mask(mask)?;
            self.tracee.set_registers(&self.registers)?;
            // Left there, it would later look like the frame of a handler that is running.
            self.memory.write(frame.address, &[0; 8])?;
        }
        self.tracee.detach(0)
    }

    /// Writes the frame below the thread's stack, and returns its address.
    fn save(&mut self) -> io::Result<u64> {
        if let Some(saved) = &self.saved {
            return Ok(saved.frame.address);
        }
        let (state, mask) = (self.tracee.extended_state()?, self.tracee.mask()?);
        let mut resumed = self.registers;
        if RESTARTS.contains(&(resumed.rax as i64)) {
            (resumed.rax, resumed.rip) = (resumed.orig_rax, resumed.rip - SYSCALL_BYTES);
        }
        let frame = Frame::new(self.libc.sigreturn, &resumed, &state, mask);
        self.memory.write(frame.address, &frame.bytes)?;
        Ok(self.saved.insert(Saved { state, mask, frame }).frame.address)
    }

    /// Resumes the thread until it makes this kind of stop. A job-control stop on the way takes
    /// effect once we have detached.
    fn run_to(&self, goal: Stop) -> io::Result<()> {
        let mut signal = 0;
        loop {
            if goal == Stop::Interrupted {
                self.tracee.interrupt()?;
            }
            self.tracee.resume(signal)?;
            match self.tracee.wait()? {
                Stop::Signal(sent) => signal = sent,
                Stop::JobControl if goal == Stop::Interrupted => return Ok(()),
                stop if stop == goal => return Ok(()),
                _ => signal = 0,
            }
        }
    }
}
