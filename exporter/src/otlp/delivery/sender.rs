//! Sends the queue's requests one after another, and keeps count of what became of them.

use std::time::{Duration, Instant};

use rocspan_collector::sink::Report;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::BoxedPolicy;
use super::outcome::{Outcome, explained};
use super::queue::QueueHandle;
use super::shutdown::{Ending, MIN_DEADLINE, ShutdownWait};
use super::transport::Transport;
use super::unsent::Unsent;
use crate::otlp::signal::{EncodedRequest, Signal, counted};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const NOTICE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Counts {
    arrived: u64,
    retries: u64,
    /// The retries that the receiver asked for.
    throttled: u64,
    splits: u64,
}

pub struct Sender<'a, S> {
    transport: Transport<S>,
    queue: QueueHandle,
    policy: &'a BoxedPolicy,
    /// The policy's, but at least `MIN_DEADLINE`.
    deadline: Duration,
    /// The request that is being sent, or the parts that it was split into. The next is last.
    pending: Vec<EncodedRequest>,
    /// Requests of this many bytes or more are split before they are sent.
    too_large: usize,
    /// Why the last attempt has to be repeated.
    last_error: Option<String>,
    last_notice: Option<Instant>,
    counts: Counts,
    unsent: Unsent,
}

impl<'a, S: Signal> Sender<'a, S> {
    pub fn new(transport: Transport<S>, queue: QueueHandle, policy: &'a BoxedPolicy) -> Self {
        Self {
            transport,
            queue,
            policy,
            deadline: policy.deadline.max(MIN_DEADLINE),
            pending: Vec::new(),
            too_large: usize::MAX,
            last_error: None,
            last_notice: None,
            counts: Counts::default(),
            unsent: Unsent::default(),
        }
    }

    /// `finished` says that no more requests will come. If its other end is dropped, the delivery
    /// was abandoned.
    pub async fn run(mut self, finished: oneshot::Receiver<()>, wait: ShutdownWait) -> Report {
        let (policy, deadline) = (self.policy, self.deadline);
        let endpoint = self.transport.endpoint.to_string();
        let time_is_up = async {
            finished.await.ok()?;
            Some(wait.end::<S>(policy, deadline, &endpoint).await)
        };
        let request_timeout = if policy.live { Duration::MAX } else { deadline };
        let queue = self.queue.shared();
        let back_up = async {
            wait.kill_is_expected().await;
            if policy.keep_unsent {
                queue.back_up::<S>();
            }
            std::future::pending().await
        };
        let ending = tokio::select! {
            () = back_up => None,
            () = self.deliver_all(request_timeout) => Some(Ending::Deadline),
            ending = time_is_up => ending,
        };
        match ending {
            Some(Ending::Deadline) => self.give_up(format!("gave up after {deadline:?}")).await,
            Some(Ending::Interrupted) => self.give_up("interrupted".into()).await,
            None => {}
        }
        self.queue.discard_backup();
        self.report()
    }

    /// Ends when all is delivered, or when one request has taken longer than `request_timeout`.
    async fn deliver_all(&mut self, request_timeout: Duration) {
        while self.take_next().await && timeout(request_timeout, self.deliver_one()).await.is_ok() {
        }
    }

    async fn take_next(&mut self) -> bool {
        if self.pending.is_empty() {
            self.pending.extend(self.queue.pop().await);
        }
        !self.pending.is_empty()
    }

    /// Sends the last of `pending` until it is accepted or refused. It stays in `pending` if this
    /// future is dropped, so that `give_up` counts it.
    async fn deliver_one(&mut self) {
        let mut backoff = FIRST_BACKOFF;
        while let Some(request) = self.pending.last().cloned() {
            if request.body.len() >= self.too_large && self.split(&request) {
                continue;
            }
            match self.transport.attempt(&request).await {
                Outcome::Retry { after, why } => {
                    self.note_retry(&why, after.is_some());
                    // The jitter keeps the ranks of a job from coming back all at once.
                    sleep(
                        after.unwrap_or_default().max(backoff.mul_f32(0.5 + fastrand::f32() / 2.)),
                    )
                    .await;
                    backoff = MAX_BACKOFF.min(backoff * 2);
                    continue;
                }
                Outcome::TooLarge(_) if self.split(&request) => {
                    // Most requests are of nearly one size, so those just below would fail too.
                    self.too_large = self.too_large.min(request.body.len() / 4 * 3);
                    continue;
                }
                Outcome::TooLarge(why) | Outcome::Refused(why) => {
                    self.fail(request.items, &why);
                    self.keep(&request);
                }
                Outcome::Accepted { rejected, why } => {
                    let rejected = rejected.min(request.items);
                    self.counts.arrived += request.items - rejected;
                    self.queue.settle(request.items - rejected);
                    self.fail(rejected, &explained("rejected by the receiver".into(), &why));
                }
            }
            self.last_error = None;
            self.pending.pop();
            return;
        }
    }

    fn split(&mut self, request: &EncodedRequest) -> bool {
        let Some([first, second]) = request.halves::<S>() else { return false };
        self.pending.pop();
        self.pending.extend([second, first]);
        self.counts.splits += 1;
        true
    }

    fn note_retry(&mut self, why: &str, throttled: bool) {
        self.counts.retries += 1;
        self.counts.throttled += u64::from(throttled);
        let why = self.transport.endpoint.printable(why);
        let deadline = self.deadline;
        let end = if self.policy.live { " after the run ends" } else { "" };
        self.notice(&format!("{why}; trying again for up to {deadline:?}{end}"));
        self.last_error = Some(why);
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

    fn keep(&mut self, request: &EncodedRequest) {
        if self.policy.keep_unsent {
            self.unsent.keep::<S>(request);
        }
    }

    /// Tells the user now, unless they were told within `NOTICE_INTERVAL`.
    fn notice(&mut self, text: &str) {
        if self.last_notice.is_none_or(|last| last.elapsed() >= NOTICE_INTERVAL) {
            self.last_notice = Some(Instant::now());
            let (item, endpoint) = (S::ITEM, &self.transport.endpoint);
            (self.policy.say)(format!("cannot send {item}s to {endpoint}: {text}"));
        }
    }

    async fn give_up(&mut self, gave_up: String) {
        let why = explained(gave_up, self.last_error.as_deref().unwrap_or_default());
        while self.take_next().await
            && let Some(request) = self.pending.pop()
        {
            self.queue.fail(request.items, why.clone());
            self.keep(&request);
        }
    }

    fn report(&self) -> Report {
        let endpoint = &self.transport.endpoint;
        let Counts { arrived, retries, throttled, splits } = self.counts;
        let mut report = Report::default();
        if arrived > 0 {
            report.written.push(format!("{} to {endpoint}", counted::<S>(arrived)));
        }
        if retries + splits > 0 {
            report.notes.push(format!(
                "requests to {endpoint}: {retries} retried, {throttled} throttled, {splits} split for size"
            ));
        }
        report.failures = self.queue.failures().lines::<S>(endpoint);
        report.failures.extend(self.unsent.lines::<S>());
        report
    }
}
