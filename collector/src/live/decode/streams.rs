//! Numbers HIP's streams from 1, in the order of their creation. The default stream is 0.

use foldhash::HashMap;
use rocspan_wire::records::NO_STREAM;

use crate::record::{Nanos, Tid};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
/// How many of the streams that have had one handle are remembered.
const MAX_HISTORY: usize = 1024;

#[derive(Default)]
pub struct Streams {
    /// By handle, and by thread for the handle that means a different stream on each. A new stream
    /// may get the handle of a destroyed one, so each number has the time from which it holds.
    numbers: HashMap<(u64, Tid), Vec<(Nanos, u64)>>,
    count: u64,
}

impl Streams {
    pub fn create(&mut self, handle: u64, time: Nanos) {
        self.count += 1;
        let history = self.numbers.entry((handle, 0)).or_default();
        if history.len() == MAX_HISTORY {
            history.drain(..MAX_HISTORY / 2);
        }
        history.insert(history.partition_point(|it| it.0 <= time), (time, self.count));
    }

    /// The stream that this thread meant by this handle at this time.
    pub fn number(&mut self, handle: u64, thread: Tid, time: Nanos) -> Option<u64> {
        let key = match handle {
            NO_STREAM => return None,
            0 | LEGACY => return Some(0),
            PER_THREAD => (handle, thread),
            _ => (handle, 0),
        };
        let history = self.numbers.entry(key).or_insert_with(|| {
            self.count += 1;
            vec![(0, self.count)]
        });
        Some(history[history.partition_point(|it| it.0 <= time).saturating_sub(1)].1)
    }
}
