//! Which work a stream was told to hold back for an event or a host callback.
//!
//! Streams and events are known by the text of the calls' arguments. Where a recording has none,
//! a wait is taken to be for the next launch of its thread.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::cache::Cache;
use crate::record::{
    Call, Correlation, Dependency, Fields, Nanos, Placement, Record, RecordId, Role, Tid, Work,
};

const MAX_KNOWN: usize = 1 << 14;
/// How many launches' work is remembered for those that waited for it.
const RECENT: usize = 1 << 10;

/// A launch, and the ID that its work has.
type Launched = (RecordId, Correlation);

/// What a launch's stream was told to wait for.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// With the launch that the event was recorded after.
    Event(Option<Launched>),
    HostCallback,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stream {
    /// The hash of its text.
    Named(u64),
    OfThread(Tid),
}

#[derive(Default)]
struct State {
    last_launch: Option<Launched>,
    awaited: Option<Awaited>,
}

#[derive(Default)]
pub struct Dependencies {
    streams: Cache<Stream, State, MAX_KNOWN>,
    events: Cache<u64, Launched, MAX_KNOWN>,
    /// The stream that each list of arguments names.
    named: Cache<Fields, Option<u64>, MAX_KNOWN>,
    /// Where each recent launch's work ran and when it was over, at the place of its ID.
    recent: Vec<Option<(RecordId, Placement, Nanos)>>,
    pub has_waits: bool,
    /// Live work that was reported before that of the launch which it has waited for, by that
    /// launch's ID; how much that is; and what need wait no longer.
    held: BTreeMap<Correlation, Vec<Record>>,
    held_len: usize,
    released: VecDeque<Record>,
}

impl Dependencies {
    /// Takes a call that launched nothing, and did not fail.
    pub fn call(&mut self, call: &Call, role: Role) {
        if !matches!(role, Role::RecordEvent | Role::WaitEvent | Role::HostFunctionLaunch) {
            return;
        }
        let (stream, event) =
            (self.stream(&call.args, call.thread), hashed(&call.args, &["event"]));
        let state = self.streams.entry(stream).or_default();
        match (role, event) {
            (Role::RecordEvent, Some(event)) => {
                if let Some(launch) = state.last_launch {
                    self.events.entry(event).insert_entry(launch);
                }
            }
            (Role::WaitEvent, _) => {
                self.has_waits = true;
                let after = event.and_then(|event| self.events.get(&event)).copied();
                // Of several events, the one that was recorded last is likeliest to be the one awaited.
                state.awaited = Some(match state.awaited {
                    Some(Awaited::HostCallback) => Awaited::HostCallback,
                    Some(Awaited::Event(other)) => Awaited::Event(other.max(after)),
                    None => Awaited::Event(after),
                });
            }
            (Role::HostFunctionLaunch, _) => state.awaited = Some(Awaited::HostCallback),
            _ => {}
        }
    }

    /// Takes a launch with these arguments.
    #[inline]
    pub fn launch(&mut self, id: Launched, thread: Tid, args: &Fields) -> Option<Awaited> {
        let stream = self.stream(args, thread);
        let state = self.streams.entry(stream).or_default();
        state.last_launch = Some(id);
        let of_thread = Stream::OfThread(thread);
        state.awaited.take().or_else(|| {
            self.streams.get(&of_thread)?.awaited?;
            self.streams.entry(of_thread).or_default().awaited.take()
        })
    }

    /// Takes work of this launch.
    #[inline]
    pub fn work(&mut self, launch: RecordId, work: &Work) {
        self.recent.resize(RECENT, None);
        let place = &mut self.recent[launch.0.get() as usize % RECENT];
        if place.is_none_or(|(id, _, end)| id != launch || end < work.time.end) {
            *place = Some((launch, work.placement, work.time.end));
        }
    }

    pub fn hold(&mut self, awaited: Correlation, work: Record) {
        self.held.entry(awaited).or_default().push(work);
        self.held_len += 1;
    }

    pub fn held_len(&self) -> usize {
        self.held_len
    }

    /// The launch with this ID has had all its work.
    #[inline]
    pub fn release(&mut self, launch: Correlation) {
        if self.held_len > 0 {
            self.released.extend(self.held.remove(&launch).into_iter().flatten());
        }
    }

    /// The next work that was released. With `all`, the rest is released too.
    #[inline]
    pub fn next_held(&mut self, all: bool) -> Option<Record> {
        if all && self.released.is_empty() {
            self.released.extend(self.held.pop_first()?.1);
        }
        self.released.pop_front().inspect(|_| self.held_len -= 1)
    }

    pub fn resolve(&self, awaited: Awaited) -> Dependency {
        let Awaited::Event(after) = awaited else { return Dependency::HostCallback };
        Dependency::Event(after.and_then(|(launch, _)| {
            let (id, placement, end) = (*self.recent.get(launch.0.get() as usize % RECENT)?)?;
            (id == launch).then_some((placement, end))
        }))
    }

    #[inline]
    fn stream(&mut self, args: &Fields, thread: Tid) -> Stream {
        let named = self.named.get(args).copied().unwrap_or_else(|| {
            *self.named.entry(args.clone()).or_insert(hashed(args, &["stream", "hStream"]))
        });
        named.map_or(Stream::OfThread(thread), Stream::Named)
    }
}

fn hashed(args: &Fields, names: &[&str]) -> Option<u64> {
    names.iter().find_map(|name| args.get(name)).map(|text| FixedState::default().hash_one(text))
}
