//! Numbers HIP's streams from 1, in the order of their creation. The default stream is 0.

use foldhash::HashMap;
use rocspan_wire::records::NO_STREAM;

use crate::record::{Nanos, Tid};

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
/// In place of a number.
const FORGOTTEN: u64 = u64::MAX;
/// Of the streams that have had one handle, so many are remembered for work that comes late.
const MIN_HISTORY: usize = 1024;

#[derive(Default)]
pub struct Streams {
    /// By handle, and by thread for the handle that means a different stream on each. A new stream
    /// may get the handle of a destroyed one, so each number has the time from which it holds.
    numbers: HashMap<(u64, Tid), Vec<(Nanos, u64)>>,
    count: u64,
    /// The calls that were made before this time have all been read.
    pub read_until: Nanos,
}

impl Streams {
    pub fn create(&mut self, handle: u64, time: Nanos) {
        self.count += 1;
        let history = self.numbers.entry((handle, 0)).or_default();
        if history.get(2 * MIN_HISTORY).is_some_and(|it| it.0 < self.read_until) {
            let read = history.partition_point(|it| it.0 < self.read_until);
            history.splice(..read - MIN_HISTORY, [(0, FORGOTTEN)]);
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
            .filter(|number| *number != FORGOTTEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_of_one_handle_never_share_a_number() {
        let mut streams = Streams::default();
        (1..=5000).for_each(|time| streams.create(64, time));
        assert!((1..=5000).all(|time| streams.number(64, 7, time) == Some(time)));
        streams.read_until = 5001;
        streams.create(64, 5001);
        assert_eq!(
            [1, 4000, 5001].map(|time| streams.number(64, 7, time)),
            [None, Some(4000), Some(5001)]
        );
    }
}
