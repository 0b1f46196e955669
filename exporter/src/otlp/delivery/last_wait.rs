//! The wait for the receiver after a live run.

use std::future::pending;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::{Policy, tell};
use crate::otlp::signal::Signal;

/// A wait shorter than this is not worth a word.
const MOMENT: Duration = Duration::from_millis(500);

pub enum Ending {
    Deadline,
    Interrupted,
}

/// Never comes for a recording, whose receiver may take as long as it keeps taking requests.
pub async fn end_of_wait<S: Signal>(policy: Policy, endpoint: &str) -> Ending {
    if !policy.live {
        return pending().await;
    }
    tokio::select! {
        () = sleep(policy.deadline) => Ending::Deadline,
        Some(()) = interruption::<S>(policy, endpoint) => Ending::Interrupted,
    }
}

/// A signal that killed us now would take the queue along, so it only ends the wait.
async fn interruption<S: Signal>(policy: Policy, endpoint: &str) -> Option<()> {
    let mut interrupt = signal(SignalKind::interrupt()).ok()?;
    let mut terminate = signal(SignalKind::terminate()).ok()?;
    sleep(MOMENT).await;
    let (deadline, item) = (policy.deadline, S::ITEM);
    let fate = if policy.keep_unsent { "keeps in a file" } else { "drops" };
    tell(&format!(
        "waiting up to {deadline:?} for {endpoint}; Ctrl-C {fate} the {item}s that are unsent"
    ));
    tokio::select! {
        received = interrupt.recv() => received,
        received = terminate.recv() => received,
    }
}
