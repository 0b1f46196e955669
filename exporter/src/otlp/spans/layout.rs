//! Cuts the spans of a process into traces that back ends accept and people can read.
//!
//! A range enters a trace with its first child, and is sent when its summary comes. One that has
//! children in several traces has its own span in the last, and a continuation in each other.

use std::collections::BTreeMap;
use std::time::Duration;

use opentelemetry::trace::SpanContext;
use rocspan_collector::record::{Anchor, Interval, RecordId};

use super::draft::{Attributes, Draft, Role, Size, Unit};
use super::ids::Seed;
use super::part::{Out, Part, PendingRange};
use super::ranges::{OpenRange, Ranges};
use super::shared::Shared;

/// Past this, a trace takes no new step.
const SOFT_LIMIT: Size = Size { rows: 2000, bytes: 1_200_000 };
/// Past this, it is cut even inside a step. A launch that is larger gets a trace to itself.
const HARD_LIMIT: Size = Size { rows: 5000, bytes: 3_000_000 };
/// A request's trace that is full still takes the request's ranges, with their totals.
const TOTALS_LIMIT: Size = Size { rows: 7000, bytes: 4_000_000 };
/// In a live run, a trace of this age takes no new step.
const SOFT_AGE: Duration = Duration::from_secs(5);
/// And at this age it is closed, so that its root does not keep people waiting.
const HARD_AGE: Duration = Duration::from_secs(20);
/// Beyond this many open parts, the oldest is closed.
const MAX_OPEN: usize = 8;
/// A bound on the root, with its links and the process's record counts.
const ROOT: Size = Size { rows: 1, bytes: 4000 };

pub struct Layout {
    pub ranges: Ranges,
    /// For the parts that are opened from now on.
    pub anchor: Anchor,
    pub seed: Seed,
    title: String,
    /// How many parts of its own the process has had.
    count: u64,
    /// The open ones, oldest first, each with its number.
    parts: Vec<(u64, Part)>,
    /// The root of the newest part, which the next root links to.
    previous: Option<SpanContext>,
    /// The parts in the traces of requests, by the range at their top.
    requests: BTreeMap<RecordId, Part>,
}

impl Layout {
    pub fn new(title: &str, seed: Seed, anchor: Anchor) -> Self {
        Self {
            ranges: Ranges::default(),
            anchor,
            seed,
            title: title.into(),
            count: 0,
            parts: Vec::new(),
            previous: None,
            requests: BTreeMap::new(),
        }
    }

    pub fn place(&mut self, mut unit: Unit, out: &mut Out) {
        unit.range = unit.range.filter(|id| self.ranges.0.contains_key(id));
        let size = unit.size();
        if let Some(part) = self.enter_request(unit.range, size, HARD_LIMIT, out.shared) {
            return part.add(unit, out);
        }
        let index = self.choose(unit.range, size, out);
        let part = &mut self.parts[index].1;
        let ancestors = self.ranges.ancestors(unit.range, None, part);
        let admitted = self.ranges.admit(ancestors, part, out.shared);
        part.grow(size, out.shared);
        part.add(unit, out);
        for id in admitted {
            self.mark_moved(id, index);
        }
        self.close_finished(out);
    }

    /// Sends a range's own span, once `complete` has added to it.
    pub fn close_range(
        &mut self,
        id: RecordId,
        out: &mut Out,
        complete: impl FnOnce(&mut Draft, &OpenRange),
    ) {
        let Some(range) = self.ranges.0.get(&id) else { return };
        let top = range.request.as_ref().map(|(top, _)| *top);
        let has_it = |part: &Part| part.pending.contains_key(&id);
        if top == Some(id) {
            self.enter_request(Some(id), Size::default(), TOTALS_LIMIT, out.shared);
        }
        let in_request = top.and_then(|top| self.requests.get(&top)).is_some_and(has_it);
        if !in_request && !self.parts.iter().any(|(_, part)| has_it(part)) {
            self.place(Unit { range: Some(id), ..Unit::default() }, out);
        }
        let request = top.and_then(|top| self.requests.get_mut(&top));
        let own = self.parts.iter_mut().rev().map(|(_, part)| part);
        let mut homes = request.into_iter().chain(own).filter(|part| has_it(part));
        if let (Some(home), Some(range)) = (homes.next(), self.ranges.0.remove(&id))
            && let Some(PendingRange { mut draft, .. }) = home.pending.remove(&id)
        {
            complete(&mut draft, &range);
            if home.root.is_none() && top == Some(id) {
                draft.links.clear(); // the request is its parent here
            }
            for other in homes {
                draft.links.push(other.context_of(draft.role));
                other.pending.entry(id).and_modify(|copy| {
                    (copy.moved, copy.draft.time) = (true, draft.time);
                });
            }
            home.send(draft, out);
        }
        if let Some(part) = self.requests.remove(&id) {
            part.close(out);
        }
        self.close_finished(out);
    }

    /// Closes the parts that are old enough.
    pub fn flush(&mut self, out: &mut Out) {
        let now = out.shared.age;
        let is_over =
            |part: &Part| now >= part.opened + if is_idle(part) { SOFT_AGE } else { HARD_AGE };
        self.parts.extract_if(.., |(_, part)| is_over(part)).for_each(|(_, part)| part.close(out));
    }

