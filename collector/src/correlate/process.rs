//! The correlation of one process's records.

mod eviction;

use foldhash::HashMap;

use super::allocations::Allocations;
use super::dependencies::{Awaited, Dependencies};
use super::early_work::EarlyWork;
use super::emitter::Emitter;
use super::hangs::HangWatch;
use super::ranges::{Node, Ranges};
use super::replays::Replays;
use super::sums::Ledger;
use super::threads::{CallStacks, Frame};
use super::window::Window;
use super::{Limits, Outstanding};
use crate::record::{
    Correlation, Damage, Event, Interval, Launch, Links, MemoryAction, Nanos, Owners, ProcessEnd,
    ProcessKey, Range, Record, RecordCounts, RecordId, Role, Text, Tid, Wait, WaitKind,
};

/// How long, on the process's clock, live work waits for its call.
const EARLY_WORK_TIMEOUT: Nanos = 30_000_000_000;

/// How many of the open ranges, and of the launches, a process that may hang reports.
const MAX_WAITS: usize = 32;

/// More captures than this are never under way at once.
const MAX_CAPTURES: usize = 1024;

/// How many blocks of memory a live process is followed in.
const MAX_BLOCKS: usize = 1 << 20;

/// A call or range whose work has not all come.
#[derive(Clone)]
struct Pending {
    /// The record that has the correlation ID.
    id: RecordId,
    /// With the flow of its first work. `None` where a range has the ID.
    launch: Option<Launch>,
    range: Option<RecordId>,
    owners: Owners,
    awaited: Option<Awaited>,
}

/// The launch of the work that comes after `index` others.
fn nth(launch: Option<Launch>, index: u32) -> Option<Launch> {
    launch.map(|launch| Launch {
        flow: launch.flow.map(|first| first.saturating_add(index)),
        ..launch
    })
}

#[derive(Default)]
pub struct ProcessState {
    /// `None` for a recording.
    limits: Option<Limits>,
    emitter: Emitter,
    calls: CallStacks,
    ranges: Ranges,
    ledger: Ledger,
    /// For each thread that is in the middle of a launch: its start, and its owners.
    begun: HashMap<Tid, (Nanos, Owners)>,
    dependencies: Dependencies,
    replays: Replays,
    launches: Outstanding<Correlation, Pending>,
    early: EarlyWork,
    allocations: Allocations,
    hangs: HangWatch,
    /// How many links had been made when the sink last had all records. Each of those that it has not
    /// yet may keep many alive.
    settled_links: Option<u64>,
}

impl ProcessState {
    pub fn new(key: ProcessKey, limits: Option<Limits>) -> Self {
        Self {
            limits,
            emitter: Emitter::new(key),
            ledger: Ledger::new(limits.is_some()),
            ..Self::default()
        }
    }

    pub fn push(&mut self, mut record: Record, out: &mut Window) {
        if let Event::Range(Range { end: None, correlation, .. }) = record.event
            && self.limits.is_some()
            && self.ranges.is_endless(correlation)
        {
            // No end could reach the earlier range with this ID any more.
            self.cut_range(correlation, out);
            self.emitter.counts.evicted += 1;
        }
        let replay = self.replays.around(&record.event).map(|range| self.begin_replay(range, out));
        let collective = record.links.collective.take();
        record.links = Links { id: self.emitter.new_id(), collective, ..Links::default() };
        if let Some(time) = record.event.interval() {
            self.emitter.advance_to(time.forward().end);
            self.hangs.active_until = self.emitter.now;
            record.links.damage = damage(time);
        }
        self.link(record, out);
        replay.inspect(|owners| self.ranges.holds.release(owners));
        if let Some(limits) = self.limits {
            self.evict_beyond(limits, out);
            self.link_held(self.dependencies.held_len() > limits.early_work, out);
        }
        self.send_summaries(out);
    }

