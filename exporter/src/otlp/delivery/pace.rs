//! How many requests may be on their way, and when the next may leave.
//!
//! It begins with one. While requests queue up, each prompt answer allows one more, which doubles
//! them with each round trip. Anything that has to be retried brings it back to one, after a pause.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// A receiver that asks for a longer pause gets this one.
const MAX_PAUSE: Duration = Duration::from_secs(24 * 3600);
/// With less than this in the queue, the requests that are allowed are enough.
const BEHIND_BYTES: u64 = 128 << 10;

pub struct Pace {
    pub in_flight: usize,
    pub not_before: Instant,
    most: usize,
    /// An answer that takes longer says that the link is full. More requests would only time out.
    prompt: Duration,
    backoff: Duration,
}

impl Pace {
    /// `timeout` is that of one attempt.
    pub fn new(most: usize, timeout: Duration) -> Self {
        let not_before = Instant::now();
        Self { in_flight: 1, not_before, most, prompt: timeout / 8, backoff: FIRST_BACKOFF }
    }

    /// Takes the final answer to an attempt.
    pub fn answered(&mut self, began: Instant, queued_bytes: u64) {
        // One that left before the pause says nothing of how the receiver is now.
        if began < self.not_before {
            return;
        }
        self.backoff = FIRST_BACKOFF;
        let wants_more = queued_bytes >= BEHIND_BYTES && began.elapsed() < self.prompt;
        let next = if wants_more { self.in_flight + 1 } else { self.in_flight - 1 };
        self.in_flight = next.clamp(1, self.most);
    }

    /// Takes an attempt that is to be repeated, `after` the time that the receiver asked for.
    pub fn pause(&mut self, began: Instant, after: Option<Duration>) {
        let mut pause = after.unwrap_or_default().min(MAX_PAUSE);
        // Requests that fail together count as one failure.
        if began >= self.not_before {
            // The jitter keeps the ranks of a job from coming back all at once.
            pause = pause.max(self.backoff.mul_f32(0.5 + fastrand::f32() / 2.));
            self.backoff = MAX_BACKOFF.min(self.backoff * 2);
        }
        self.in_flight = 1;
        self.not_before = self.not_before.max(Instant::now() + pause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_widens_only_while_requests_queue_up_and_answers_are_prompt() {
        let (mut pace, mut slow) = (Pace::new(4, Duration::MAX), Pace::new(4, Duration::ZERO));
        let widths = [BEHIND_BYTES; 4].into_iter().chain([0; 4]).map(|queued| {
            slow.answered(Instant::now(), queued);
            pace.answered(Instant::now(), queued);
            pace.in_flight
        });
        assert_eq!(Vec::from_iter(widths), [2, 3, 4, 4, 3, 2, 1, 1]);
        assert_eq!(slow.in_flight, 1);
    }

    #[test]
    fn requests_that_fail_together_back_off_once() {
        let mut pace = Pace::new(4, Duration::MAX);
        let began = Instant::now();
        pace.answered(began, BEHIND_BYTES);
        [None, Some(Duration::MAX), None].into_iter().for_each(|after| pace.pause(began, after));
        pace.answered(began, BEHIND_BYTES);
        assert_eq!((pace.in_flight, pace.backoff), (1, 2 * FIRST_BACKOFF));
        assert!(pace.not_before >= began + MAX_PAUSE);
    }
}
