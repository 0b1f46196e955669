//! Sends the queue's requests one after another, and keeps count of what became of them.

use std::time::{Duration, Instant};

use rocspan_collector::sink::Report;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::Policy;
use super::answer::{Answer, explained};
use super::last_wait::{Ending, LastWait, SHORTEST_DEADLINE};
use super::queue::End;
use super::transport::Transport;
use super::unsent::Unsent;
use crate::otlp::signal::{Parcel, Signal, counted};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Tally {
    arrived: u64,
    retries: u64,
    /// The retries that the receiver asked for.
    throttled: u64,
    splits: u64,
}

pub struct Courier<S> {
    transport: Transport<S>,
    queue: End,
    policy: Policy,
    /// The request in hand, or its pieces, the next one last.
    pieces: Vec<Parcel>,
    /// The size of the smallest request that was too large.
    too_large: usize,
    /// Why the last attempt has to be repeated.
    trouble: Option<String>,
    last_notice: Option<Instant>,
    tally: Tally,
    unsent: Unsent,
}

impl<S: Signal> Courier<S> {
    pub fn new(transport: Transport<S>, queue: End, mut policy: Policy) -> Self {
        policy.deadline = policy.deadline.max(SHORTEST_DEADLINE);
        let (pieces, trouble, last_notice, tally, unsent) = Default::default();
        let too_large = usize::MAX;
        Self { transport, queue, policy, pieces, too_large, trouble, last_notice, tally, unsent }
    }

    /// `finished` says that no more requests will come; if it is dropped, nobody cares any more.
    pub async fn run(mut self, finished: oneshot::Receiver<()>, wait: LastWait) -> Report {
        let (policy, endpoint) = (self.policy, self.transport.endpoint.to_string());
        let time_is_up = async {
            finished.await.ok()?;
            Some(wait.end::<S>(policy, &endpoint).await)
        };
        let patience = if policy.live { Duration::MAX } else { policy.deadline };
        let ending = tokio::select! {
            () = self.deliver_all(patience) => Some(Ending::Deadline),
            ending = time_is_up => ending,
        };
        match ending {
            Some(Ending::Deadline) => {
                self.give_up(format!("gave up after {:?}", policy.deadline)).await
            }
            Some(Ending::Interrupted) => self.give_up("interrupted".into()).await,
            None => {}
        }
        self.report()
    }

    /// Ends when all is delivered, or when one request has taken longer than `patience`.
    async fn deliver_all(&mut self, patience: Duration) {
        while self.take_next().await && timeout(patience, self.deliver_one()).await.is_ok() {}
    }

    async fn take_next(&mut self) -> bool {
        if self.pieces.is_empty() {
            self.pieces.extend(self.queue.pop().await);
        }
        !self.pieces.is_empty()
    }

    /// Settles the last of `pieces`, which stays there if this is cut short.
    async fn deliver_one(&mut self) {
        let mut pause = FIRST_PAUSE;
        while let Some(parcel) = self.pieces.last().cloned() {
            if parcel.body.len() >= self.too_large && self.split(&parcel) {
                continue;
            }
            match self.transport.attempt(&parcel).await {
                Answer::Later { after, why } => {
                    self.note_retry(&why, after.is_some());
                    // The jitter keeps the ranks of a job from coming back all at once.
                    sleep(after.unwrap_or_default().max(pause.mul_f32(0.5 + fastrand::f32() / 2.)))
                        .await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                    continue;
                }
                Answer::TooLarge(_) if self.split(&parcel) => {
                    // Most requests are of nearly one size, so those just below would fail too.
                    self.too_large = self.too_large.min(parcel.body.len() / 4 * 3);
                    continue;
                }
                Answer::TooLarge(why) | Answer::Refused(why) => {
                    self.fail(parcel.items, &why);
                    self.keep(&parcel);
                }
                Answer::Taken { rejected, why } => {
                    let rejected = rejected.min(parcel.items);
                    self.tally.arrived += parcel.items - rejected;
                    self.queue.settle(parcel.items - rejected);
                    self.fail(rejected, &explained("rejected by the receiver".into(), &why));
                }
            }
            self.trouble = None;
            self.pieces.pop();
            return;
        }
    }

    fn split(&mut self, parcel: &Parcel) -> bool {
        let Some([first, second]) = parcel.halves::<S>() else { return false };
        self.pieces.pop();
        self.pieces.extend([second, first]);
        self.tally.splits += 1;
        true
    }

    fn note_retry(&mut self, why: &str, throttled: bool) {
        self.tally.retries += 1;
        self.tally.throttled += u64::from(throttled);
        let why = self.transport.endpoint.printable(why);
        let Policy { live, deadline, .. } = self.policy;
        let end = if live { " after the run ends" } else { "" };
        self.notice(&format!("{why}; trying again for up to {deadline:?}{end}"));
        self.trouble = Some(why);
    }

    fn fail(&mut self, items: u64, why: &str) {
        if items > 0 {
            let why = self.transport.endpoint.printable(why);
            if self.policy.live {
                self.notice(&why);
            }
            self.queue.fail(items, why);
        }
    }

    fn keep(&mut self, parcel: &Parcel) {
        if self.policy.keep_unsent {
            self.unsent.keep::<S>(parcel);
        }
    }

    /// Tells the user now, and at most once a minute.
    fn notice(&mut self, text: &str) {
        if self.last_notice.is_none_or(|last| last.elapsed() >= Duration::from_secs(60)) {
            self.last_notice = Some(Instant::now());
            let (item, endpoint) = (S::ITEM, &self.transport.endpoint);
            (self.policy.say)(format!("cannot send {item}s to {endpoint}: {text}"));
        }
    }

    async fn give_up(&mut self, gave_up: String) {
        let why = explained(gave_up, self.trouble.as_deref().unwrap_or_default());
        while self.take_next().await
            && let Some(parcel) = self.pieces.pop()
        {
            self.queue.fail(parcel.items, why.clone());
            self.keep(&parcel);
        }
    }

    fn report(&self) -> Report {
        let endpoint = &self.transport.endpoint;
        let Tally { arrived, retries, throttled, splits } = self.tally;
        let mut report = Report::default();
        if arrived > 0 {
            report.written.push(format!("{} to {endpoint}", counted::<S>(arrived)));
        }
        if retries + splits > 0 {
            report.notes.push(format!(
                "requests to {endpoint}: {retries} retried, {throttled} throttled, {splits} split for size"
            ));
        }
        for (cause, count) in self.queue.failures() {
            let items = counted::<S>(count);
            report.failures.push(format!("{items} did not arrive at {endpoint}: {cause}"));
        }
        report.failures.extend(self.unsent.lines::<S>());
        report
    }
}
