//! The periods in which a session records.

use std::collections::VecDeque;
use std::time::Duration;

use rocspan_wire::now;
use rocspan_wire::segment::Segment;

use crate::record::{Interval, Nanos};

/// Wait for `delay`, record for `length`, and do both `repeat` times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// How long to wait each time.
    pub delay: Duration,
    /// How long to record each time.
    pub length: Duration,
    /// How often. 0 is without end.
    pub repeat: u32,
}

/// The pauses between the periods.
#[derive(Default)]
pub struct Pauses {
    /// Those that have ended since the last [`Schedule::take_pauses`].
    pub over: Vec<Interval>,
    /// The start of the current one, if the session is paused.
    pub since: Option<Nanos>,
}

/// Pauses and resumes a session. A pause is noted from just before it takes effect until just
/// after, so no call outside one is missing.
pub struct Schedule {
    /// The first is the one that is being waited for or recorded.
    periods: VecDeque<Period>,
    /// When the next switch is due, if there is one.
    due: Option<Nanos>,
    pauses: Pauses,
}

impl Schedule {
    /// Starts the first period's delay. With no periods, the session is never paused.
    pub fn start(periods: &[Period], session: &Segment) -> Self {
        let periods = periods.iter().copied().collect();
        let mut schedule = Self { periods, due: None, pauses: Pauses::default() };
        if !schedule.periods.is_empty() {
            schedule.await_next(now(), session);
        }
        schedule
    }

    /// Makes the next switch if it is due, and returns how long it is until another is.
    pub fn follow(&mut self, session: &Segment) -> Duration {
        if let Some(due) = self.due.filter(|due| *due <= now()) {
            match self.pauses.since.take() {
                Some(since) => {
                    session.set_paused(false);
                    self.pauses.over.push(Interval::new(since, now()));
                    self.due = self.periods.front().map(|period| after(due, period.length));
                }
                None => {
                    self.periods.pop_front_if(|period| {
                        let before = period.repeat;
                        period.repeat = before.saturating_sub(1);
                        before == 1
                    });
                    self.await_next(due, session);
                }
            }
        }
        self.due.map_or(Duration::MAX, |due| Duration::from_nanos(due.saturating_sub(now())))
    }

    pub fn take_pauses(&mut self) -> Pauses {
        Pauses { over: std::mem::take(&mut self.pauses.over), since: self.pauses.since }
    }

    fn await_next(&mut self, from: Nanos, session: &Segment) {
        match self.periods.front() {
            Some(period) if period.delay.is_zero() => self.due = Some(after(from, period.length)),
            next => {
                self.due = next.map(|period| after(from, period.delay));
                self.pauses.since = Some(now());
                session.set_paused(true);
            }
        }
    }
}

fn after(time: Nanos, wait: Duration) -> Nanos {
    time.saturating_add(wait.as_nanos().try_into().unwrap_or(Nanos::MAX))
}

#[cfg(test)]
mod tests {
    use rocspan_wire::capture::Capture;

    use super::*;

    #[test]
    fn each_repeat_waits_again_and_the_last_pause_lasts() {
        let period = |delay, repeat| {
            let (delay, length) = (Duration::from_millis(delay), Duration::from_millis(2));
            Period { delay, length, repeat }
        };
        let reader = Segment::create(0, Capture::RUNTIME).unwrap();
        let (session, start) = (reader.segment(), now());
        let mut schedule = Schedule::start(&[period(0, 2), period(3, 2), period(5, 1)], session);
        assert!(!session.is_paused());
        while schedule.follow(session) != Duration::MAX {}

        let Pauses { over, since } = schedule.take_pauses();
        let switches = over.iter().flat_map(|pause| [pause.start, pause.end]).chain(since);
        let due_ms = [4, 7, 9, 12, 14, 19, 21];
        assert_eq!(switches.clone().count(), due_ms.len());
        assert!(switches.zip(due_ms).all(|(time, due)| time >= start + due * 1_000_000));
        assert!(session.is_paused());
    }
}
