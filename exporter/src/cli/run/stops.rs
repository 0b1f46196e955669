//! Stops rocspan when the command stops, since the shell sees only rocspan.
//!
//! A debugger may then continue the command alone. A stopped process cannot notice that, so another
//! one watches meanwhile.

use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::cli::bindings;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The signal that has stopped the child, if it has stopped since the last call.
pub fn stopped_by(child: Pid) -> Option<Signal> {
    match waitid(Id::Pid(child), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG) {
        Ok(WaitStatus::Stopped(_, signal)) => Some(signal),
        _ => None,
    }
}

/// Stops until rocspan or the child is continued. Returns the ID of the process that watched.
pub fn follow(child: Pid, signal: Signal) -> Option<u32> {
    let mut waker = Command::new("/proc/self/exe");
    waker.arg0("rocspan").args(["wake-parent", &child.to_string(), &Pid::this().to_string()]);
    waker.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut waker = waker.spawn().ok()?;
    bindings::take_default_action(signal as i32);
    _ = waker.kill().and_then(|()| waker.wait());
    Some(waker.id())
}

/// Continue the parent once another process is no longer stopped
#[derive(clap::Args)]
pub struct WakeParent {
    other: i32,
    parent: i32,
}

impl WakeParent {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let is_stopped =
            |pid| Process::new(pid).and_then(|it| it.stat()).is_ok_and(|it| it.state == 'T');
        while parent_id() == self.parent.cast_unsigned() {
            if is_stopped(self.parent) && !is_stopped(self.other) {
                kill(Pid::from_raw(self.parent), Signal::SIGCONT)?;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(ExitCode::SUCCESS)
    }
}
