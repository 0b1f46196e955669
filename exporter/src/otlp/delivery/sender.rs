//! Sends the queue's requests, and keeps count of what became of them.
//!
//! Requests leave in their order. One that is to be repeated leaves before any that is newer.

use std::sync::Arc;
use std::time::Duration;

use rocspan_collector::sink::Report;
use tokio::sync::oneshot;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};

use super::BoxedPolicy;
use super::outcome::{Outcome, explained};
use super::pace::Pace;
use super::queue::QueueHandle;
use super::shutdown::{Ending, MIN_DEADLINE, ShutdownWait};
use super::transport::Transport;
use super::unsent::Unsent;
use crate::otlp::signal::{EncodedRequest, Signal, counted};

const NOTICE_INTERVAL: Duration = Duration::from_secs(60);
/// No further request is taken from the queue while those that were hold this much.
const MAX_TAKEN_BYTES: usize = 24 << 20;

#[derive(Default)]
struct Counts {
    arrived: u64,
    retries: u64,
    /// The retries that the receiver asked for.
    throttled: u64,
    splits: u64,
}

/// A request that has left the queue, and has not been accepted or refused.
struct Taken {
    request: EncodedRequest,
    /// The attempt that is under way, and when it began.
    attempt: Option<(task::Id, Instant)>,
}

pub struct Sender<'a, S> {
    transport: Arc<Transport<S>>,
    queue: QueueHandle,
    policy: &'a BoxedPolicy,
    /// The policy's, but at least `MIN_DEADLINE`.
    deadline: Duration,
    /// The oldest first.
    taken: Vec<Taken>,
    /// Since when the first of those has been the first.
    first_since: Instant,
    attempts: JoinSet<Outcome>,
    pace: Pace,
    /// Requests of this many bytes or more are split before they are sent.
    too_large: usize,
    /// Why an attempt last had to be repeated, and whether the oldest request has ended since.
    last_error: Option<String>,
    has_recovered: bool,
    /// What the receiver last said of a request that it took whole.
    warning: Option<String>,
    last_notice: Option<Instant>,
    counts: Counts,
    unsent: Unsent,
}

