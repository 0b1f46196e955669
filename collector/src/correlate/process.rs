//! The correlation of one process's records.

use super::Limits;
use super::launches::{EarlyWork, Launches, Pending};
use super::ledger::Ledger;
use super::ranges::Ranges;
use super::threads::CallStacks;
use super::window::Window;
use crate::record::{
    Correlation, Damage, Event, Interval, Launch, Links, Nanos, ProcessEnd, ProcessKey, RangeEnd,
    Record, RecordCounts, RecordId, Unreported,
};

/// How long, on the process's clock, live work waits for its call.
const PATIENCE: Nanos = 30_000_000_000;

#[derive(Default)]
pub struct ProcessState {
    key: ProcessKey,
    limits: Option<Limits>,
    next_id: RecordId,
    /// The latest time that any record has named.
    now: Nanos,
    account: RecordCounts,
    calls: CallStacks,
    ranges: Ranges,
    launches: Launches,
    early: EarlyWork,
    ledger: Ledger,
}

impl ProcessState {
    pub fn new(key: ProcessKey, limits: Option<Limits>) -> Self {
        Self { key, limits, ..Self::default() }
    }

    pub fn push(&mut self, mut record: Record, out: &mut Window) {
        record.links = Links { collective: record.links.collective.take(), ..self.new_links() };
        if let Some(time) = record.event.interval() {
            self.now = self.now.max(time.forward().end);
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
        let long_ago = self.now.saturating_sub(PATIENCE);
        let stale = self.early.take_before(long_ago);
        self.evict_work(stale, out);
        self.calls.forget_idle_since(long_ago);
        self.ranges.pass_all(long_ago);
        self.send_summaries(out);
    }

    pub fn end(&mut self, end: &ProcessEnd, out: &mut Window) -> RecordCounts {
        self.now = self.now.max(end.time);
        // A trace that is read back tells what was evicted and filtered while it was recorded.
        self.account.evicted = self.account.evicted.saturating_add(end.account.evicted);
        self.account.filtered = self.account.filtered.saturating_add(end.account.filtered);
        self.early.take_oldest(0).into_iter().for_each(|work| self.send(work, out));
        self.give_up_launches(0, out);
        self.cut_ranges(0, out);
        self.ranges.pass_all(Nanos::MAX);
        self.send_summaries(out);
        let end = ProcessEnd { time: self.now, account: self.account.clone() };
        let record = self.new_record(Event::ProcessEnd(Box::new(end)));
        self.send(record, out);
        std::mem::take(&mut self.account)
    }

    fn link(&mut self, mut record: Record, out: &mut Window) {
        let links = &mut record.links;
        match &mut record.event {
            Event::Call(_) => return self.link_call(record, out),
            Event::Work(_) => return self.link_work(record, out),
            Event::Range(range) => {
                links.range = self.ranges.open(links.id, range);
                let (id, correlation, remaining) = (links.id, range.correlation, range.launched);
                self.send(record, out);
                let pending = Pending { id, launch: None, range: Some(id), remaining };
                return self.expect(correlation, pending, out);
            }
            Event::RangeEnd(end) => {
                self.now = self.now.max(end.time);
                links.range = self.ranges.end(end.correlation, end.time);
                if links.range.is_none() {
                    return; // its start was lost, or came before the tracing
                }
            }
            Event::Mark(mark) => {
                links.range = self.ranges.around(mark.thread, Interval::at(mark.time));
            }
            Event::Memory(memory) => {
                memory.usage = self.ledger.enter(memory);
                if memory.thread != 0 {
                    links.range =
                        self.ranges.around(memory.thread, Interval::at(memory.time.start));
                }
            }
            Event::Clock(anchor) if self.limits.is_some() => self.now = self.now.max(anchor.time),
            _ => {}
        }
        self.send(record, out);
    }

    fn link_call(&mut self, mut record: Record, out: &mut Window) {
        let Event::Call(call) = &record.event else { return };
        let (id, thread) = (record.links.id, call.thread);
        let (correlation, remaining) = (call.correlation, call.launched);
        let range = self.ranges.around(thread, Interval::at(call.time.start));
        let nesting = self.calls.enter(call, id, out.next_position(), range);
        out.passed = self.limits.is_none().then_some(call.time.start);
        record.links.range = range;
        record.links.caller = nesting.caller;
        self.account.count(&record);
        out.push(record);
        if remaining == 0 {
            return;
        }
        let launcher = nesting.launcher;
        let flow = out.get_mut(launcher.position).map(|Record { links, .. }| {
            links.expected_work += remaining;
            links.expected_work - remaining
        });
        let (name, time, range) = (launcher.name.clone(), launcher.time, launcher.range);
        let launch = Launch { call: launcher.id, name, thread, time, flow };
        self.expect(correlation, Pending { id, launch: Some(launch), range, remaining }, out);
    }

    fn expect(&mut self, correlation: Correlation, pending: Pending, out: &mut Window) {
        if pending.remaining == 0 {
            return;
        }
        self.ranges.hold(pending.range);
        if let Some(superseded) = self.launches.insert(correlation, pending) {
            self.give_up(correlation, superseded, out);
        }
        self.early.take(correlation).into_iter().for_each(|work| self.link_work(work, out));
    }

    fn link_work(&mut self, mut record: Record, out: &mut Window) {
        let Event::Work(work) = &record.event else { return };
        let Some(claim) = self.launches.claim(work.correlation) else {
            if self.limits.is_some() && work.correlation != 0 {
                return self.early.push(work.correlation, record);
            }
            return self.send(record, out);
        };
        let links = &mut record.links;
        if claim.launch.as_ref().is_some_and(|launch| work.time.start < launch.time.start) {
            links.damage.get_or_insert(Damage::StartsBeforeLaunch);
        }
        links.launch = claim.launch.map(Box::new);
        links.range = claim.range;
        self.ranges.credit(claim.range, work, links.damage);
        self.send(record, out);
        if claim.last {
            self.ranges.release(claim.range);
        }
    }

    /// Evicts down to half of a limit, so that the search for the oldest is seldom made.
    fn evict_beyond(&mut self, limits: Limits, out: &mut Window) {
        if self.early.len() > limits.early_work {
            let oldest = self.early.take_oldest(limits.early_work / 2);
            self.evict_work(oldest, out);
        }
        if self.launches.len() > limits.launches {
            self.account.evicted += self.give_up_launches(limits.launches / 2, out);
        }
        if self.ranges.endless_len() > limits.open_ranges {
            self.account.evicted += self.cut_ranges(limits.open_ranges / 2, out);
        }
    }

    fn evict_work(&mut self, work: Vec<Record>, out: &mut Window) {
        self.account.evicted += work.len() as u64;
        work.into_iter().for_each(|work| self.send(work, out));
    }

    fn give_up_launches(&mut self, keep: usize, out: &mut Window) -> u64 {
        let oldest = self.launches.take_oldest(keep);
        let count = oldest.len() as u64;
        oldest.into_iter().for_each(|(id, pending)| self.give_up(id, pending, out));
        count
    }

    fn give_up(&mut self, correlation: Correlation, pending: Pending, out: &mut Window) {
        let unreported = Unreported { correlation, count: pending.remaining, until: self.now };
        let mut record = self.new_record(Event::Unreported(Box::new(unreported)));
        record.links.launch = pending.launch.map(Box::new);
        record.links.range = pending.range;
        self.send(record, out);
        self.ranges.release(pending.range);
    }

    fn cut_ranges(&mut self, keep: usize, out: &mut Window) -> u64 {
        let oldest = self.ranges.oldest_endless(keep);
        for &correlation in &oldest {
            let end = RangeEnd { correlation, time: self.now, unfinished: true };
            let record = self.new_record(Event::RangeEnd(end));
            self.link(record, out);
        }
        oldest.len() as u64
    }

    fn send_summaries(&mut self, out: &mut Window) {
        if self.ranges.finished.is_empty() {
            return;
        }
        for (range, summary) in std::mem::take(&mut self.ranges.finished) {
            let mut record = self.new_record(Event::RangeSummary(Box::new(summary)));
            record.links.range = Some(range);
            self.send(record, out);
        }
    }

    fn send(&mut self, record: Record, out: &mut Window) {
        self.account.count(&record);
        out.push(record);
    }

    fn new_record(&mut self, event: Event) -> Record {
        Record { process: self.key, event, links: self.new_links() }
    }

    fn new_links(&mut self) -> Links {
        let id = self.next_id;
        self.next_id = RecordId(id.0.saturating_add(1));
        Links { id, ..Links::default() }
    }
}

fn damage(time: Interval) -> Option<Damage> {
    if time.end < time.start {
        Some(Damage::EndsBeforeStart)
    } else {
        (time.start == 0).then_some(Damage::NoStart)
    }
}
