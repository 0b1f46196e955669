//! Finds the mailboxes of dormant probes, in every IPC namespace, and starts a follower for each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Shared;
use super::door::Door;
use super::follower::{self, Ending};
use super::origin::{Origin, Tenant};
use crate::live::ipc::{self, SharedMemory};
use crate::live::process::{self, Process};
use crate::sink::Sink;

/// After a search it rests for so many times the search's length, however often anyone knocks.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(500);
/// The most processes that are followed at a time.
const MAX_PROCESSES: usize = 1024;
/// The most processes of one user in one pod, so that nobody can take all the places.
const MAX_OF_ONE_TENANT: usize = 128;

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
            door.wait(MAX_PROCESSES);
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
            ipc::namespace(pid).map(|namespace| members.entry(namespace).or_insert(pid));
        }
        let (mut found, mut troubles) = (BTreeSet::new(), BTreeSet::new());
        // Our own comes last, so that this thread keeps no container's namespace alive.
        ipc::namespace(std::process::id()).map(|own| members.remove(&own));
        for pid in members.into_values().chain([std::process::id()]) {
            if let Err(error) = ipc::enter_namespace(pid) {
                if error.raw_os_error() == Some(libc::EPERM) {
                    troubles.insert("containers are left out: that needs CAP_SYS_ADMIN".into());
                }
                continue;
            }
            for mailbox in ipc::mailboxes() {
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
