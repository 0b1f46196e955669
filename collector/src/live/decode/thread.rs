//! Puts a thread's events in the order of their starts. A call is whole only when it returns, so
//! what happens inside it waits until then.

use std::mem::take;

use super::Out;
use super::calls::OpenCall;
use super::notes::Causes;
use crate::record::{
    Call, Correlation, Domain, Event, Interval, Nanos, Range, RangeEnd, Text, Wait,
};

/// With more than this inside one call, the nesting is given up to bound the memory.
const MAX_WAITING: usize = 1 << 16;
/// Calls that seem to nest deeper than this have lost their returns.
const MAX_CALLS: usize = 1 << 10;
/// With more open ranges than this, the older half is forgotten. The correlator has ended those.
const MAX_RANGES: usize = 1 << 17;
/// So much room is kept when a thread no longer needs it.
const SPARE: usize = 64;

#[derive(Default)]
pub struct ThreadState {
    /// The open calls, each with the index in `waiting` at which it will be inserted.
    calls: Vec<(OpenCall, usize)>,
    waiting: Vec<Event>,
    /// The open ranges, with their texts.
    ranges: Vec<(Correlation, Text)>,
    /// How many more are open around those.
    forgotten_ranges: usize,
    /// The innermost ranges, if they began in a pause and the thread has recorded nothing since.
    begun_in_pause: Vec<Range>,
}

impl ThreadState {
    /// How many calls, ranges and records it has room for.
    pub fn size(&self) -> usize {
        let Self { calls, waiting, ranges, begun_in_pause, .. } = self;
        calls.capacity() + waiting.capacity() + ranges.capacity() + begun_in_pause.capacity()
    }

    /// Gives back the room that a burst took.
    pub fn trim(&mut self) {
        fn trim<T>(list: &mut Vec<T>) {
            if list.capacity() > SPARE.max(4 * list.len()) {
                list.shrink_to(2 * list.len());
            }
        }
        trim(&mut self.calls);
        trim(&mut self.waiting);
        trim(&mut self.ranges);
        trim(&mut self.begun_in_pause);
    }

    pub fn is_too_deep(&self) -> bool {
        self.calls.len() > MAX_CALLS
    }

    pub fn enter(&mut self, call: OpenCall) {
        self.calls.push((call, self.waiting.len()));
    }

    /// Takes the call that is returning, which [`exit`](Self::exit) puts in its place.
    pub fn innermost(&mut self) -> Option<(OpenCall, usize)> {
        self.calls.pop()
    }

    pub fn exit(&mut self, call: Call, place: usize, out: &mut Out) {
        self.insert(Event::Call(call), place, out);
    }

    pub fn add(&mut self, event: Event, out: &mut Out) {
        self.flush_paused_ranges(out);
        self.insert(event, self.waiting.len(), out);
    }

    pub fn push_range(&mut self, range: Range, out: &mut Out) {
        self.flush_paused_ranges(out);
        if self.ranges.len() == MAX_RANGES {
            self.forgotten_ranges += self.ranges.drain(..MAX_RANGES / 2).len();
        }
        self.ranges.push((range.correlation, range.name.clone()));
        self.add(Event::Range(range), out);
    }

    pub fn pop_range(&mut self, time: Nanos, unfinished: bool, out: &mut Out) -> Option<()> {
        self.flush_paused_ranges(out);
        let Some((correlation, _)) = self.ranges.pop() else {
            return self.forgotten_ranges.checked_sub(1).map(|left| self.forgotten_ranges = left);
        };
        self.add(Event::RangeEnd(RangeEnd { correlation, time, unfinished }), out);
        Some(())
    }

    pub fn push_in_pause(&mut self, range: Range) {
        // A program may push and never pop.
        if self.begun_in_pause.len() == MAX_WAITING {
            self.begun_in_pause.drain(..MAX_WAITING / 2);
        }
        self.begun_in_pause.push(range);
    }

    pub fn pop_in_pause(&mut self, time: Nanos, out: &mut Out) -> Option<()> {
        self.begun_in_pause.pop().map(drop).or_else(|| {
            out.note_untraced(Interval::new(time.saturating_sub(1), time));
            self.pop_range(time, false, out)
        })
    }

    /// The open ranges with an ID above this one, the innermost first.
    pub fn ranges_after(&self, id: Correlation) -> impl Iterator<Item = (Correlation, &Text)> {
        let in_pause = self.begun_in_pause.iter().map(|range| (range.correlation, &range.name));
        let all = self.ranges.iter().map(|(id, text)| (*id, text)).chain(in_pause);
        all.rev().take_while(move |(own, _)| *own > id)
    }

    /// The innermost call.
    pub fn current(&mut self) -> Option<&mut OpenCall> {
        self.calls.last_mut().map(|(call, _)| call)
    }

    /// For when other threads are read next: a launch that is under way belongs where it began.
    pub fn tell_of_launch(&self, out: &mut Out) {
        if let Some(call) = self.calls.first().map(|(open, _)| open.so_far())
            && (call.role().launches() || call.domain == Domain::Rccl)
        {
            out.correlator.begin_launch(out.key, call.thread, call.time.start);
        }
    }

    /// Emits the ranges that began in a pause and are still open, now that the thread records again.
    #[inline]
    pub fn flush_paused_ranges(&mut self, out: &mut Out) {
        if !self.begun_in_pause.is_empty() {
            for range in take(&mut self.begun_in_pause) {
                self.push_range(range, out);
            }
        }
    }

    /// Reports the open calls, if the outermost has come to be due in this step of time.
    pub fn report_waits(&self, step: Interval, out: &mut Out) {
        let calls = self.calls.iter().map(|(open, _)| open.so_far());
        if calls.clone().next().is_some_and(|call| Wait::is_due(call.time.start, step)) {
            for Call { thread, name, time, correlation, .. } in calls.cloned() {
                let time = Interval::new(time.start, step.end).forward();
                let wait = Wait { thread, name, time, correlation, ..Wait::default() };
                out.push(Event::Wait(Box::new(wait)));
            }
        }
    }

    /// Cuts off what is still open.
    pub fn end(mut self, time: Nanos, causes: &mut Causes, out: &mut Out) {
        self.begun_in_pause.clear();
        self.forgotten_ranges = 0;
        while let Some((open, place)) = self.innermost() {
            let call = open.cut_at(time);
            // Only a call's return says how much it has launched.
            if call.role().launches() {
                let name = if causes.admit(&call.name) { call.name.as_str() } else { "a call" };
                out.gap(
                    &format!("the tracing ended inside {name}, whose work may be missing"),
                    time,
                );
            }
            self.exit(call, place, out);
        }
        while self.pop_range(time, true, out).is_some() {}
    }

    fn insert(&mut self, event: Event, place: usize, out: &mut Out) {
        if self.calls.is_empty() && place == 0 {
            out.push(event);
        } else {
            self.waiting.insert(place, event);
        }
        if self.calls.is_empty() || self.waiting.len() > MAX_WAITING {
            self.waiting.drain(..).for_each(|event| out.push(event));
            self.calls.iter_mut().for_each(|(_, place)| *place = 0);
        }
    }
}