    pub fn begin_launch(&mut self, thread: Tid, start: Nanos) {
        if self.begun.get(&thread).is_none_or(|(known, _)| *known != start) {
            let owners = self.ranges.at(thread, start);
            self.ranges.holds.hold(&owners);
            if let Some((_, stale)) = self.begun.insert(thread, (start, owners)) {
                self.ranges.holds.release(&stale);
            }
        }
    }

    pub fn end_thread(&mut self, thread: Tid) {
        self.begun.remove(&thread).inspect(|(_, owners)| self.ranges.holds.release(owners));
        self.ranges.end_thread(thread);
    }

    pub fn settle(&mut self) {
        self.calls.clear();
        self.settled_links = Some(self.ranges.holds.links().1);
    }

    /// Sends the range of a replay, and makes its launch belong to it. The owners are held once.
    fn begin_replay(&mut self, range: Range, out: &mut Window) -> Owners {
        let (thread, start) = (range.thread, range.start);
        self.begin_launch(thread, start);
        let mut links = Links { id: self.emitter.new_id(), ..Links::default() };
        let (_, around) = self.begun.remove(&thread).unwrap_or_default();
        self.ranges.open_replay(&range, &around, &mut links);
        self.ranges.holds.release(&around);
        let owners = links.owners.clone();
        owners
            .innermost()
            .iter()
            .flat_map(|it| &it.candidate)
            .for_each(|it| self.ledger.steps.open(it));
        self.emitter
            .send(Record { process: self.emitter.process, event: Event::Range(range), links }, out);
        self.ranges.holds.hold(&owners);
        self.begun.insert(thread, (start, owners.clone()));
        owners
    }

    pub fn know_steps(&mut self, families: Vec<(Text, bool)>) {
        self.ranges.steps.know(families);
    }

    pub fn note_untraced(&mut self, time: Interval) {
        self.ledger.steps.untraced(time);
    }

    /// Stops waiting for what is unlikely to come now.
    pub fn forget_stale(&mut self, out: &mut Window) {
        let long_ago = self.emitter.now.saturating_sub(EARLY_WORK_TIMEOUT);
        let stale = self.early.take_before(long_ago);
        self.evict_work(stale, out);
        self.link_held(true, out);
        self.calls.forget_idle_since(long_ago);
        self.ranges.pass_all(long_ago);
        // The sink is about to get all records.
        self.settled_links = self.settled_links.map(|_| self.ranges.holds.links().1);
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
        self.give_up_all_launches(out);
        self.ranges.steps.end();
        self.cut_all_ranges(out);
        self.send_summaries(out);
        self.emitter.send_end(end, out)
    }

