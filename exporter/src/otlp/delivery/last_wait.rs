//! The wait for the receiver after a live run.

use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::Policy;
use crate::otlp::signal::Signal;

/// A wait shorter than this is not worth a word.
const MOMENT: Duration = Duration::from_millis(500);
/// Even with no time to wait, a receiver that is there gets a chance.
pub const SHORTEST_DEADLINE: Duration = Duration::from_secs(1);

pub enum Ending {
    Deadline,
    Interrupted,
}

/// The one wait of all deliveries that hold a clone of it. They finish one after another, so the
/// deadline counts from the first, and an interruption ends the wait of the later ones too.
#[derive(Clone, Debug, Default)]
pub struct LastWait {
    began: Arc<OnceLock<Instant>>,
    interrupted: Arc<AtomicBool>,
}

impl LastWait {
    /// Never comes for a recording, whose receiver may take as long as it keeps taking requests.
    pub(super) async fn end<S: Signal>(&self, policy: Policy, endpoint: &str) -> Ending {
        if !policy.live {
            return pending().await;
        }
        let spent = Duration::from_secs(self.began.get_or_init(Instant::now).elapsed().as_secs());
        let left = policy.deadline.saturating_sub(spent).max(SHORTEST_DEADLINE);
        let (deadline, ending) = match self.interrupted.load(Relaxed) {
            true => (SHORTEST_DEADLINE, Ending::Interrupted),
            false => (left, Ending::Deadline),
        };
        tokio::select! {
            () = sleep(deadline) => ending,
            Some(()) = interruption::<S>(Policy { deadline, ..policy }, endpoint) => {
                self.interrupted.store(true, Relaxed);
                Ending::Interrupted
            }
        }
    }
}

/// A signal that killed us now would take the queue along, so it only ends the wait.
async fn interruption<S: Signal>(policy: Policy, endpoint: &str) -> Option<()> {
    let mut interrupt = signal(SignalKind::interrupt()).ok()?;
    let mut terminate = signal(SignalKind::terminate()).ok()?;
    sleep(MOMENT).await;
    let (deadline, item) = (policy.deadline, S::ITEM);
    let fate = if policy.keep_unsent { "keeps in a file" } else { "drops" };
    (policy.say)(format!(
        "waiting up to {deadline:?} for {endpoint}; Ctrl-C {fate} the {item}s that are unsent"
    ));
    tokio::select! {
        received = interrupt.recv() => received,
        received = terminate.recv() => received,
    }
}
