//! The correlation of one process's records.

use super::allocations::Allocations;
use super::early_work::EarlyWork;
use super::emitter::Emitter;
use super::hangs::HangWatch;
use super::ranges::Ranges;
use super::threads::CallStacks;
use super::window::Window;
use super::{Limits, Outstanding, WorkCount};
use crate::record::{
    Correlation, Damage, Event, Interval, Launch, Links, Nanos, ProcessEnd, ProcessKey, Record,
    RecordCounts, RecordId, Wait, WaitKind,
};

/// How long, on the process's clock, live work waits for its call.
const EARLY_WORK_TIMEOUT: Nanos = 30_000_000_000;

/// How many of the open ranges, and of the launches, a process that may hang reports.
const MAX_WAITS: usize = 32;

/// A call or range whose work has not all come.
#[derive(Clone)]
struct Pending {
    /// The record that has the correlation ID.
    id: RecordId,
    /// With the flow of its first work. `None` where a range has the ID.
    launch: Option<Launch>,
    range: Option<RecordId>,
}

impl Pending {
    /// The launch of the work that comes after `index` others.
    fn launch_of(self, index: u32) -> Option<Launch> {
        let launch = self.launch?;
        Some(Launch { flow: launch.flow.map(|first| first + index), ..launch })
    }
}

#[derive(Default)]
pub struct ProcessState {
    /// `None` for a recording.
    limits: Option<Limits>,
    emitter: Emitter,
    calls: CallStacks,
    ranges: Ranges,
    launches: Outstanding<Correlation, Pending>,
    early: EarlyWork,
    allocations: Allocations,
    hangs: HangWatch,
}

impl ProcessState {
    pub fn new(key: ProcessKey, limits: Option<Limits>) -> Self {
        Self { limits, emitter: Emitter::new(key), ..Self::default() }
    }

    pub fn push(&mut self, mut record: Record, out: &mut Window) {
        let collective = record.links.collective.take();
        record.links = Links { id: self.emitter.new_id(), collective, ..Links::default() };
        if let Some(time) = record.event.interval() {
            self.emitter.advance_to(time.forward().end);
            self.hangs.active_until = self.emitter.now;
            record.links.damage = damage(time);
        }
        self.link(record, out);
        if let Some(limits) = self.limits {
            self.evict_beyond(limits, out);
        }
        self.send_summaries(out);
    }

    /// Stops waiting for what is unlikely to come now.
    pub fn forget_stale(&mut self, out: &mut Window) {
        let long_ago = self.emitter.now.saturating_sub(EARLY_WORK_TIMEOUT);
        let stale = self.early.take_before(long_ago);
        self.evict_work(stale, out);
        self.calls.forget_idle_since(long_ago);
        self.ranges.pass_all(long_ago);
        self.send_summaries(out);
    }

    /// If the process may hang, sends its innermost open ranges and its oldest pending launches.
    pub fn report_waits(&mut self, out: &mut Window) {
        let oldest = self.launches.iter().map(|(it, work)| (it.id, work.arrived())).min();
        if self.limits.is_none() || !self.hangs.is_due(oldest, self.emitter.now) {
            return;
        }
        let now = self.emitter.now;
        let mut launches: Vec<_> = self.launches.entries().collect();
        launches.sort_unstable_by_key(|(_, pending, _)| pending.id);
        let work = launches.into_iter().filter_map(|(correlation, pending, work)| {
            let Launch { name, thread, time, .. } = pending.launch.clone()?;
            let (time, operations) = (Interval::new(time.start, now), work.remaining());
            Some(Wait { kind: WaitKind::Work, thread, name, time, correlation, operations })
        });
        let waits: Vec<_> =
            self.ranges.waits(MAX_WAITS, now).into_iter().chain(work.take(MAX_WAITS)).collect();
        for wait in waits {
            let record = self.emitter.new_record(Event::Wait(Box::new(wait)), None);
            self.emitter.send(record, out);
        }
    }

    pub fn end(mut self, end: &ProcessEnd, out: &mut Window) -> RecordCounts {
        self.emitter.advance_to(end.time);
        self.early.take_oldest(0).into_iter().for_each(|work| self.emitter.send(work, out));
        self.give_up_launches(0, out);
        self.cut_ranges(0, out);
        self.ranges.pass_all(Nanos::MAX);
        self.send_summaries(out);
        self.emitter.send_end(end, out)
    }

    fn link(&mut self, mut record: Record, out: &mut Window) {
        let links = &mut record.links;
        match &mut record.event {
            Event::Call(_) => return self.link_call(record, out),
            Event::Work(_) | Event::Unreported(_) => return self.link_work(record, out),
            Event::Wait(_) => self.hangs.has_blocked_call = true,
            Event::Range(range) => {
                links.range = self.ranges.open(links.id, range);
                let (id, correlation, count) = (links.id, range.correlation, range.launched);
                self.emitter.send(record, out);
                let pending = Pending { id, launch: None, range: Some(id) };
                return self.expect(correlation, count, pending, out);
            }
            Event::RangeEnd(end) => {
                self.emitter.advance_to(end.time);
                links.range = self.ranges.end(end.correlation, end.time);
                if links.range.is_none() {
                    return; // its start was lost, or came before the tracing
                }
            }
            Event::Mark(mark) => {
                links.range = self.ranges.around(mark.thread, Interval::at(mark.time));
            }
            Event::Memory(memory) => {
                memory.usage = self.allocations.update(memory);
                if memory.thread != 0 {
                    links.range =
                        self.ranges.around(memory.thread, Interval::at(memory.time.start));
                }
            }
            Event::Clock(anchor) if self.limits.is_some() => self.emitter.advance_to(anchor.time),
            _ => {}
        }
        self.emitter.send(record, out);
    }

