//! Brings each piece of work to the call or range that owns it.

use std::collections::BTreeMap;
use std::io;

use rocspan_collector::record::{Correlation, Event, Interval, Operation, ProcessKey, Tid, Work};

use super::pack::{Pack, Packer, Unpacker, pack_enum};
use super::sorter::{Sorted, Sorter};
use super::{COUNT_STEP, EVENT_STEP, Key, Nesting, Position, Timed, WORK_STEP};

/// Where an ID was used again and again, so many of its uses around a piece of work are tried.
const SEARCH: usize = 64;

/// A call or range whose ID work may have.
#[derive(Clone, Copy)]
pub struct Owner {
    pub position: Position,
    /// Its name says that it launches work.
    pub launches: bool,
    /// How much work it has been given.
    count: u32,
}

impl Owner {
    #[inline]
    pub fn of(position: Position, event: &Event) -> Option<Self> {
        (position.nesting != Nesting::Other && position.correlation != 0).then(|| {
            let launches = matches!(event, Event::Call(call) if call.domain.is_hip() && call.role().launches());
            Self { position, launches, count: 0 }
        })
    }

    /// The entry that says how much work it has, if it has any.
    #[inline]
    pub fn count_entry(self) -> Option<(Key, Timed)> {
        (self.count > 0).then(|| (self.position.key(COUNT_STEP), Timed::Launched(self.count)))
    }
}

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
    pub fn push_owner(&mut self, Owner { position, launches, .. }: Owner) -> io::Result<()> {
        let Position { process, time, nesting, thread, correlation } = position;
        if nesting == Nesting::HipCall {
            let first = self.first_calls.entry(process).or_insert(correlation);
            *first = correlation.min(*first);
        }
        let key = [process.0.into(), correlation, 0, time.start, time.end];
        self.entries.push(key, &Entry::Owner(((nesting, thread), launches)))
    }

    pub fn push_work(&mut self, key: ProcessKey, work: Box<Work>, counted: bool) -> io::Result<()> {
        let [class_and_thread, operation] = turn(&work);
        let key = [key.0.into(), work.correlation, class_and_thread, operation, counted.into()];
        self.entries.push(key, &if counted { Entry::Counted(work) } else { Entry::Work(work) })
    }

    /// Puts the work, and each owner's count of it, into `by_time`. Returns how many operations
    /// were dropped as exact repeats.
    pub fn join(self, by_time: &mut Sorter<6, Timed>) -> io::Result<u64> {
        let mut sorted = self.entries.finish()?;
        let mut owners: Vec<Owner> = Vec::new();
        let mut operations = Vec::new();
        let mut repeats = 0;
        while let Some((key, entry)) = sorted.next()? {
            let process = ProcessKey(key[0] as u32);
            let stands_in = matches!(entry, Entry::Counted(_));
            match entry {
                Entry::Owner(((nesting, thread), launches)) => {
                    let (time, correlation) = (Interval::new(key[3], key[4]), key[1]);
                    let position = Position { process, time, nesting, thread, correlation };
                    owners.push(Owner { position, launches, count: 0 });
                }
                Entry::Work(work) | Entry::Counted(work) => {
                    operations.push(work);
                    repeats += gather(&mut sorted, &key, &mut operations)?;
                    for work in operations.drain(..) {
                        let (key, event) = if stands_in && work.time == Interval::default() {
                            let event = Event::UntimedKernel(work);
                            (Position::of(process, &event).key(EVENT_STEP), event)
                        } else {
                            let first_call = self.first_calls.get(&process).copied();
                            place(process, work, &mut owners, first_call)
                        };
                        by_time.push(key, &Timed::Event(event))?;
                    }
                }
            }
            if sorted.peek().is_none_or(|next| next[..2] != key[..2]) {
                for (key, count) in owners.drain(..).filter_map(Owner::count_entry) {
                    by_time.push(key, &count)?;
                }
            }
        }
        Ok(repeats)
    }
}

/// The order among the work of one ID. It also decides between two that start together.
#[inline]
pub fn turn(work: &Work) -> [u64; 2] {
    let (class, operation) = match &work.operation {
        Operation::Kernel(kernel) => (1, kernel.dispatch_id.unwrap_or(work.time.start)),
        Operation::Transfer(_) => (2, work.time.start),
    };
    [class << 32 | u64::from(work.thread), operation]
}

/// Gives work to one of the `owners` of its ID, and finds its key in the order of time.
/// `first_call` is the lowest ID of the process's HIP calls.
#[inline]
pub fn place(
    process: ProcessKey,
    work: Box<Work>,
    owners: &mut [Owner],
    first_call: Option<Correlation>,
) -> (Key, Event) {
    let (id, step) = (work.correlation, WORK_STEP.saturating_add(work.time.start));
    let owner = choose(owners, &work).map(|index| &mut owners[index]);
    let event = Event::Work(work);
    let key = match owner {
        Some(Owner { position, count, .. }) => {
            *count = count.saturating_add(1);
            position.key(step)
        }
        // It was launched before the recording began, and so comes first.
        None if first_call.is_some_and(|first| (1..first).contains(&id)) => {
            [process.0.into(), 0, 0, 1, id, step]
        }
        None => Position::of(process, &event).key(EVENT_STEP),
    };
    (key, event)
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
fn choose(owners: &[Owner], work: &Work) -> Option<usize> {
    let split = owners.partition_point(|owner| owner.position.time.start <= work.time.start);
    let before = || (0..split).rev().take(SEARCH);
    let after = (split..owners.len()).take(SEARCH);
    let fits = |index: &usize, range: bool| {
        let owner = owners[*index].position;
        (owner.nesting == Nesting::Range) == range
            && (work.thread == 0 || work.thread == owner.thread)
    };
    let launches = before().filter(|index| owners[*index].launches);
    let call = launches.chain(before()).chain(after).find(|index| fits(index, false));
    call.or_else(|| before().find(|index| fits(index, true)))
}
