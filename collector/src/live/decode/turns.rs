//! Reads the threads of a process in the order of time, which tells whose ranges were open when a
//! helper thread launched work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rocspan_wire::records::{Body, Enter, Exit, Mark, PausedPop, PausedPush, Pop, Push, Start};
use rocspan_wire::ring;
use rocspan_wire::segment::Chunk;

use crate::record::Nanos;

/// Each record that has a place in its thread's time, with that time and the offset of its end.
pub fn times(bytes: &[u8]) -> impl Iterator<Item = (Nanos, usize)> {
    let mut offset = 0;
    ring::split(bytes).filter_map(move |(kind, content)| {
        offset += ring::record_bytes(content.len());
        let time = match kind {
            Enter::KIND => Enter::read(content)?.0.time,
            Exit::KIND => Exit::read(content)?.0.time,
            Push::KIND => Push::read(content)?.0.time,
            Pop::KIND => Pop::read(content)?.0.time,
            PausedPush::KIND => PausedPush::read(content)?.0.time,
            PausedPop::KIND => PausedPop::read(content)?.0.time,
            Start::KIND => Start::read(content)?.0.time,
            Mark::KIND => Mark::read(content)?.0.time,
            _ => return None,
        };
        Some((time, offset))
    })
}

/// Takes the records up to `time` out of a later sweep's chunk. Rings are swept one after another,
/// so a record can come a sweep later than one that it caused.
pub fn take_until(chunk: &mut Chunk, time: Nanos) -> Option<Chunk> {
    let (_, end) = times(&chunk.bytes).take_while(|(at, _)| *at <= time).last()?;
    let bytes = chunk.bytes.drain(..end).collect();
    Some(Chunk { owner: chunk.owner, bytes, dropped: 0, last: false })
}

/// Cuts the chunks of one process into turns, each with the index of its chunk.
pub fn turns<'a>(chunks: &'a [&'a Chunk]) -> impl Iterator<Item = (usize, Range<usize>)> + 'a {
    let first = |bytes| times(bytes).next().map_or(Nanos::MAX, |(time, _)| time);
    // A thread's second chunk waits for its first, whatever the times in them.
    let successor = |index: usize| {
        (index + 1..chunks.len()).find(|it| chunks[*it].owner.thread == chunks[index].owner.thread)
    };
    let mut threads = foldhash::HashSet::default();
    let leading = (0..chunks.len()).filter(|index| threads.insert(chunks[*index].owner.thread));
    let mut next: BinaryHeap<_> =
        leading.map(|it| Reverse((first(&chunks[it].bytes), it, 0))).collect();
    std::iter::from_fn(move || {
        let Reverse((_, index, from)) = next.pop()?;
        let (bytes, mut end) = (&chunks[index].bytes, from);
        let limit = next.peek().map_or(Nanos::MAX, |Reverse((time, ..))| *time);
        for (time, offset) in times(if limit == Nanos::MAX { &[] } else { &bytes[from..] }) {
            if time > limit {
                next.push(Reverse((time, index, end)));
                return Some((index, from..end));
            }
            end = from + offset;
        }
        next.extend(successor(index).map(|it| Reverse((first(&chunks[it].bytes), it, 0))));
        Some((index, from..bytes.len()))
    })
}