    fn link_call(&mut self, mut record: Record, out: &mut Window) {
        let Event::Call(call) = &record.event else { return };
        let (id, thread) = (record.links.id, call.thread);
        let (correlation, count) = (call.correlation, call.launched);
        let range = self.ranges.around(thread, Interval::at(call.time.start));
        let nesting = self.calls.enter(call, id, out.next_position(), range);
        record.links.range = range;
        record.links.caller = nesting.caller;
        self.emitter.send(record, out);
        if count == 0 {
            return;
        }
        let launcher = nesting.launcher;
        let flow = out.get_mut(launcher.position).map(|Record { links, .. }| {
            links.expected_work += count;
            links.expected_work - count
        });
        let (name, time, range) = (launcher.name.clone(), launcher.time, launcher.range);
        let launch = Launch { call: launcher.id, name, thread, time, flow };
        self.expect(correlation, count, Pending { id, launch: Some(launch), range }, out);
    }

    fn expect(&mut self, correlation: Correlation, count: u32, pending: Pending, out: &mut Window) {
        if count == 0 {
            return;
        }
        self.ranges.hold(pending.range);
        if let Some(superseded) = self.launches.expect(correlation, count, pending) {
            self.give_up(correlation, superseded, out);
        }
        self.early.take(correlation).into_iter().for_each(|work| self.link_work(work, out));
    }

    /// Also for work of which a live source says at once that it will not come.
    fn link_work(&mut self, mut record: Record, out: &mut Window) {
        let Some((correlation, count)) = record.event.operations() else { return };
        let Some(arrival) = self.launches.arrive(correlation, count) else {
            if self.limits.is_some() && correlation != 0 {
                return self.early.push(correlation, record);
            }
            return self.emitter.send(record, out);
        };
        let (links, range, is_last) = (&mut record.links, arrival.launch.range, arrival.is_last);
        links.range = range;
        links.launch = arrival.launch.into_owned().launch_of(arrival.index).map(Box::new);
        if let Event::Work(work) = &record.event {
            if links.launch.as_ref().is_some_and(|launch| work.time.start < launch.time.start) {
                links.damage.get_or_insert(Damage::StartsBeforeLaunch);
            }
            self.ranges.credit(range, work, links.damage);
        }
        self.emitter.send(record, out);
        if is_last {
            self.ranges.release(range);
        }
    }

    /// Evicts down to half of a limit, so that the search for the oldest is seldom made.
    fn evict_beyond(&mut self, limits: Limits, out: &mut Window) {
        if self.early.len() > limits.early_work {
            let oldest = self.early.take_oldest(limits.early_work / 2);
            self.evict_work(oldest, out);
        }
        if self.launches.len() > limits.launches {
            self.emitter.counts.evicted += self.give_up_launches(limits.launches / 2, out);
        }
        if self.ranges.endless_len() > limits.open_ranges {
            self.emitter.counts.evicted += self.cut_ranges(limits.open_ranges / 2, out);
        }
    }

    fn evict_work(&mut self, work: Vec<Record>, out: &mut Window) {
        self.emitter.counts.evicted += work.len() as u64;
        work.into_iter().for_each(|work| self.emitter.send(work, out));
    }

    /// Gives up all but the `keep` newest launches, and returns how many that was.
    fn give_up_launches(&mut self, keep: usize, out: &mut Window) -> u64 {
        let oldest = self.launches.take_first(keep, |pending| pending.id);
        let count = oldest.len() as u64;
        oldest.into_iter().for_each(|(id, waiting)| self.give_up(id, waiting, out));
        count
    }

    fn give_up(
        &mut self,
        id: Correlation,
        (pending, work): (Pending, WorkCount),
        out: &mut Window,
    ) {
        let (range, launch) = (pending.range, pending.launch_of(work.arrived()));
        let record = self.emitter.unreported(id, work.remaining(), launch, range);
        self.emitter.send(record, out);
        self.ranges.release(range);
    }

    /// Ends all but the `keep` newest ranges that wait for their end, and returns how many that was.
    fn cut_ranges(&mut self, keep: usize, out: &mut Window) -> u64 {
        let oldest = self.ranges.oldest_endless(keep);
        for &correlation in &oldest {
            let record = self.emitter.forced_end(correlation, None);
            self.link(record, out);
        }
        oldest.len() as u64
    }

    fn send_summaries(&mut self, out: &mut Window) {
        if self.ranges.finished.is_empty() {
            return;
        }
        for (range, summary) in self.ranges.finished.drain(..) {
            self.emitter.send_summary(range, summary, out);
        }
    }
}

fn damage(time: Interval) -> Option<Damage> {
    if time.end < time.start {
        Some(Damage::EndsBeforeStart)
    } else {
        (time.start == 0).then_some(Damage::NoStart)
    }
}
