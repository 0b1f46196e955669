//! Connects to one process's probe, and loads one if it has none.

use std::io;
use std::time::Duration;

use rocspan_wire::mailbox::{Mailbox, State};

use super::{Refusal, inject, wait_for};
use crate::live::process::{self, Mapping, PROBE, Process, ROCM};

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

/// `mailboxes` is what [`process::mailboxes`] gave a moment ago.
pub fn connect(process: Process, mailboxes: &[(u32, i32)]) -> Result<Connection, Refusal> {
    if let Some(mailbox) = claim(process, mailboxes)? {
        return Ok(Connection::Claimed(mailbox));
    }
    let maps = process.maps().map_err(|_| inject::why_forbidden(process))?;
    let has = |names: &[&str]| maps.iter().any(|mapping: &Mapping| mapping.is_of(names));
    if !has(&PROBE) && !has(&ROCM) {
        return Ok(Connection::Unrelated);
    }
    if process.has_other("ipc") {
        return Err(Refusal::Container(process.pid));
    }
    if has(&PROBE) {
        let is_traced = process.session().is_some_and(|it| !it.is_empty())
            && maps.iter().any(Mapping::is_system_v);
        return if is_traced { Err(Refusal::UnderRun) } else { Ok(Connection::NotYet) };
    }
    let claimed = inject::load_probe(process, &maps, || claim(process, &process::mailboxes()))?;
    Ok(Connection::Injected(claimed))
}

fn claim(process: Process, mailboxes: &[(u32, i32)]) -> Result<Option<Mailbox>, Refusal> {
    let Some(&(_, id)) = mailboxes.iter().find(|(maker, _)| *maker == process.pid) else {
        return Ok(None);
    };
    // The mailbox is closed between tries: a probe goes dormant only when nobody else has it open.
    let attempt = || match Mailbox::open(id) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Some(Err(Refusal::OtherUser))
        }
        Ok(Some(mailbox)) if !mailbox.is_compatible() => Some(Err(Refusal::OtherBuild)),
        Ok(Some(mailbox)) => {
            mailbox.advance(State::Asleep, State::Claimed).then_some(Ok(Some(mailbox)))
        }
        Ok(None) | Err(_) => Some(Ok(None)),
    };
    wait_for(BUSY_TIMEOUT, attempt).unwrap_or(Err(Refusal::Busy))
}