impl<'a, S: Signal> Sender<'a, S> {
    pub fn new(transport: Transport<S>, queue: QueueHandle, policy: &'a BoxedPolicy) -> Self {
        Self {
            pace: Pace::new(S::MAX_IN_FLIGHT, transport.endpoint.timeout),
            transport: Arc::new(transport),
            queue,
            policy,
            deadline: policy.deadline.max(MIN_DEADLINE),
            taken: Vec::new(),
            first_since: Instant::now(),
            attempts: JoinSet::new(),
            too_large: usize::MAX,
            last_error: None,
            has_recovered: false,
            warning: None,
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
        let ending = tokio::select! {
            () = self.deliver_all(&wait) => Some(Ending::Deadline),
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

    /// Ends when all is delivered or, unless the source is live, when the oldest request has waited
    /// for the deadline. If this future is dropped, `give_up` finds the rest in `taken`.
    async fn deliver_all(&mut self, wait: &ShutdownWait) {
        let (mut is_drained, mut may_back_up) = (false, self.policy.keep_unsent);
        while !(is_drained && self.taken.is_empty()) {
            let is_paused = Instant::now() < self.pace.not_before;
            if !is_paused {
                self.start_attempts();
            }
            let bytes: usize = self.taken.iter().map(|it| it.request.body.len()).sum();
            let has_room = self.taken.len() < self.pace.in_flight && bytes < MAX_TAKEN_BYTES;
            let left = self.deadline.saturating_sub(self.first_since.elapsed());
            let has_deadline = !self.policy.live && !self.taken.is_empty();
            tokio::select! {
                biased;
                () = wait.kill_is_expected(), if may_back_up => {
                    may_back_up = false;
                    self.queue.back_up::<S>(self.taken.iter().map(|it| it.request.clone()));
                }
                Some(ended) = self.attempts.join_next_with_id() => match ended {
                    Ok((attempt, outcome)) => self.conclude(attempt, outcome),
                    Err(panicked) => std::panic::resume_unwind(panicked.into_panic()),
                },
                next = self.queue.pop(), if has_room && !is_drained => {
                    if self.taken.is_empty() {
                        self.first_since = Instant::now();
                    }
                    is_drained = next.is_none();
                    self.taken.extend(next.map(|request| Taken { request, attempt: None }));
                }
                () = sleep_until(self.pace.not_before), if is_paused => {}
                () = sleep(left), if has_deadline => return,
            }
        }
    }

    fn start_attempts(&mut self) {
        while self.attempts.len() < self.pace.in_flight
            && let Some(index) = self.taken.iter().position(|it| it.attempt.is_none())
        {
            let request = self.taken[index].request.clone();
            if request.body.len() < self.too_large || !self.split(index) {
                let transport = self.transport.clone();
                let task = self.attempts.spawn(async move { transport.attempt(&request).await });
                self.taken[index].attempt = Some((task.id(), Instant::now()));
            }
        }
    }

    fn conclude(&mut self, attempt: task::Id, outcome: Outcome) {
        let found = self.taken.iter_mut().enumerate().find_map(|(index, taken)| {
            Some((index, taken.attempt.take_if(|(id, _)| *id == attempt)?.1))
        });
        let Some((index, began)) = found else { return };
        let request = self.taken[index].request.clone();
        match outcome {
            Outcome::Retry { after, why } => {
                self.note_retry(&why, after.is_some());
                return self.pace.pause(began, after);
            }
            Outcome::TooLarge(_) if self.split(index) => {
                // Most requests are of nearly one size, so those just below would fail too.
                self.too_large = self.too_large.min(request.body.len() / 4 * 3);
                return;
            }
            Outcome::TooLarge(why) | Outcome::Refused(why) => {
                self.fail(request.items, &why);
                self.keep(&request);
            }
            Outcome::Accepted { rejected, why } => {
                let rejected = rejected.min(request.items);
                self.counts.arrived += request.items - rejected;
                self.queue.settle(request.items - rejected);
                if rejected > 0 {
                    self.fail(rejected, &explained("rejected by the receiver".into(), &why));
                } else if !why.is_empty() {
                    self.warning = Some(self.transport.endpoint.printable(&why));
                }
            }
        }
        self.pace.answered(began, self.queue.bytes());
        self.taken.remove(index);
        if index == 0 {
            (self.first_since, self.has_recovered) = (Instant::now(), true);
        }
        if self.taken.is_empty() {
            self.queue.empty_backup_if_idle();
        }
    }

    fn split(&mut self, index: usize) -> bool {
        let Some(halves) = self.taken[index].request.halves::<S>() else { return false };
        self.taken.splice(index..=index, halves.map(|request| Taken { request, attempt: None }));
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
        (self.last_error, self.has_recovered) = (Some(why), false);
    }

    fn fail(&mut self, items: u64, why: &str) {
        let why = self.transport.endpoint.printable(why);
        if self.policy.live {
            self.notice(&why);
        }
        self.queue.fail(items, why);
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
        self.attempts.abort_all();
        let error = self.last_error.as_deref().filter(|_| !self.has_recovered);
        let why = explained(gave_up, error.unwrap_or_default());
        let mut taken = std::mem::take(&mut self.taken).into_iter().map(|it| it.request);
        while let Some(request) = match taken.next() {
            None => self.queue.pop().await,
            request => request,
        } {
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
            let counts =
                format!("{retries} retried, {throttled} throttled, {splits} split for size");
            let reason = self.last_error.as_ref().map(|why| format!("; last retried for: {why}"));
            report
                .notes
                .push(format!("requests to {endpoint}: {counts}{}", reason.unwrap_or_default()));
        }
        report.notes.extend(self.warning.as_ref().map(|said| format!("{endpoint} warns: {said}")));
        report.failures = self.queue.failures().lines::<S>(endpoint);
        report.failures.extend(self.unsent.lines::<S>());
        report
    }
}
