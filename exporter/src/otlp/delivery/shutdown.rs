//! The wait for the receiver after a live run.

use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::BoxedPolicy;
use crate::otlp::signal::Signal;

/// The user is told of a wait only once it has lasted this long.
const NOTICE_DELAY: Duration = Duration::from_millis(500);
/// Even with a deadline of zero, a receiver that is up gets this long to answer.
pub const MIN_DEADLINE: Duration = Duration::from_secs(1);

pub enum Ending {
    Deadline,
    Interrupted,
}

/// The wait after a live run, shared by the deliveries that hold a clone. They finish one after
/// another, so the deadline counts from the first, and an interruption ends the later waits too.
#[derive(Clone, Debug, Default)]
pub struct ShutdownWait {
    began: Arc<OnceLock<Instant>>,
    interrupted: Arc<AtomicBool>,
}

impl ShutdownWait {
    /// Resolves when it is time to give up. For a recording that is never: there, each request has
    /// its own deadline.
    pub(super) async fn end<S: Signal>(
        &self,
        policy: &BoxedPolicy,
        deadline: Duration,
        endpoint: &str,
    ) -> Ending {
        if !policy.live {
            return pending().await;
        }
        let spent = Duration::from_secs(self.began.get_or_init(Instant::now).elapsed().as_secs());
        let left = deadline.saturating_sub(spent).max(MIN_DEADLINE);
        let (deadline, ending) = if self.interrupted.load(Relaxed) {
            (MIN_DEADLINE, Ending::Interrupted)
        } else {
            (left, Ending::Deadline)
        };
        tokio::select! {
            () = sleep(deadline) => ending,
            Some(()) = interruption::<S>(policy, deadline, endpoint) => {
                self.interrupted.store(true, Relaxed);
                Ending::Interrupted
            }
        }
    }
}

/// Resolves at SIGINT or SIGTERM. Their default action would kill the process and lose the queue.
async fn interruption<S: Signal>(
    policy: &BoxedPolicy,
    deadline: Duration,
    endpoint: &str,
) -> Option<()> {
    let mut interrupt = signal(SignalKind::interrupt()).ok()?;
    let mut terminate = signal(SignalKind::terminate()).ok()?;
    sleep(NOTICE_DELAY).await;
    let item = S::ITEM;
    let fate = if policy.keep_unsent { "keeps in a file" } else { "drops" };
    (policy.say)(format!(
        "waiting up to {deadline:?} for {endpoint}; Ctrl-C {fate} the {item}s that are unsent"
    ));
    tokio::select! {
        received = interrupt.recv() => received,
        received = terminate.recv() => received,
    }
}
