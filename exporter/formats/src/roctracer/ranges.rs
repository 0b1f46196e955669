//! Pairs the lines that begin and end ranges.

use std::collections::BTreeMap;

use rocspan_collector::record::{
    Event, Interval, Mark, Nanos, ProcessKey, Range, RangeScope, Text, Tid,
};

/// A range that never ended needs an ID, and this is far above those of calls.
const FIRST_ID: u64 = 1 << 62;

#[derive(Default)]
pub struct Ranges {
    pushed: BTreeMap<(ProcessKey, Tid), Vec<Range>>,
    started: BTreeMap<(ProcessKey, u64), Range>,
    /// Another thread's line may be written first.
    stopped: BTreeMap<(ProcessKey, u64), Nanos>,
}

impl Ranges {
    /// Takes a line with one of ROCTx's operations, and returns the event that it completes.
    pub fn take(
        &mut self,
        (process, thread): (ProcessKey, Tid),
        (operation, id): (u8, u64),
        time: Nanos,
        name: Text,
    ) -> Option<Event> {
        let open = |name| Range { end: None, ..Range::new(thread, Interval::at(time), name, 0) };
        let ended = |range, end| Event::Range(Range { end: Some(end), ..range });
        match operation {
            0 => return Some(Event::Mark(Mark { thread, name, time, correlation: 0 })),
            1 => self.pushed.entry((process, thread)).or_default().push(open(name)),
            2 => return Some(ended(self.pushed.get_mut(&(process, thread))?.pop()?, time)),
            3 => {
                _ = self
                    .started
                    .insert((process, id), Range { scope: RangeScope::Process, ..open(name) })
            }
            4 => _ = self.stopped.insert((process, id), time),
            _ => {}
        }
        let end = *self.stopped.get(&(process, id))?;
        let range = self.started.remove(&(process, id))?;
        self.stopped.remove(&(process, id));
        Some(ended(range, end))
    }

    /// The ranges that are still open.
    pub fn finish(self) -> impl Iterator<Item = (ProcessKey, Event)> {
        let pushed = self.pushed.into_iter();
        let pushed = pushed.flat_map(|((key, _), stack)| stack.into_iter().map(move |r| (key, r)));
        let started = self.started.into_iter().map(|((key, _), range)| (key, range));
        let numbered = pushed.chain(started).zip(FIRST_ID..);
        numbered
            .map(|((key, range), correlation)| (key, Event::Range(Range { correlation, ..range })))
    }
}