    fn link(&mut self, mut record: Record, out: &mut Window) {
        let links = &mut record.links;
        match &mut record.event {
            Event::Call(_) => return self.link_call(record, out),
            Event::Work(_) | Event::Unreported(_) => return self.link_work(record, out),
            Event::Wait(_) => self.hangs.has_blocked_call = true,
            Event::Thread(thread) => self.ranges.name_thread(thread),
            Event::Pause(pause) => self.note_untraced(pause.time),
            Event::Loss(loss) => {
                let since = if self.limits.is_some() { self.hangs.active_until } else { loss.time };
                self.note_untraced(Interval::new(
                    since.min(loss.time).saturating_sub(1),
                    loss.time,
                ));
            }
            Event::Range(range) => {
                let owner = self.ranges.open(range, links);
                owner.candidate.iter().for_each(|candidate| self.ledger.steps.open(candidate));
                let (id, correlation, count) = (links.id, range.correlation, range.launched);
                self.emitter.send(record, out);
                if count > 0 {
                    let owners = self.ranges.inside(&owner);
                    let pending =
                        Pending { id, launch: None, range: Some(id), owners, awaited: None };
                    self.expect(correlation, count, pending, out);
                }
                return;
            }
            Event::RangeEnd(end) => {
                self.emitter.advance_to(end.time);
                links.range = self.ranges.end(end.correlation, end.time);
                if links.range.is_none() {
                    return; // its start was lost, or came before the tracing
                }
            }
            Event::Mark(mark) => own(links, self.ranges.at(mark.thread, mark.time), mark.thread),
            Event::Memory(memory) => {
                let is_full = self.limits.is_some() && self.allocations.len() >= MAX_BLOCKS;
                match is_full && memory.action == MemoryAction::Allocate {
                    true => self.emitter.counts.evicted += 1,
                    false => memory.usage = self.allocations.update(memory),
                }
                if memory.thread != 0 {
                    own(links, self.ranges.at(memory.thread, memory.time.start), memory.thread);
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
        let (ranges, start) = (&mut self.ranges, call.time.start);
        let begun = if self.begun.is_empty() { None } else { self.begun.remove(&thread) };
        let owners = |caller: Option<&Frame>| match (caller, &begun) {
            (_, Some((_, owners))) if owners.replay().is_some() => owners.clone(),
            (Some(it), _)
                if !ranges.has_begun_since(thread, it.id) && ranges.holds.is_held(&it.owners) =>
            {
                it.owners.clone()
            }
            (_, Some((begun, owners))) if *begun == start => owners.clone(),
            _ => ranges.at(thread, start),
        };
        let nesting = self.calls.enter(call, id, out.next_position(), owners);
        let (launcher, is_hip) = (nesting.launcher, call.domain.is_hip());
        let role = (is_hip && count == 0).then(|| call.role());
        let mut is_silent = false;
        let capturing = &mut self.ranges.capturing;
        if role == Some(Role::EndCapture) && !capturing.is_empty() {
            capturing.remove(capturing.iter().position(|it| *it == thread).unwrap_or(0));
        }
        if let Some(role) = role.filter(|_| call.has_failed() != Some(true)) {
            capturing.extend(
                (role == Role::BeginCapture && capturing.len() < MAX_CAPTURES).then_some(thread),
            );
            // A launch into a capture runs nothing.
            is_silent = role.launches_kernels() && capturing.is_empty();
            self.ledger.expects_kernels |= is_silent;
            if role == Role::BeginCapture {
                self.ranges.steps.note_capture(nesting.owners, true);
            }
            self.dependencies.call(call, role);
        } else if count > 0 {
            self.ranges.note_launch(thread, &launcher.name);
        }
        let owners = if self.ranges.holds.is_held(&launcher.owners) {
            &launcher.owners
        } else {
            nesting.owners
        };
        let owners = (count > 0).then(|| owners.clone());
        record.links.caller = nesting.caller;
        own(&mut record.links, nesting.owners.clone(), thread);
        if is_silent {
            self.ledger.steps.silent_launch(&record.links);
        }
        self.emitter.send(record, out);
        if let Some(owners) = owners {
            let flow = out.get_mut(launcher.position).map(|Record { links, .. }| {
                let total = links.expected_work.saturating_add(count);
                std::mem::replace(&mut links.expected_work, total)
            });
            let awaited =
                self.dependencies.launch((launcher.id, correlation), thread, &launcher.args);
            let (name, time, range) = (launcher.name.clone(), launcher.time, owners.parent(thread));
            let launch = Some(Launch { call: launcher.id, name, thread, time, flow });
            self.expect(correlation, count, Pending { id, launch, range, owners, awaited }, out);
        }
        if let Some((_, owners)) = begun {
            self.ranges.holds.release(&owners);
        }
    }

    fn expect(&mut self, correlation: Correlation, count: u32, pending: Pending, out: &mut Window) {
        self.ranges.holds.hold(&pending.owners);
        if let Some(superseded) = self.launches.expect(correlation, count, pending) {
            self.give_up(correlation, superseded, out);
        }
        if self.early.len() > 0 {
            self.early.take(correlation).into_iter().for_each(|work| self.link_work(work, out));
        }
    }

    /// Also for work of which a live source says at once that it will not come.
    fn link_work(&mut self, record: Record, out: &mut Window) {
        match self.limits.and_then(|_| self.unfinished_before(&record)) {
            Some(awaited) => self.dependencies.hold(awaited, record),
            None => self.link_to_launch(record, out),
        }
    }

    /// The launch that this work has waited for, if that one's work is yet to be reported. Queues
    /// are read one after another, so it can come later.
    #[inline]
    fn unfinished_before(&self, record: &Record) -> Option<Correlation> {
        self.dependencies.has_waits.then_some(())?;
        let Event::Work(work) = &record.event else { return None };
        let Awaited::Event(Some((_, awaited))) = self.launches.get(work.correlation)?.awaited?
        else {
            return None;
        };
        self.launches.get(awaited).filter(|_| awaited != work.correlation).map(|_| awaited)
    }

    /// Links the work that was held for a launch which is now over, or else all that is held.
    #[inline]
    fn link_held(&mut self, all: bool, out: &mut Window) {
        while self.dependencies.held_len() > 0
            && let Some(work) = self.dependencies.next_held(all)
        {
            self.link_to_launch(work, out);
        }
    }

    fn link_to_launch(&mut self, mut record: Record, out: &mut Window) {
        let Some((correlation, count)) = record.event.operations() else { return };
        let Some(arrival) = self.launches.arrive(correlation, count) else {
            if self.limits.is_some() && correlation != 0 {
                return self.early.push(correlation, record);
            }
            self.replays.add_owners(&mut record, &mut self.ranges, &mut self.emitter);
            self.ledger.take(&record);
            self.replays.end(correlation, &mut self.ranges);
            return self.emitter.send(record, out);
        };
        let (links, index, is_last) = (&mut record.links, arrival.index, arrival.is_last);
        let Pending { launch, range, owners, awaited, .. } = arrival.launch.into_owned();
        (links.range, links.owners, links.launch) =
            (range, owners, nth(launch, index).map(Box::new));
        if let (Event::Work(work), Some(launch)) = (&record.event, &links.launch) {
            if work.time.start < launch.time.start {
                links.damage.get_or_insert(Damage::StartsBeforeLaunch);
            }
            let awaited = awaited.filter(|_| index == 0);
            links.dependency = awaited.map(|it| Box::new(self.dependencies.resolve(it)));
            self.dependencies.work(launch.call, work);
        }
        let of_launch = is_last.then(|| record.links.owners.clone());
        self.replays.add_owners(&mut record, &mut self.ranges, &mut self.emitter);
        self.ledger.take(&record);
        self.emitter.send(record, out);
        if let Some(owners) = of_launch {
            self.end_launch(correlation, &owners);
        }
    }

    #[inline]
    fn end_launch(&mut self, correlation: Correlation, owners: &Owners) {
        self.replays.end(correlation, &mut self.ranges);
        self.ranges.holds.release(owners);
        self.dependencies.release(correlation);
    }

    fn send_summaries(&mut self, out: &mut Window) {
        if self.ranges.holds.free.is_empty() {
            return;
        }
        for Node { owner, end, depth, unique_ns, is_cut, .. } in self.ranges.take_finished() {
            let (id, time) = (owner.id, Interval::new(owner.start, end.unwrap_or(owner.start)));
            let (mut summary, lacks_extents) = self.ledger.sum_up(owner, time, depth);
            [summary.of_name.host_ns, summary.of_family.host_ns] = unique_ns;
            summary.is_known &= !is_cut;
            self.emitter.counts.evicted += u64::from(is_cut || lacks_extents);
            self.emitter.send_summary(id, summary, out);
        }
    }
}

#[inline]
fn own(links: &mut Links, owners: Owners, thread: Tid) {
    (links.range, links.owners) = (owners.parent(thread), owners);
}

fn damage(time: Interval) -> Option<Damage> {
    if time.end < time.start {
        Some(Damage::EndsBeforeStart)
    } else {
        (time.start == 0).then_some(Damage::NoStart)
    }
}
