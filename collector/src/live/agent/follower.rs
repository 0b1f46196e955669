//! Keeps one process in a session, from its mailbox's discovery to its end or the agent's.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use rocspan_wire::mailbox::{Mailbox, State};

use super::origin::Origin;
use super::shared_sink::SharedSink;
use super::{Shared, lock};
use crate::live::attach::Refusal;
use crate::live::attach::connect::{claim_mailbox, dismiss};
use crate::live::ipc::SharedMemory;
use crate::live::process::Process;
use crate::live::{Capture, Recorder, Settings};
use crate::sink::Sink;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A process can put any number of notes into its rings. The log takes so many.
const MAX_NOTES: usize = 8;

pub enum Ending {
    /// The mailbox is not ready, or another rocspan has it for now.
    NotYet,
    Over,
}

pub fn run<S: Sink + 'static>(
    shared: &Arc<Shared<S>>,
    process: Process,
    found: SharedMemory,
    origin: Origin,
) -> Ending {
    if !has(process, found) {
        return Ending::Over;
    }
    let followed = match claim_mailbox(found.id) {
        Ok(Some(mailbox)) => follow(shared, process, &mailbox, origin),
        Ok(None) | Err(Refusal::Busy) => return Ending::NotYet,
        Err(why) => Err(why),
    };
    match followed {
        Err(Refusal::OtherBuild) => (shared.say)(format!(
            "cannot follow process {}: its probe is from another build of rocspan",
            process.pid
        )),
        Err(why) => (shared.say)(format!("cannot follow process {}: {why}", process.pid)),
        Ok(()) => {}
    }
    Ending::Over
}

/// A segment outlives its maker, whose ID may have gone to someone else's process since.
fn has(process: Process, mailbox: SharedMemory) -> bool {
    // Only the same user or root can open the mailbox, but a process may hide its maps from its user.
    let is_mapped = process.maps().ok().filter(|maps| !maps.is_empty()).map_or_else(
        || process.user() == Some(mailbox.user),
        |maps| maps.iter().any(|mapping| mapping.shared_memory() == Some(mailbox.id)),
    );
    is_mapped && !process.has_other("ipc")
}

fn follow<S: Sink + 'static>(
    shared: &Arc<Shared<S>>,
    process: Process,
    mailbox: &Mailbox,
    origin: Origin,
) -> Result<(), Refusal> {
    let user = origin.user;
    let (pid, description) = (process.pid, origin.to_string());
    let settings = Settings { guest: Some(pid), ..shared.settings.clone() };
    let recorder = Recorder::start(settings, SharedSink::new(shared.clone(), origin))
        .map_err(|error| Refusal::System("cannot make its session", io::Error::other(error)))?;
    let admitted = recorder.segment.admit(user);
    admitted.map_err(|error| Refusal::System("cannot share the rings with it", error))?;
    let gap = if mailbox.is_awaited() {
        ""
    } else {
        "; it was running already, so its earlier work is not counted"
    };
    mailbox.call(&recorder.segment.address(), shared.settings.capture);

    let goes_on = || {
        let is_there = mailbox.peer_attached() == Some(true) && process.is_alive();
        is_there && !shared.is_stopping() && !recorder.pipeline.is_finished()
    };
    // A process that is stopped answers when it goes on.
    while mailbox.is(State::Called) && goes_on() {
        mailbox.wait_while(State::Called, Some(POLL_INTERVAL));
        thread::sleep(Duration::from_millis(1));
    }
    let is_refused = mailbox.is(State::Refused);
    if !is_refused {
        (shared.say)(format!("following {description}{gap}"));
    }
    while !is_refused && goes_on() {
        thread::park_timeout(POLL_INTERVAL);
    }
    recorder.set_capture(Capture::NOTHING);
    dismiss([(&process, mailbox)].into_iter()).into_iter().for_each(shared.say);
    let (_, outcome) = recorder.stop();
    if is_refused {
        return Err(Refusal::CannotJoin);
    }

    let mut account = outcome.account;
    let gaps = std::mem::take(&mut account.gaps).into_iter();
    let failure = outcome.failure.map(|failure| failure.to_string());
    for note in failure.into_iter().chain(gaps).chain(outcome.notes).take(MAX_NOTES) {
        (shared.say)(format!("process {pid}: {:.300}", note.replace('\n', " ")));
    }
    let (records, lost) = (account.records_out(), account.records_lost());
    (shared.say)(format!("left process {pid}: records {records}; lost {lost}"));
    // A process names its own causes of loss, so they would pile up here.
    account.lost.clear();
    account.lost.extend((lost > 0).then(|| ("see each process".into(), lost)));
    *lock(&shared.account) += &account;
    Ok(())
}
