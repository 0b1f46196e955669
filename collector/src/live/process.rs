//! What `/proc` says about running processes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{fs, io};

use nix::sched::{CloneFlags, setns};
use procfs::process::{
    MMPermissions, MMapPath, MemoryMap, MemoryMaps, Stat, Status, all_processes,
};
use procfs::{FromRead, ProcResult};
use rocspan_wire::{mailbox, segment};

/// How the names of the probe's file, and of the libraries that it traces, begin.
pub const PROBE: [&str; 1] = ["librocspan"];
pub const ROCM: [&str; 4] =
    ["libamdhip64", "libhsa-runtime64", "libroctx64", "librocprofiler-sdk-roctx"];

/// A process. Its start time tells it from a later one that gets the same ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process {
    pub pid: u32,
    started: u64,
}

/// A line of a process's `maps`.
#[derive(PartialEq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_code: bool,
    pub offset: u64,
    path: MMapPath,
    inode: u64,
}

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

impl Process {
    /// The process that has this ID or a thread with it.
    pub fn find(id: u32) -> Option<Self> {
        Self::with_pid(Self { pid: id, started: 0 }.status()?.tgid.cast_unsigned())
    }

    /// The process that has this ID, and the ID of its parent.
    pub fn with_parent(pid: u32) -> Option<(Self, u32)> {
        let stat: Stat = Self { pid, started: 0 }.read("stat").ok()?;
        Some((Self::from_stat(&stat)?, stat.ppid.cast_unsigned()))
    }

    pub fn is_alive(self) -> bool {
        Self::with_pid(self.pid) == Some(self)
    }

    /// Those of `roots` that are alive, and all their descendants, except the calling process.
    pub fn trees(roots: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut children = BTreeMap::<u32, Vec<Self>>::new();
        for stat in all_processes().into_iter().flatten().filter_map(|it| it.ok()?.stat().ok()) {
            children.entry(stat.ppid.cast_unsigned()).or_default().extend(Self::from_stat(&stat));
        }
        let mut unseen: Vec<_> = roots.into_iter().filter(|root| root.is_alive()).collect();
        let mut all = Vec::new();
        while let Some(process) = unseen.pop() {
            unseen.extend(children.remove(&process.pid).unwrap_or_default());
            all.extend((process.pid != std::process::id()).then_some(process));
        }
        all.sort();
        all.dedup();
        all
    }

    pub fn path(self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.pid).into()
    }

    /// Has procfs parse one of its files. procfs's own readers of `status` and `maps` fail on a name
    /// or path that is not UTF-8, so such bytes are replaced first.
    pub fn read<T: FromRead>(self, file: &str) -> io::Result<T> {
        T::from_read(read_text(self.path(file))?.as_bytes()).map_err(io::Error::other)
    }

    pub fn status(self) -> Option<Status> {
        self.read("status").ok()
    }

    /// For the fields that [`Status`] lacks, and for `Name`, which it cuts at the first colon.
    pub fn status_field(self, field: &str) -> Option<String> {
        let status = read_text(self.path("status")).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.map(|value| value.trim().into())
    }

    /// Its effective user ID.
    pub fn user(self) -> Option<u32> {
        Some(self.status()?.euid)
    }

    /// Its ID as it sees that itself.
    pub fn inner_pid(self) -> u32 {
        let inner = self.status().and_then(|status| status.nspid?.pop());
        inner.map_or(self.pid, i32::cast_unsigned)
    }

    pub fn threads(self) -> impl Iterator<Item = u32> {
        let tasks = self.open().and_then(|process| process.tasks());
        tasks.into_iter().flatten().flatten().map(|task| task.tid.cast_unsigned())
    }

    pub fn maps(self) -> io::Result<Vec<Mapping>> {
        Ok(self.read::<MemoryMaps>("maps")?.into_iter().map(Mapping::from).collect())
    }

    /// The session's address that it was started with.
    pub fn session(self) -> Option<OsString> {
        let mut variables = self.open().and_then(|process| process.environ()).ok()?;
        variables.remove(OsStr::from_bytes(segment::VARIABLE.to_bytes()))
    }

    /// Whether its namespace of this kind, such as `ipc`, differs from the calling thread's.
    pub fn has_other(self, kind: &str) -> bool {
        let namespaces = [self.path("ns"), "/proc/thread-self/ns".into()];
        let namespaces = namespaces.map(|folder| fs::read_link(folder.join(kind)));
        matches!(namespaces, [Ok(its), Ok(ours)] if its != ours)
    }

    fn open(self) -> ProcResult<procfs::process::Process> {
        procfs::process::Process::new(self.pid.cast_signed())
    }

    /// `None` for a zombie. A process whose main thread alone has ended is in that state too, but
    /// has more threads.
    fn from_stat(stat: &Stat) -> Option<Self> {
        let has_ended = stat.state == 'Z' && stat.num_threads == 1;
        (!has_ended).then_some(Self { pid: stat.pid.cast_unsigned(), started: stat.starttime })
    }

    /// The process that has this ID now.
    pub fn with_pid(pid: u32) -> Option<Self> {
        Some(Self::with_parent(pid)?.0)
    }
}

