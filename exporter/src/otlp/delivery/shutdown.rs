//! The wait for the receiver after a live run.

use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::watch;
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
    expects_kill: watch::Sender<bool>,
    is_interrupted: watch::Sender<bool>,
}

impl ShutdownWait {
    /// Says that the process may soon be killed, as after SIGTERM. From now on, all that has not
    /// arrived is in a file too.
    pub fn expect_kill(&self) {
        self.expects_kill.send_replace(true);
    }

    /// Ends the wait. A delivery that has yet to begin it gets one second.
    pub fn interrupt(&self) {
        self.is_interrupted.send_replace(true);
    }

    pub(super) async fn kill_is_expected(&self) {
        _ = self.expects_kill.subscribe().wait_for(|it| *it).await;
    }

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
        let mut interruption = self.is_interrupted.subscribe();
        if *interruption.borrow() {
            sleep(MIN_DEADLINE).await;
            return Ending::Interrupted;
        }
        let spent = Duration::from_secs(self.began.get_or_init(Instant::now).elapsed().as_secs());
        let left = deadline.saturating_sub(spent).max(MIN_DEADLINE);
        let interrupted = async {
            sleep(NOTICE_DELAY).await;
            let item = S::ITEM;
            let fate = if policy.keep_unsent { "keeps in a file" } else { "drops" };
            (policy.say)(format!(
                "waiting up to {left:?} for {endpoint}; Ctrl-C {fate} the {item}s that are unsent"
            ));
            _ = interruption.wait_for(|it| *it).await;
        };
        tokio::select! {
            () = sleep(left) => Ending::Deadline,
            () = interrupted => Ending::Interrupted,
        }
    }
}
