//! Holds each launch until its work has come, so that they can go into a trace as one.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::correlate::WorkCount;
use rocspan_collector::record::{Launch, Links, RecordId, Tid};

use super::draft::{Draft, Moment, Role, Unit};

/// A launch with more work than this cannot stay under Tempo's 5 MB, and is sent in parts.
const UNIT_BYTES: usize = 4_300_000;
/// Beyond so many calls that wait, the oldest goes without its work.
const MAX_HELD: usize = 1 << 16;

/// An outermost call, the calls inside it, and their work.
#[derive(Default)]
struct Held {
    unit: Unit,
    bytes: usize,
    /// Where the calls are among the unit's spans.
    calls: BTreeMap<RecordId, usize>,
    /// The calls that have it as their `outermost`.
    inner: Vec<RecordId>,
    work: WorkCount,
    /// More calls may come inside it.
    growing: bool,
    /// It is an RCCL call in which nothing has been launched, so far. Such a one is not sent.
    launched_nothing: bool,
}

#[derive(Default)]
pub struct Launches {
    held: BTreeMap<RecordId, Held>,
    outermost: HashMap<RecordId, RecordId>,
    growing: BTreeMap<Tid, RecordId>,
    /// The encoded size of all that is held.
    pub bytes: usize,
    /// The units that are whole, for the owner to take.
    pub whole: Vec<Unit>,
}

impl Launches {
    /// With `all`, every call is being added. Otherwise only launches are, and RCCL's calls, for
    /// the sake of the launches inside them.
    pub fn add_call(&mut self, mut call: Draft, thread: Tid, links: &Links, all: bool) {
        let launched_nothing = !all && links.expected_work == 0;
        let nested = all || launched_nothing || links.caller.is_some();
        let around = links.caller.filter(|_| nested).and_then(|caller| self.key_of(caller));
        let key = around.unwrap_or(links.id);
        if around.is_some() {
            self.outermost.insert(links.id, key);
        } else if nested && let Some(previous) = self.growing.insert(thread, key) {
            self.stop_growing(previous);
        }
        let held = self.held.entry(key).or_insert_with(|| {
            let unit =
                Unit { range: links.range, spans: Vec::with_capacity(2), events: Vec::new() };
            Held { unit, growing: nested, launched_nothing, ..Held::default() }
        });
        held.launched_nothing &= launched_nothing;
        held.inner.extend(around.map(|_| links.id));
        held.work.expect(links.expected_work);
        call.parent = links.caller.and_then(|caller| held.role_of(caller));
        let index = held.push(call, &mut self.bytes);
        held.calls.insert(links.id, index);
        self.review(key);
        if self.held.len() > MAX_HELD {
            self.release_oldest();
        }
    }

    /// `stand_in` is called if the launch has gone already.
    pub fn add_work(
        &mut self,
        mut work: Draft,
        launch: &Launch,
        range: Option<RecordId>,
        stand_in: impl FnOnce() -> Draft,
    ) {
        let key = self.key_of(launch.call).unwrap_or(launch.call);
        let held = self
            .held
            .entry(key)
            .or_insert_with(|| Held { unit: Unit { range, ..Unit::default() }, ..Held::default() });
        if !held.calls.contains_key(&launch.call) {
            let index = held.push(stand_in(), &mut self.bytes);
            held.calls.insert(launch.call, index);
        }
        work.parent = held.role_of(launch.call);
        held.push(work, &mut self.bytes);
        held.launched_nothing = false;
        held.work.arrive(launch.expected(1));
        self.review(key);
    }

    /// Stops waiting for `count` operations. Gives the event back if the launch has gone.
    pub fn give_up(&mut self, launch: &Launch, count: u32, event: Moment) -> Option<Moment> {
        let key = self.key_of(launch.call);
        let Some(held) = key.and_then(|key| self.held.get_mut(&key)) else { return Some(event) };
        held.work.arrive(launch.expected(count));
        held.grow(event.size().bytes, &mut self.bytes);
        match held.calls.get(&launch.call) {
            Some(&index) => held.unit.spans[index].events.push(event),
            None => held.unit.events.push(event),
        }
        self.review(key?);
        None
    }

    /// No more calls will come inside the thread's newest call, if that is in this range.
    pub fn leave(&mut self, thread: Tid, range: RecordId) {
        if let Some(&key) = self.growing.get(&thread)
            && self.held.get(&key).is_some_and(|held| held.unit.range == Some(range))
        {
            self.growing.remove(&thread);
            self.stop_growing(key);
        }
    }

    /// Lets go of all that waits for no work.
    pub fn flush(&mut self) {
        std::mem::take(&mut self.growing).into_values().for_each(|key| self.stop_growing(key));
    }

    pub fn release_all(&mut self) {
        while self.release_oldest() {}
    }

    /// Work that comes for them later gets a copy of its launch.
    pub fn release_older_half(&mut self) {
        let half = self.bytes / 2;
        while self.bytes > half && self.release_oldest() {}
    }

    fn release_oldest(&mut self) -> bool {
        let oldest = self.held.keys().next().copied();
        oldest.inspect(|key| self.release(*key)).is_some()
    }

    fn key_of(&self, call: RecordId) -> Option<RecordId> {
        self.outermost.get(&call).copied().or_else(|| self.held.contains_key(&call).then_some(call))
    }

    fn stop_growing(&mut self, key: RecordId) {
        if let Some(held) = self.held.get_mut(&key) {
            held.growing = false;
            self.review(key);
        }
    }

    fn review(&mut self, key: RecordId) {
        let Some(held) = self.held.get_mut(&key) else { return };
        if held.work.remaining() == 0 && !held.growing {
            self.release(key);
        } else if held.bytes > UNIT_BYTES {
            let rest = Unit { range: held.unit.range, ..Unit::default() };
            self.whole.push(std::mem::replace(&mut held.unit, rest));
            held.calls.clear();
            self.bytes -= std::mem::take(&mut held.bytes);
        }
    }

    fn release(&mut self, key: RecordId) {
        let Some(held) = self.held.remove(&key) else { return };
        self.bytes -= held.bytes;
        held.inner.iter().for_each(|call| _ = self.outermost.remove(call));
        self.whole.extend((!held.launched_nothing).then_some(held.unit));
    }
}

impl Held {
    fn grow(&mut self, bytes: usize, of_all: &mut usize) {
        self.bytes += bytes;
        *of_all += bytes;
    }

    fn push(&mut self, span: Draft, bytes_of_all: &mut usize) -> usize {
        self.grow(span.size().bytes, bytes_of_all);
        self.unit.spans.push(span);
        self.unit.spans.len() - 1
    }

    fn role_of(&self, call: RecordId) -> Option<Role> {
        Some(self.unit.spans[*self.calls.get(&call)?].role)
    }
}
