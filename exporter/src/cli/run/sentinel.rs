//! Tells a signal that was sent to the whole job from one that was sent to rocspan alone.
//!
//! The signal itself does not say. So an idle process runs beside the command, with the signals
//! blocked: whatever is pending in it was sent to the command too. It is `cat` and not a fork of
//! ours, which `pkill rocspan` would reach.

use std::process::{Child, Command, Stdio};

use procfs::process::Process;

/// The idle process. It ends when its input closes, so it never outlives rocspan.
pub struct SignalSentinel(Option<Child>);

impl SignalSentinel {
    /// It inherits the calling thread's blocked signals. Without a `cat`, it sees no signal.
    pub fn start() -> Self {
        let mut cat = Command::new("cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(cat.spawn().ok())
    }

    /// The mask of the signals that it has been sent since the last call.
    pub fn take(&mut self) -> u64 {
        let seen = self.pending().unwrap_or(0);
        if seen != 0 {
            // Another process's pending signals cannot be cleared, so it is replaced.
            *self = Self::start();
        }
        seen
    }

    fn pending(&self) -> Option<u64> {
        let process = Process::new(self.0.as_ref()?.id().cast_signed()).ok()?;
        Some(process.status().ok()?.shdpnd)
    }
}

impl Drop for SignalSentinel {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}
