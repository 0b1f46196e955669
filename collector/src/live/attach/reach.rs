//! Gets hold of one process's probe, and loads one if it has none.

use std::io;
use std::time::Duration;

use rocspan_wire::mailbox::{Mailbox, State};
use rocspan_wire::segment;

use super::process::{
    Mapping, Process, {self},
};
use super::{Refusal, inject, wait_for};

const PROBE: [&str; 1] = ["librocspan"];
const ROCM: [&str; 4] =
    ["libamdhip64", "libhsa-runtime64", "libroctx64", "librocprofiler-sdk-roctx"];
/// A probe needs a moment to go back to sleep after its last caller.
const LONGEST_BUSY: Duration = Duration::from_secs(3);

pub enum Reached {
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
pub fn reach(process: Process, mailboxes: &[(u32, i32)]) -> Result<Reached, Refusal> {
    if let Some(mailbox) = claim(process, mailboxes)? {
        return Ok(Reached::Claimed(mailbox));
    }
    let maps = process.maps().map_err(|_| inject::why_forbidden(process))?;
    let has = |names: &[&str]| maps.iter().any(|mapping: &Mapping| mapping.is_of(names));
    if !has(&PROBE) && !has(&ROCM) {
        return Ok(Reached::Unrelated);
    }
    if process.has_other_ipc() {
        return Err(Refusal::Container(process.pid));
    }
    if has(&PROBE) {
        let is_traced = process.has_variable(segment::VARIABLE) && has(&["SYSV"]);
        return if is_traced { Err(Refusal::UnderRun) } else { Ok(Reached::NotYet) };
    }
    let claimed = inject::load_probe(process, &maps, || claim(process, &process::mailboxes()))?;
    Ok(Reached::Injected(claimed))
}

fn claim(process: Process, mailboxes: &[(u32, i32)]) -> Result<Option<Mailbox>, Refusal> {
    let Some(&(_, id)) = mailboxes.iter().find(|(maker, _)| *maker == process.pid) else {
        return Ok(None);
    };
    // It is let go between tries: a probe goes back to sleep only when it is alone.
    let attempt = || match Mailbox::open(id) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Some(Err(Refusal::Stranger))
        }
        Ok(Some(mailbox)) if !mailbox.is_compatible() => Some(Err(Refusal::OtherBuild)),
        Ok(Some(mailbox)) => {
            mailbox.advance(State::Asleep, State::Claimed).then_some(Ok(Some(mailbox)))
        }
        Ok(None) | Err(_) => Some(Ok(None)),
    };
    wait_for(LONGEST_BUSY, attempt).unwrap_or(Err(Refusal::Busy))
}
