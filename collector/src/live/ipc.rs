//! IPC namespaces, and the shared memory in them.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use nix::sched::{CloneFlags, setns};
use rocspan_wire::mailbox;

use super::process::read_text;

/// A System V segment of shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedMemory {
    pub id: i32,
    pub bytes: usize,
    /// The ID of the process that made it, or 0 if that is out of our sight.
    pub maker: u32,
    /// The user as whom it did so.
    pub user: u32,
    /// How often it is mapped.
    pub attached: u32,
}

/// The segments of the calling thread's IPC namespace.
///
/// procfs reads this file's user IDs as `u16`, and fails on all of it if any is larger.
pub fn shared_memory() -> Vec<SharedMemory> {
    let read = |line: &str| {
        let [_key, id, _mode, bytes, maker, _last, attached, _owner, _group, user] =
            *line.split_whitespace().collect::<Vec<_>>().first_chunk()?;
        Some(SharedMemory {
            id: id.parse().ok()?,
            bytes: bytes.parse().ok()?,
            maker: maker.parse().ok()?,
            user: user.parse().ok()?,
            attached: attached.parse().ok()?,
        })
    };
    read_text("/proc/sysvipc/shm".into()).unwrap_or_default().lines().filter_map(read).collect()
}

/// Those of them that have a mailbox's size.
pub fn mailboxes() -> Vec<SharedMemory> {
    shared_memory().into_iter().filter(|it| it.bytes == mailbox::BYTES).collect()
}

/// The number of a process's IPC namespace.
pub fn namespace(pid: u32) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{pid}/ns/ipc")).ok()?.ino())
}

/// Moves the calling thread into a process's IPC namespace, unless it is there. The threads that it
/// starts afterwards are there too. It takes `CAP_SYS_ADMIN`.
pub fn enter_namespace(pid: u32) -> io::Result<()> {
    let namespace = fs::File::open(format!("/proc/{pid}/ns/ipc"))?;
    let number = namespace.metadata()?.ino();
    if number != fs::metadata("/proc/thread-self/ns/ipc")?.ino() {
        setns(namespace, CloneFlags::CLONE_NEWIPC)?;
    }
    Ok(())
}
