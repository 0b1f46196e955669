//! The pauses of one process.

use super::Out;
use crate::record::{Event, Interval, Nanos, Pause, PauseCause};

/// Threads report the program's pauses and resumptions in any order.
#[derive(Default)]
pub struct Pauses {
    process_start: Nanos,
    /// The starts of the program's latest pause, and of the latest one that is over.
    begun: Nanos,
    over: Nanos,
}

impl Pauses {
    pub fn new(process_start: Nanos) -> Self {
        Self { process_start, ..Self::default() }
    }

    pub fn pause(&mut self, since: Nanos) {
        self.begun = self.begun.max(since);
    }

    pub fn resume(&mut self, time: Interval, out: &mut Out) {
        self.over = self.over.max(time.start);
        self.send(time, PauseCause::Program, out);
    }

    /// Ends the pauses that are still open. `scheduled` is the start of the session's, if any.
    pub fn end(&self, scheduled: Option<Nanos>, time: Nanos, out: &mut Out) {
        let own = (self.begun > self.over).then_some(self.begun);
        for (since, cause) in [(own, PauseCause::Program), (scheduled, PauseCause::Schedule)] {
            if let Some(since) = since {
                self.send(Interval::new(since, time), cause, out);
            }
        }
    }

    /// Sends the part that lies within the process's life.
    pub fn send(&self, time: Interval, cause: PauseCause, out: &mut Out) {
        let time = Interval::new(time.start.max(self.process_start), time.end);
        if time.duration() > 0 {
            out.push(Event::Pause(Pause { time, cause }));
        }
    }
}
