//! Finds the mailboxes of dormant probes, in every IPC namespace, and starts a follower for each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rocspan_wire::knock;

use super::Shared;
use super::follower::{self, Ending};
use super::origin::{Origin, Tenant};
use crate::live::process::{self, Process, SharedMemory};
use crate::live::{Error, probe};
use crate::sink::Sink;

/// How often the node is searched when no probe knocks.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);
/// After a search it rests for so many times the search's length, however often anyone knocks.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(500);
/// The most processes that are followed at a time.
const MAX_PROCESSES: usize = 1024;
/// And of one user, in one pod if in any, so that nobody can take all the places.
const MAX_OF_ONE_TENANT: usize = 128;

/// The probe's folder, with the socket at which probes knock.
pub struct Door {
    pub probe: PathBuf,
    socket: UnixDatagram,
    _lock: File,
}

impl Door {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let open = || {
            // Before the probe is replaced, which another agent's jobs would then load.
            let earlier = File::open(folder).ok().map(lock).transpose()?;
            let probe = probe::install(folder)?;
            let lock = earlier.map_or_else(|| lock(File::open(folder)?), Ok)?;
            let path = knock::socket_beside(&probe);
            _ = fs::remove_file(&path);
            let socket = UnixDatagram::bind(&path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o666))?;
            socket.set_read_timeout(Some(SCAN_INTERVAL))?;
            Ok(Self { probe, socket, _lock: lock })
        };
        if probe::PROBE.is_empty() {
            return Err(Error::NoProbe);
        }
        open().map_err(|error| Error::ProbeFolder(folder.into(), error))
    }

    /// Waits for a knock, or for the next search, and takes the knocks that have come with it.
    fn wait(&self) {
        _ = self.socket.recv(&mut []);
        _ = self.socket.set_nonblocking(true);
        _ = (0..MAX_PROCESSES).find(|_| self.socket.recv(&mut []).is_err());
        _ = self.socket.set_nonblocking(false);
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        _ = fs::remove_file(knock::socket_beside(&self.probe));
    }
}

fn lock(folder: File) -> io::Result<File> {
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another agent is using it")),
        _ => Ok(folder),
    }
}

/// A mailbox's maker and ID. The numbers of a namespace and of its segments come again at once.
type Place = (Process, i32);

struct Follower {
    mailbox: i32,
    tenant: Tenant,
    thread: JoinHandle<Ending>,
}

pub struct Discovery<S> {
    shared: Arc<Shared<S>>,
    followers: BTreeMap<Process, Follower>,
    /// The mailboxes that are not tried again, for as long as they exist.
    given_up: BTreeSet<Place>,
    /// What the last search could not do. Each is said when it begins.
    troubles: BTreeSet<String>,
}

impl<S: Sink + 'static> Discovery<S> {
    pub fn new(shared: Arc<Shared<S>>) -> Self {
        let (followers, given_up, troubles) = Default::default();
        Self { shared, followers, given_up, troubles }
    }

    pub fn run(mut self, door: &Door) {
        while !self.shared.is_stopping() {
            let began = Instant::now();
            self.scan();
            thread::park_timeout(LONGEST_REST.min(REST * began.elapsed()));
            door.wait();
        }
        self.followers.values().for_each(|follower| follower.thread.thread().unpark());
        self.followers.into_values().for_each(|follower| _ = follower.thread.join());
    }

    fn scan(&mut self) {
        for (maker, follower) in self.followers.extract_if(.., |_, it| it.thread.is_finished()) {
            if !matches!(follower.thread.join(), Ok(Ending::NotYet)) {
                self.given_up.insert((maker, follower.mailbox));
            }
        }
        // The oldest process of each, which is the least likely to end meanwhile.
        let mut members = BTreeMap::new();
        for pid in process::all_ids() {
            process::ipc_namespace(pid).map(|namespace| members.entry(namespace).or_insert(pid));
        }
        let (mut found, mut troubles) = (BTreeSet::new(), BTreeSet::new());
        // Our own comes last, so that this thread keeps no container's namespace alive.
        for pid in members.into_values().chain([std::process::id()]) {
            if let Err(error) = process::enter_ipc_namespace(pid) {
                if error.raw_os_error() == Some(libc::EPERM) {
                    troubles.insert("containers are left out: that needs CAP_SYS_ADMIN".into());
                }
                continue;
            }
            for mailbox in process::mailboxes() {
                let Some(maker) = Process::with_pid(mailbox.maker) else { continue };
                found.insert((maker, mailbox.id));
                troubles.extend(self.start(maker, mailbox).err());
            }
        }
        self.given_up.retain(|place| found.contains(place));
        troubles.difference(&self.troubles).cloned().for_each(self.shared.say);
        self.troubles = troubles;
    }

    /// The follower's thread is in the calling thread's namespace, and so is all that it makes.
    fn start(&mut self, maker: Process, mailbox: SharedMemory) -> Result<(), String> {
        // With more than its probe at it, `rocspan attach` has it.
        if mailbox.attached != 1
            || self.followers.contains_key(&maker)
            || self.given_up.contains(&(maker, mailbox.id))
        {
            return Ok(());
        }
        if self.followers.len() >= MAX_PROCESSES {
            return Err(format!("there are over {MAX_PROCESSES} processes: the rest wait"));
        }
        let origin = Origin::of(maker, mailbox.user);
        let tenant = origin.tenant();
        if self.followers.values().filter(|it| it.tenant == tenant).count() >= MAX_OF_ONE_TENANT {
            let user = mailbox.user;
            return Err(format!(
                "user {user} has over {MAX_OF_ONE_TENANT} processes: the rest wait"
            ));
        }
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name("rocspan-follow".into());
        let thread = thread.spawn(move || follower::run(&shared, maker, mailbox, origin));
        let thread = thread.map_err(|error| format!("cannot start a thread: {error}"))?;
        self.followers.insert(maker, Follower { mailbox: mailbox.id, tenant, thread });
        Ok(())
    }
}
