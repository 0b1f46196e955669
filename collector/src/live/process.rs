//! What `/proc` says about running processes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use procfs::process::{
    MMPermissions, MMapPath, MemoryMap, MemoryMaps, Stat, Status, all_processes,
};
use procfs::{FromRead, ProcResult};
use rocspan_wire::segment;

/// How the names of the libraries that the probe traces begin.
const ROCM: [&str; 4] =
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

    /// The ID of the [`SharedMemory`](super::ipc::SharedMemory) that it maps.
    pub fn shared_memory(&self) -> Option<i32> {
        matches!(self.path, MMapPath::Vsys(_)).then_some(self.inode as i32)
    }
}

pub fn has_probe(maps: &[Mapping]) -> bool {
    maps.iter().any(|mapping| mapping.is_of(&["librocspan"]))
}

pub fn has_rocm(maps: &[Mapping]) -> bool {
    maps.iter().any(|mapping| mapping.is_of(&ROCM))
}

/// The IDs of all processes.
pub fn all_ids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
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
