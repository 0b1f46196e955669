//! What `/proc` says about running processes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::{fs, io};

use rocspan_wire::mailbox;

/// A process, which is told from a later one with its ID by when it started.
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
    /// The last part of the path, or a word such as `[stack]`.
    pub name: String,
}

impl Process {
    /// The process that has this ID or a thread with it.
    pub fn find(id: u32) -> Option<Self> {
        let pid = Self { pid: id, started: 0 }.status("Tgid")?.parse().ok()?;
        Some(Self::with_parent(pid)?.0)
    }

    pub fn is_alive(self) -> bool {
        Self::with_parent(self.pid).is_some_and(|(found, _)| found == self)
    }

    /// The living ones of these with all their descendants, but for the calling process.
    pub fn trees(roots: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut children = BTreeMap::<u32, Vec<Self>>::new();
        for (child, parent) in numbered("/proc".into()).filter_map(Self::with_parent) {
            children.entry(parent).or_default().push(child);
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

    /// A field of its `status`.
    pub fn status(self, field: &str) -> Option<String> {
        let status = read_text(self.path("status")).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.map(|value| value.trim().into())
    }

    /// The user as whom it acts.
    pub fn user(self) -> Option<u32> {
        self.status("Uid")?.split_whitespace().nth(1)?.parse().ok()
    }

    pub fn threads(self) -> impl Iterator<Item = u32> {
        numbered(self.path("task"))
    }

    pub fn maps(self) -> io::Result<Vec<Mapping>> {
        Ok(read_text(self.path("maps"))?.lines().filter_map(Mapping::parse).collect())
    }

    /// Whether it was started with this variable.
    pub fn has_variable(self, name: &str) -> bool {
        let variables = read_text(self.path("environ")).unwrap_or_default();
        variables.split('\0').any(|pair| pair.split('=').next() == Some(name))
    }

    /// Whether it sees other System V segments than we do.
    pub fn has_other_ipc(self) -> bool {
        let namespaces = [self.path("ns/ipc"), "/proc/self/ns/ipc".into()].map(fs::read_link);
        matches!(namespaces, [Ok(its), Ok(ours)] if its != ours)
    }

    /// `None` once it has ended, even if its parent has not yet asked how.
    fn with_parent(pid: u32) -> Option<(Self, u32)> {
        let stat = read_text(format!("/proc/{pid}/stat").into()).ok()?;
        // The name may hold anything. The fields after it begin with the third.
        let fields: Vec<_> = stat.rsplit(')').next()?.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let (parent, started) = (field(4)?.parse().ok()?, field(22)?.parse().ok()?);
        let has_ended = field(3)? == "Z" && field(20)? == "1";
        (!has_ended).then_some((Self { pid, started }, parent))
    }
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let number = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        let (is_code, offset) = (fields.next()?.contains('x'), number(fields.next()?)?);
        let name = fields.nth(2).and_then(|path| path.trim().rsplit('/').next());
        let addresses = number(start)?..number(end)?;
        Some(Self { addresses, is_code, offset, name: name.unwrap_or_default().into() })
    }

    pub fn is_of(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }
}

/// The segments that may be mailboxes: the ID of each one's maker, and its own.
pub fn mailboxes() -> Vec<(u32, i32)> {
    let read = |line: &str| {
        let [_key, id, _mode, bytes, maker] =
            *line.split_whitespace().collect::<Vec<_>>().first_chunk()?;
        (bytes.parse() == Ok(mailbox::BYTES)).then_some((maker.parse().ok()?, id.parse().ok()?))
    };
    read_text("/proc/sysvipc/shm".into()).unwrap_or_default().lines().filter_map(read).collect()
}

/// Names in these files need not be UTF-8.
pub fn read_text(path: PathBuf) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into())
}

fn numbered(folder: PathBuf) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}
