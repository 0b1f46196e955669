//! Brings each piece of work to the call or range that owns it.

use std::collections::BTreeMap;
use std::io;

use rocspan_collector::record::{Correlation, Event, Interval, Operation, ProcessKey, Tid, Work};

use super::pack::{Pack, Packer, Unpacker, pack_enum};
use super::sorter::{Sorted, Sorter};
use super::{COUNT_STEP, EVENT_STEP, Nesting, Position, Timed, WORK_STEP};

/// Where an ID was used again and again, so many of its uses around a piece of work are tried.
const SEARCH: usize = 64;

enum Entry {
    /// Its times are in its key. With whether its name says that it launches work.
    Owner(((Nesting, Tid), bool)),
    Work(Box<Work>),
    /// A kernel from a file of counters.
    Counted(Box<Work>),
}

pack_enum!(Entry: 0 Owner(owner), 1 Work(work), 2 Counted(work));

/// Sorted by process and correlation ID. Owners come first, by start; then the work, with the
/// entries of one operation side by side.
#[derive(Default)]
pub struct ById {
    entries: Sorter<5, Entry>,
    /// The lowest ID of each process's HIP calls.
    first_calls: BTreeMap<ProcessKey, Correlation>,
}

impl ById {
    pub fn push_owner(&mut self, owner: Position, launches: bool) -> io::Result<()> {
        let Position { process, time, nesting, thread, correlation } = owner;
        if nesting == Nesting::HipCall {
            let first = self.first_calls.entry(process).or_insert(correlation);
            *first = correlation.min(*first);
        }
        let key = [process.0.into(), correlation, 0, time.start, time.end];
        self.entries.push(key, &Entry::Owner(((nesting, thread), launches)))
    }

    pub fn push_work(&mut self, key: ProcessKey, work: Box<Work>, counted: bool) -> io::Result<()> {
        let (class, operation) = match &work.operation {
            Operation::Kernel(kernel) => (1, kernel.dispatch_id.unwrap_or(work.time.start)),
            Operation::Transfer(_) => (2, work.time.start),
        };
        let class_and_thread = class << 32 | u64::from(work.thread);
        let key = [key.0.into(), work.correlation, class_and_thread, operation, counted.into()];
        self.entries.push(key, &if counted { Entry::Counted(work) } else { Entry::Work(work) })
    }

    /// Puts the work, and each owner's count of it, into `by_time`. Returns how many operations
    /// were dropped as exact repeats.
    pub fn join(self, by_time: &mut Sorter<6, Timed>) -> io::Result<u64> {
        let mut sorted = self.entries.finish()?;
        let mut owners: Vec<(Position, u32, bool)> = Vec::new();
        let mut operations = Vec::new();
        let mut repeats = 0;
        while let Some((key, entry)) = sorted.next()? {
            let process = ProcessKey(key[0] as u32);
            let stands_in = matches!(entry, Entry::Counted(_));
            match entry {
                Entry::Owner(((nesting, thread), launches)) => {
                    let (time, correlation) = (Interval::new(key[3], key[4]), key[1]);
                    owners.push((
                        Position { process, time, nesting, thread, correlation },
                        0,
                        launches,
                    ));
                }
                Entry::Work(work) | Entry::Counted(work) => {
                    operations.push(work);
                    repeats += gather(&mut sorted, &key, &mut operations)?;
                    for work in operations.drain(..) {
                        let step = WORK_STEP.saturating_add(work.time.start);
                        let is_timed = !stands_in || work.time != Interval::default();
                        let owner = choose(&owners, &work).filter(|_| is_timed);
                        let owner = owner.map(|index| &mut owners[index]);
                        let event = if is_timed { Event::Work } else { Event::UntimedKernel }(work);
                        let key = match owner {
                            Some((position, count, _)) => {
                                *count = count.saturating_add(1);
                                position.key(step)
                            }
                            // It was launched before the recording began, and so comes first.
                            None if is_timed
                                && self
                                    .first_calls
                                    .get(&process)
                                    .is_some_and(|first| (1..*first).contains(&key[1])) =>
                            {
                                [key[0], 0, 0, 1, key[1], step]
                            }
                            None => Position::of(process, &event).key(EVENT_STEP),
                        };
                        by_time.push(key, &Timed::Event(event))?;
                    }
                }
            }
            if sorted.peek().is_none_or(|next| next[..2] != key[..2]) {
                for (position, count, _) in owners.drain(..).filter(|owner| owner.1 > 0) {
                    by_time.push(position.key(COUNT_STEP), &Timed::Launched(count))?;
                }
            }
        }
        Ok(repeats)
    }
}

/// Takes the further entries that may be of the same operation. Counters join it, and repeats are
/// counted.
#[expect(clippy::vec_box, reason = "events hold their work in these boxes")]
fn gather(
    sorted: &mut Sorted<5, Entry>,
    key: &[u64; 5],
    operations: &mut Vec<Box<Work>>,
) -> io::Result<u64> {
    let mut repeats = 0;
    while sorted.peek().is_some_and(|next| next[..4] == key[..4]) {
        match sorted.next()? {
            Some((_, Entry::Work(work))) if operations.iter().take(SEARCH).any(|w| *w == work) => {
                repeats += 1;
            }
            Some((_, Entry::Work(work))) => operations.push(work),
            Some((_, Entry::Counted(counted))) => add_counters(&mut operations[0], *counted),
            _ => {}
        }
    }
    Ok(repeats)
}

fn add_counters(work: &mut Work, counted: Work) {
    if let (Operation::Kernel(kernel), Operation::Kernel(counted)) =
        (&mut work.operation, counted.operation)
    {
        for counter in counted.counters {
            if !kernel.counters.iter().any(|known| known.name == counter.name) {
                kernel.counters.push(counter);
            }
        }
    }
}

/// The owner's index: the last launch to start before the work, else the last call, else the first
/// call after it, else the last range before it. Work that names its thread is owned only from there.
fn choose(owners: &[(Position, u32, bool)], work: &Work) -> Option<usize> {
    let split = owners.partition_point(|(owner, ..)| owner.time.start <= work.time.start);
    let before = || (0..split).rev().take(SEARCH);
    let after = (split..owners.len()).take(SEARCH);
    let fits = |index: &usize, range: bool| {
        let owner = owners[*index].0;
        (owner.nesting == Nesting::Range) == range
            && (work.thread == 0 || work.thread == owner.thread)
    };
    let launches = before().filter(|index| owners[*index].2);
    let call = launches.chain(before()).chain(after).find(|index| fits(index, false));
    call.or_else(|| before().find(|index| fits(index, true)))
}