    /// Closes everything. `complete` adds to the last root, which spans `time` if the process
    /// has no other span.
    pub fn finish(mut self, time: Interval, out: &mut Out, complete: impl FnOnce(&mut Attributes)) {
        let index = self.newest().unwrap_or_else(|| {
            let index = self.open(Size::default(), out);
            self.parts[index].1.cover(if self.count == 1 { time } else { Interval::at(time.end) });
            index
        });
        if let Some(root) = &mut self.parts[index].1.root {
            complete(&mut root.attributes);
        }
        let own = self.parts.into_iter().map(|(_, part)| part);
        self.requests.into_values().chain(own).for_each(|part| part.close(out));
    }

    /// The part of the request that `range` is in, if there is one and it had room for `size`.
    fn enter_request(
        &mut self,
        range: Option<RecordId>,
        size: Size,
        limit: Size,
        shared: &mut Shared,
    ) -> Option<&mut Part> {
        let (top, request) = self.ranges.0.get(&range?)?.request.as_ref()?;
        let part = self.requests.entry(*top).or_insert_with(|| {
            let seed = self.seed.with("request").with_numbers([top.0.get()]);
            Part::new(seed, self.anchor, Some(request.clone()), shared.age)
        });
        let ancestors = self.ranges.ancestors(range, Some(*top), part);
        if !(part.size(shared) + ancestors.size + size).is_within(limit) {
            return None;
        }
        self.ranges.admit(ancestors, part, shared);
        part.grow(size, shared);
        Some(part)
    }

    /// The index of the part for `size` more in `range`. A step stays in the part where it began,
    /// for as long as that has room.
    fn choose(&mut self, range: Option<RecordId>, size: Size, out: &mut Out) -> usize {
        let shared = &*out.shared;
        let fits = |part: &Part| {
            (part.size(shared) + self.ranges.ancestors(range, None, part).size + size)
                .is_within(HARD_LIMIT)
        };
        let home = self.ranges.outwards(range).find_map(|(id, _)| {
            let mut parts = self.parts.iter().enumerate().rev();
            parts.find_map(|(index, (_, part))| Some((index, part, part.pending.get(&id)?)))
        });
        let home = home.filter(|(_, part, around)| {
            !(is_due(part, shared) && is_more_than_a_step(around, part, shared)) && fits(part)
        });
        let takes_more = |part: &Part| !is_due(part, shared) && fits(part);
        let newest = || self.newest().filter(|index| takes_more(&self.parts[*index].1));
        home.map(|(index, ..)| index).or_else(newest).unwrap_or_else(|| self.open(size, out))
    }

    fn newest(&self) -> Option<usize> {
        self.parts.iter().rposition(|(number, _)| *number == self.count)
    }

    /// Opens a part that is to get `size` at once.
    fn open(&mut self, size: Size, out: &mut Out) -> usize {
        let (newest, shared) = (self.newest(), &mut *out.shared);
        self.count += 1;
        let (remote_parent, link) = match shared.parent.clone() {
            Some(it)
                if shared.remote_traces.size(it.trace_id()).is_within(SOFT_LIMIT)
                    && size.is_within(SOFT_LIMIT) =>
            {
                (Some(it), None)
            }
            other => (None, other),
        };
        let mut part =
            Part::new(self.seed.with_numbers([self.count]), self.anchor, remote_parent, shared.age);
        let mut attributes = Attributes::default();
        attributes.number("rocspan.part", self.count);
        let mut root = Draft::new(Role::Root, &self.title, Interval::default(), attributes);
        root.links
            .extend(self.previous.replace(part.context_of(Role::Root)).into_iter().chain(link));
        if let Some(before) = newest.and_then(|index| self.parts[index].1.root.as_mut()) {
            before.links.push(part.context_of(Role::Root));
        }
        part.root = Some(root);
        part.grow(ROOT, shared);
        self.parts.push((self.count, part));
        self.parts.len() - 1
    }

    /// Notes in the parts before `index` that the range goes on in a later one.
    fn mark_moved(&mut self, range: RecordId, index: usize) {
        for (_, part) in &mut self.parts[..index] {
            part.pending.entry(range).and_modify(|pending| pending.moved = true);
        }
    }

    /// Closes the earlier parts that wait for no range.
    fn close_finished(&mut self, out: &mut Out) {
        let done =
            self.parts.extract_if(.., |(number, part)| *number < self.count && is_idle(part));
        done.for_each(|(_, part)| part.close(out));
        if self.parts.len() > MAX_OPEN {
            self.parts.remove(0).1.close(out);
        }
    }
}

/// Whether a part is too large or too old to take a new step.
fn is_due(part: &Part, shared: &Shared) -> bool {
    !part.size(shared).is_within(SOFT_LIMIT) || shared.age >= part.opened + SOFT_AGE
}

/// Whether no range will have its own span in this part.
fn is_idle(part: &Part) -> bool {
    part.pending.values().all(|range| range.moved)
}

/// Whether a range is too large to be kept in one trace, so that its children are the steps.
fn is_more_than_a_step(range: &PendingRange, part: &Part, shared: &Shared) -> bool {
    const STEP: Size = Size {
        rows: HARD_LIMIT.rows - SOFT_LIMIT.rows,
        bytes: HARD_LIMIT.bytes - SOFT_LIMIT.bytes,
    };
    let (size, age) = range.since;
    range.continued || !part.size(shared).is_within(size + STEP) || shared.age >= age + SOFT_AGE
}
