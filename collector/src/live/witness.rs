//! Tells a signal that was sent to the whole job from one that was sent to rocspan alone.
//!
//! The signal itself does not say. So an idle process stands beside the command: what it has been
//! sent, the command has been sent too. It is `cat` and not a fork of ours, which `pkill rocspan`
//! would reach.

use std::fs;
use std::process::{Child, Command, Stdio};

/// A process that signals stay pending in. It ends with its input, and so with us.
pub struct Witness(Option<Child>);

impl Witness {
    /// It inherits the calling thread's blocked signals. Where it cannot start, it sees nothing.
    pub fn start() -> Self {
        let mut cat = Command::new("cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(cat.spawn().ok())
    }

    /// Which of these signals it has been sent since the last call.
    pub fn take(&mut self, signals: &[i32]) -> Vec<i32> {
        let pending = self.pending().unwrap_or(0);
        let seen: Vec<_> =
            signals.iter().copied().filter(|it| pending >> (it - 1) & 1 != 0).collect();
        if !seen.is_empty() {
            *self = Self::start();
        }
        seen
    }

    fn pending(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.as_ref()?.id())).ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
        u64::from_str_radix(mask.trim(), 16).ok()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}