impl From<MemoryMap> for Mapping {
    fn from(map: MemoryMap) -> Self {
        Self {
            addresses: map.address.0..map.address.1,
            is_code: map.perms.contains(MMPermissions::EXECUTE),
            offset: map.offset,
            path: map.pathname,
            inode: map.inode,
        }
    }
}

impl Mapping {
    /// Whether it maps a file whose name starts with one of these.
    pub fn is_of(&self, prefixes: &[&str]) -> bool {
        let MMapPath::Path(path) = &self.path else { return false };
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
    }

    pub fn is_main_stack(&self) -> bool {
        self.path == MMapPath::Stack
    }

    /// The ID of the [`SharedMemory`] that it maps.
    pub fn shared_memory(&self) -> Option<i32> {
        matches!(self.path, MMapPath::Vsys(_)).then_some(self.inode as i32)
    }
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

/// The IDs of all processes.
pub fn all_ids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The number of a process's IPC namespace.
pub fn ipc_namespace(pid: u32) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{pid}/ns/ipc")).ok()?.ino())
}

/// Moves the calling thread into a process's IPC namespace, unless it is there, and returns the
/// number of that. The threads that it starts afterwards are there too. It takes `CAP_SYS_ADMIN`.
pub fn enter_ipc_namespace(pid: u32) -> io::Result<u64> {
    let namespace = fs::File::open(format!("/proc/{pid}/ns/ipc"))?;
    let number = namespace.metadata()?.ino();
    if number != fs::metadata("/proc/thread-self/ns/ipc")?.ino() {
        setns(namespace, CloneFlags::CLONE_NEWIPC)?;
    }
    Ok(number)
}

/// Reads a file of `/proc`, in which names need not be UTF-8.
pub fn read_text(path: PathBuf) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_is_read_whatever_bytes_its_name_path_and_environment_hold() {
        let folder = tempfile::tempdir().unwrap();
        let odd = OsStr::from_bytes(b"a::b) \xff (c");
        let program = folder.path().join(odd);
        // Copied by a child, so that no other test's fork holds the file open for writing.
        assert!(Command::new("cp").arg("/bin/sh").arg(&program).status().unwrap().success());
        let mut command = Command::new(program);
        command.args(["-c", "read line; echo; read line"]).env("ROCSPAN_SESSION", odd);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

        let process = Process::find(child.id()).unwrap();
        assert_eq!(process.status_field("Name").unwrap(), odd.to_string_lossy());
        assert_eq!(process.user(), Some(crate::live::system::user()));
        assert_eq!(process.threads().collect::<Vec<_>>(), [child.id()]);
        assert!(process.maps().unwrap().iter().any(|it| it.is_code && it.is_of(&["a::b) "])));
        assert_eq!(process.session().unwrap(), odd);
        assert!(Process::trees(Process::find(std::process::id())).contains(&process));

        child.wait().unwrap();
        assert!(!process.is_alive());
    }
}
