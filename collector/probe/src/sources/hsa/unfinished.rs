//! Tells the session what each GPU has yet to finish.
//!
//! That is read from the signals themselves, so it holds whichever records were lost.

use std::time::{Duration, Instant};

use rocspan_wire::records::Unfinished;

use super::pending::{BATCH_BYTES, Pending};
use super::{borrowed, queues};
use crate::base::output;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Reporter {
    /// The GPUs that had unfinished work in the last report.
    gpus: Vec<Unfinished>,
    reported: Instant,
}

impl Reporter {
    pub fn new() -> Self {
        Self { gpus: Vec::new(), reported: Instant::now() }
    }

    /// Reports each GPU that has unfinished work, and once each that no longer has any.
    pub fn report_if_due(&mut self) {
        if self.reported.elapsed() < INTERVAL {
            return;
        }
        self.reported = Instant::now();
        let time = rocspan_wire::now();
        for gpu in &mut self.gpus {
            *gpu = Unfinished { agent: gpu.agent, ..Unfinished::default() };
        }
        for (oldest, count) in queues::all().filter_map(|queue| queue.signals.oldest_unfinished()) {
            self.add(oldest, count);
        }
        borrowed::for_each_unfinished(|work| self.add(work, 1));
        // A report never takes the room that is kept for definitions.
        if !self.gpus.is_empty() && output::has_room(BATCH_BYTES) {
            self.gpus.iter().for_each(|gpu| _ = output::emit(&Unfinished { time, ..*gpu }, &[]));
            self.gpus.retain(|gpu| gpu.operations > 0);
        }
    }

    /// Adds `count` operations of one GPU, of which `oldest` was launched first.
    fn add(&mut self, oldest: Pending, count: usize) {
        let new = Unfinished { operations: count as u32, ..oldest.unfinished() };
        let Some(known) = self.gpus.iter_mut().find(|gpu| gpu.agent == new.agent) else {
            return self.gpus.push(new);
        };
        let operations = known.operations.saturating_add(new.operations);
        if known.operations == 0 || (new.launched, new.dispatch) < (known.launched, known.dispatch)
        {
            *known = new;
        }
        known.operations = operations;
    }
}
