//! Gives up the work, launches and ranges that a process can wait for no longer.

use super::{Pending, ProcessState, nth};
use crate::correlate::window::Window;
use crate::correlate::{Limits, WorkCount};
use crate::record::{Correlation, Nanos, Record};

/// What is kept of a live process's ranges may weigh this much for each launch that may wait. A
/// unit is about 256 bytes.
const WEIGHT_A_LAUNCH: usize = 4;
/// It may always weigh this much, however few launches may wait.
const MIN_WEIGHT: usize = 1 << 19;

impl ProcessState {
    /// Evicts down to half of a limit, so that the search for the oldest is seldom made.
    pub(super) fn evict_beyond(&mut self, limits: Limits, out: &mut Window) {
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
        if self.weight() > MIN_WEIGHT.max(limits.launches.saturating_mul(WEIGHT_A_LAUNCH)) {
            self.emitter.counts.evicted +=
                self.give_up_all_launches(out) + self.cut_all_ranges(out);
        }
    }

    /// The memory that ranges take. Launches, streams and GPUs multiply it, so their own bounds are
    /// not enough.
    #[inline]
    fn weight(&self) -> usize {
        let (held, made) = self.ranges.holds.links();
        let unsettled = self.settled_links.map_or(0, |settled| made - settled) as usize;
        (held + unsettled) / 2 + self.ranges.weight() + self.ledger.weight() + self.replays.weight()
    }

    pub(super) fn give_up_all_launches(&mut self, out: &mut Window) -> u64 {
        self.link_held(true, out);
        let count = if self.launches.is_empty() { 0 } else { self.give_up_launches(0, out) };
        self.begun.drain().for_each(|(_, (_, owners))| self.ranges.holds.release(&owners));
        count
    }

    pub(super) fn cut_all_ranges(&mut self, out: &mut Window) -> u64 {
        let count = self.cut_ranges(0, out);
        self.ranges.pass_all(Nanos::MAX);
        count
    }

    pub(super) fn evict_work(&mut self, work: Vec<Record>, out: &mut Window) {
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

    pub(super) fn give_up(
        &mut self,
        id: Correlation,
        (pending, work): (Pending, WorkCount),
        out: &mut Window,
    ) {
        let launch = nth(pending.launch, work.arrived());
        let record =
            self.emitter.unreported(id, work.remaining(), launch, (pending.range, pending.owners));
        self.ledger.take(&record);
        self.end_launch(id, &record.links.owners);
        self.emitter.send(record, out);
    }

    /// Ends all but the `keep` newest ranges that wait for their end, and returns how many that was.
    fn cut_ranges(&mut self, keep: usize, out: &mut Window) -> u64 {
        let oldest = self.ranges.oldest_endless(keep);
        oldest.iter().for_each(|correlation| self.cut_range(*correlation, out));
        oldest.len() as u64
    }

    pub(super) fn cut_range(&mut self, correlation: Correlation, out: &mut Window) {
        let record = self.emitter.forced_end(correlation, None);
        self.link(record, out);
    }
}
