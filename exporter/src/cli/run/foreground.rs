//! Passes the terminal on to a command that has made a process group of its own, as `timeout` does.
//!
//! Untraced, such a command would lead the shell's job already, and so keep the terminal.

use std::fs::File;
use std::io::{self, IsTerminal};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid, getpgrp, tcgetpgrp, tcsetpgrp};

/// The terminal of a job that consists of rocspan alone.
pub struct Foreground {
    terminal: File,
    command: Pid,
}

impl Foreground {
    /// Call it while rocspan still has its standard output. In a pipeline, the terminal stays with
    /// the other commands.
    pub fn find(command: u32) -> Option<Self> {
        let is_alone = getpgrp() == Pid::this() && io::stdout().is_terminal();
        let terminal = is_alone.then(|| File::open("/dev/tty").ok())??;
        Some(Self { terminal, command: Pid::from_raw(command.cast_signed()) })
    }

    pub fn poll(&self) {
        if getpgid(Some(self.command)) == Ok(self.command) && self.pass(getpgrp(), self.command) {
            // Whoever has tried to read it meanwhile is stopped.
            _ = killpg(self.command, Signal::SIGCONT);
        }
    }

    pub fn take_back(&self) {
        self.pass(self.command, getpgrp());
    }

    fn pass(&self, from: Pid, to: Pid) -> bool {
        tcgetpgrp(&self.terminal) == Ok(from) && tcsetpgrp(&self.terminal, to).is_ok()
    }
}
