//! Connects to one process's probe, and loads one if it has none.

use std::io;
use std::time::Duration;

use rocspan_wire::mailbox::{Mailbox, State};

use super::{DRAIN_TIMEOUT, Refusal, inject, wait_for};
use crate::live::ipc::{self, SharedMemory};
use crate::live::process::{Process, has_probe, has_rocm};

/// A probe needs a moment to go dormant after the previous attachment.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);

pub enum Connection {
    /// Its mailbox is ours now.
    Claimed(Mailbox),
    /// The same, after loading the probe through ptrace.
    Injected(Mailbox),
    /// Its probe will listen once it uses ROCm.
    NotYet,
    /// It has neither the probe nor ROCm.
    Unrelated,
}

/// `mailboxes` is what [`ipc::mailboxes`] gave a moment ago.
pub fn connect(process: Process, mailboxes: &[SharedMemory]) -> Result<Connection, Refusal> {
    if let Some(mailbox) = claim(process, mailboxes)? {
        return Ok(Connection::Claimed(mailbox));
    }
    let maps = process.maps().map_err(|_| inject::why_forbidden(process))?;
    if !has_probe(&maps) && !has_rocm(&maps) {
        return Ok(Connection::Unrelated);
    }
    if process.has_other("ipc") {
        return Err(Refusal::Container(process.pid));
    }
    if has_probe(&maps) {
        let is_traced = process.session().is_some_and(|it| !it.is_empty())
            && maps.iter().any(|mapping| mapping.shared_memory().is_some());
        return if is_traced { Err(Refusal::UnderRun) } else { Ok(Connection::NotYet) };
    }
    let claimed = inject::load_probe(process, &maps, || claim(process, &ipc::mailboxes()))?;
    Ok(Connection::Injected(claimed))
}

fn claim(process: Process, mailboxes: &[SharedMemory]) -> Result<Option<Mailbox>, Refusal> {
    let found = mailboxes.iter().find(|mailbox| mailbox.maker == process.pid);
    found.map_or(Ok(None), |mailbox| claim_mailbox(mailbox.id))
}

/// `None` if the segment with this ID is gone, or is no mailbox.
pub fn claim_mailbox(id: i32) -> Result<Option<Mailbox>, Refusal> {
    claim_in(|| Mailbox::open(id), |mailbox| mailbox)
}

/// Claims the mailbox that is in what `open` gives.
pub fn claim_in<T>(
    open: impl Fn() -> io::Result<Option<T>>,
    mailbox: fn(&T) -> &Mailbox,
) -> Result<Option<T>, Refusal> {
    // The mailbox is closed between tries: a probe goes dormant only when nobody else has it open.
    let attempt = || match open() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Some(Err(Refusal::OtherUser))
        }
        Ok(Some(it)) if !mailbox(&it).is_compatible() => Some(Err(Refusal::OtherBuild)),
        Ok(Some(it)) => mailbox(&it).advance(State::Asleep, State::Claimed).then_some(Ok(Some(it))),
        Ok(None) | Err(_) => Some(Ok(None)),
    };
    wait_for(BUSY_TIMEOUT, attempt).unwrap_or(Err(Refusal::Busy))
}

/// Has the probes stop recording, and waits a while for their work in flight. Returns a note for each
/// process that still has some.
pub fn dismiss<'a>(
    probes: impl Iterator<Item = (&'a Process, &'a Mailbox)> + Clone,
) -> Vec<String> {
    probes.clone().for_each(|(_, it)| _ = it.advance(State::Awake, State::Dismissed));
    let busy = probes.filter(|(_, it)| it.is(State::Dismissed) && it.peer_attached() == Some(true));
    wait_for(DRAIN_TIMEOUT, || busy.clone().next().is_none().then_some(()));
    let seconds = DRAIN_TIMEOUT.as_secs();
    busy.map(|(it, _)| format!("process {} still had work in flight after {seconds} s", it.pid))
        .collect()
}
