//! Relinks one process's records.

use super::Output;
use super::calls::{Calls, InFlight};
use super::ranges::Ranges;
use crate::correlate::Outstanding;
use crate::correlate::emitter::Emitter;
use crate::record::{
    Correlation, Event, GpuTotals, Launch, Links, ProcessEnd, ProcessKey, Record, RecordCounts,
    RecordId,
};

#[derive(Default)]
pub struct ProcessState {
    emitter: Emitter,
    calls: Calls,
    ranges: Ranges,
    /// The work that is still to come of calls that were skipped, by their correlation IDs.
    orphans: Outstanding<Correlation, ()>,
}

impl ProcessState {
    pub fn new(key: ProcessKey) -> Self {
        Self { emitter: Emitter::new(key), ..Self::default() }
    }

    pub fn keep(&mut self, mut record: Record, out: &mut Output) {
        let (event, links) = (&mut record.event, &mut record.links);
        self.emitter.reserve(links.id);
        match event {
            Event::RangeEnd(end) => {
                let id = links.range;
                if self.ranges.unskipped(id) != id || self.admit(id, out).is_none() {
                    return;
                }
                if let Some(range) = self.ranges.sent(id) {
                    range.end = Some(end.time);
                }
                self.emitter.advance_to(end.time);
            }
            Event::RangeSummary(summary) if summary.owner.is_replayed => {
                (**summary, _) =
                    self.ranges.ledger.sum_up(summary.owner.clone(), summary.time, summary.depth);
                if summary.totals == GpuTotals::default() {
                    return;
                }
            }
            Event::RangeSummary(summary) => {
                let Some(anew) = links.range.and_then(|id| self.ranges.sum_up(id, Some(summary)))
                else {
                    return;
                };
                **summary = anew;
            }
            _ => links.range = self.admit(links.range, out),
        }
        match event {
            Event::Range(_) => self.ranges.open(&mut record),
            Event::Call(call) => {
                links.caller = self.calls.enter(call, links, true);
                self.calls.expect(call, links, out);
            }
            Event::Work(work) => self.link(&mut work.correlation, 1, links, out),
            Event::Unreported(it) => self.link(&mut it.correlation, it.count, links, out),
            _ => {}
        }
        if record.event.operations().is_some() {
            self.ranges.ledger.take(&record);
        }
        self.emitter.advance_to(record.event.interval().unwrap_or_default().forward().end);
        self.emitter.send(record, &mut out.window);
    }

    pub fn skip(&mut self, record: &Record, out: &mut Output) {
        let (event, links) = (&record.event, &record.links);
        let filtered = &mut self.emitter.counts.filtered;
        *filtered += u64::from(event.interval().is_some() || event.is_untimed()) * event.count();
        match event {
            Event::Range(_) => self.ranges.skip(record),
            Event::RangeEnd(_) => *filtered += u64::from(self.ranges.abandon(links.range)),
            Event::Call(call) => {
                self.calls.enter(call, links, false);
                self.orphans.expect(call.correlation, call.launched, ());
            }
            _ => {}
        }
        if let Some((correlation, count)) = event.operations() {
            self.orphans.arrive(correlation, count);
            self.ranges.ledger.steps.lack_work(links);
            if let Some(launch) = &links.launch {
                self.calls.arrive(launch, count, out);
            }
        }
    }

    pub fn defer(&mut self, range: &Record) {
        self.emitter.reserve(range.links.id);
        self.ranges.defer(range);
    }

    pub fn awaits(&self, Record { event, links, .. }: &Record) -> bool {
        match (event, &links.launch) {
            (Event::Call(call), _) => self.calls.is_part_of_a_launch(call, links),
            (_, Some(launch)) => self.calls.in_flight.get(launch.call).is_some(),
            _ => false,
        }
    }

    pub fn launches_in_flight(&self) -> usize {
        self.calls.in_flight.len()
    }

    pub fn end(mut self, end: &ProcessEnd, out: &mut Output) -> RecordCounts {
        self.emitter.advance_to(end.time);
        let mut missing: Vec<_> =
            self.calls.in_flight.iter().map(|(call, work)| (call.clone(), work)).collect();
        missing.sort_unstable_by_key(|(call, _)| call.launch.call);
        for (InFlight { launch, correlation, range, owners, .. }, work) in missing {
            let launch = Launch { flow: Some(work.arrived()), ..launch };
            let record = self.emitter.unreported(
                correlation,
                work.remaining(),
                Some(launch),
                (range, owners),
            );
            self.keep(record, out);
        }
        for id in self.ranges.innermost_first() {
            if let Some(range) = self.ranges.sent(Some(id)).filter(|it| it.end.is_none()) {
                let record = self.emitter.forced_end(range.correlation, Some(id));
                self.keep(record, out);
            }
            if let Some(summary) = self.ranges.sum_up(id, None) {
                self.emitter.send_summary(id, summary, &mut out.window);
            }
        }
        self.emitter.send_end(end, &mut out.window)
    }

    /// Joins work to what is left of its launch. If the call that had its ID was skipped, it takes
    /// the ID of the call or range around that one, as it would had that call never been traced. So
    /// a file that is read back still tells where the work belongs.
    fn link(&mut self, id: &mut Correlation, count: u32, links: &mut Links, out: &mut Output) {
        let is_orphan = self.orphans.arrive(*id, count).is_some();
        let mut outer_id = self.ranges.sent(links.range).map(|range| range.correlation);
        if let Some(mut launch) = links.launch.take() {
            let flow = self.calls.flow(&launch, *id, count, out);
            let launch_id = self.calls.arrive(&launch, count, out);
            if launch_id.is_some() || self.calls.is_inside(launch.thread, launch.call) {
                (launch.flow, outer_id) = (flow, launch_id);
                links.launch = Some(launch);
            }
        }
        if is_orphan
            && !out.keeps_ids
            && let Some(outer_id @ 1..) = outer_id
        {
            *id = outer_id;
        }
    }

    fn admit(&mut self, range: Option<RecordId>, out: &mut Output) -> Option<RecordId> {
        self.ranges.admit(range, |deferred| self.emitter.send(deferred, &mut out.window))
    }
}
