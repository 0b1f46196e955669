//! Puts one process's events into the same order in memory, where it is known how early those that
//! are still to come may be.

use std::cmp::Reverse;

use rocspan_collector::record::{Correlation, Event, Interval, Nanos, ProcessKey, Work};

use super::owners::{Owner, place, turn};
use super::{Assembler, EVENT_STEP, Key, Nesting, Position, Timed};

pub struct NearlySorted {
    process: ProcessKey,
    /// Those that have been given out leave holes.
    entries: Vec<Option<(Key, Timed)>>,
    /// The time and the index of each entry that is due, the next one last.
    due: Vec<(Nanos, u32)>,
    owners: Vec<Owner>,
    /// What has not been brought to its owner.
    #[expect(clippy::vec_box, reason = "events hold their work in these boxes")]
    work: Vec<Box<Work>>,
    /// The lowest ID of a HIP call.
    first_call: Option<Correlation>,
    has_hsa_calls: bool,
    assembler: Assembler,
    held: usize,
}

impl NearlySorted {
    pub fn new(process: ProcessKey) -> Self {
        let (entries, due, owners, work, first_call, assembler, held) = Default::default();
        Self {
            process,
            entries,
            due,
            owners,
            work,
            first_call,
            has_hsa_calls: false,
            assembler,
            held,
        }
    }

    /// How many events were not due at the last [`release`](Self::release).
    pub fn held(&self) -> usize {
        self.held
    }

    /// How many events were dropped because they stood twice.
    pub fn repeats(&self) -> u64 {
        self.assembler.repeats
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        if let Event::Work(work) = event {
            return self.work.push(work);
        }
        let position = Position::of(self.process, &event);
        if let Some(owner) = Owner::of(position, &event) {
            if position.nesting == Nesting::HipCall {
                let first = self.first_call.get_or_insert(position.correlation);
                *first = position.correlation.min(*first);
            }
            self.has_hsa_calls |= position.nesting == Nesting::HsaCall;
            self.owners.push(owner);
        }
        self.entries.push(Some((position.key(EVENT_STEP), Timed::Event(event))));
    }

    /// Makes due what stands before this time. No such event, and no work of one, may follow.
    pub fn release(&mut self, before: Nanos) {
        self.join();
        let before = self.outside_launches(before);
        let ready = self.owners.extract_if(.., |owner| owner.position.time.start < before);
        self.entries.extend(ready.filter_map(|owner| owner.count_entry()).map(Some));
        let entries = &self.entries;
        let times = entries.iter().zip(0..).filter_map(|(it, at)| Some((it.as_ref()?.0[1], at)));
        self.due.extend(times.filter(|(time, _)| *time < before));
        self.held = entries.len() - self.due.len();
        let key = |at: u32| entries[at as usize].as_ref().map(|(key, _)| key);
        let turn = |at: u32| match &entries[at as usize] {
            Some((_, Timed::Event(Event::Work(work)))) => turn(work),
            _ => [0; 2],
        };
        self.due.sort_by(|&(time, one), &(other_time, other)| {
            let by_key = time.cmp(&other_time).then_with(|| key(one).cmp(&key(other)));
            by_key.then_with(|| turn(one).cmp(&turn(other)))
        });
        self.due.reverse();
    }

    /// The next event that is due.
    #[inline]
    pub fn next(&mut self) -> Option<Event> {
        while let Some((_, at)) = self.due.pop() {
            let (key, timed) = self.entries[at as usize].take()?;
            let next = self.due.last().filter(|(time, _)| *time == key[1]);
            let next = next.and_then(|(_, at)| self.entries[*at as usize].as_ref());
            if let Some(event) = self.assembler.take(&key, timed, next.map(|(key, _)| key)) {
                return Some(event);
            }
        }
        self.entries.retain(Option::is_some);
        None
    }

    /// The events that are held, in any order.
    pub fn into_events(self) -> impl Iterator<Item = Event> {
        let event = |(_, timed)| if let Timed::Event(event) = timed { Some(event) } else { None };
        self.entries.into_iter().flatten().filter_map(event)
    }

    /// The latest time up to this one that no launch is in the middle of. A launch may learn of its
    /// work from the calls inside it, so no other process's events are to come between them.
    fn outside_launches(&self, time: Nanos) -> Nanos {
        if !self.has_hsa_calls || time == Nanos::MAX {
            return time;
        }
        let launches = self.owners.iter().filter(|owner| owner.launches);
        let mut launches: Vec<_> = launches.map(|owner| owner.position.time).collect();
        launches.sort_by_key(|launch| Reverse(launch.start));
        let back =
            |time: Nanos, it: &Interval| if it.end >= time { time.min(it.start) } else { time };
        launches.iter().fold(time, back)
    }

    fn join(&mut self) {
        let id = |owner: &Owner| owner.position.correlation;
        self.owners.sort_by_key(|it| (id(it), it.position.time.start, it.position.time.end));
        for work in self.work.drain(..) {
            let first = self.owners.partition_point(|owner| id(owner) < work.correlation);
            let later = &mut self.owners[first..];
            let count = later.partition_point(|owner| id(owner) == work.correlation);
            let (key, event) = place(self.process, work, &mut later[..count], self.first_call);
            self.entries.push(Some((key, Timed::Event(event))));
        }
    }
}
