//! Sums up each range's work, in a time that does not depend on how deep the ranges nest.
//!
//! Work is added to the innermost link of its owners alone. When a range is summed up, the sums of
//! its links and of those inside them move outwards.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::step_times::StepTimes;
use crate::record::{
    Damage, Event, Extent, GpuTotals, Interval, Link, Links, Operation, Owner, Placement,
    RangeSummary, Record, RecordId, Unique, Work,
};

/// A live process's ranges share about so many extents. The deeper that ranges nest, the more of
/// them repeat each stream.
const SHARED_EXTENTS: usize = 1 << 17;
/// The bounds of one range's share.
const MIN_EXTENTS: usize = 8;
const MAX_EXTENTS: usize = 1 << 12;

#[derive(Default)]
struct Sums {
    totals: GpuTotals,
    from_other_threads: GpuTotals,
    extents: BTreeMap<Placement, Extent>,
    lacks_extents: bool,
}

impl Sums {
    fn add(&mut self, more: &Self, most_extents: usize) {
        self.totals += more.totals;
        self.from_other_threads += more.from_other_threads;
        more.extents.values().for_each(|extent| self.cover(*extent, most_extents));
        self.lacks_extents |= more.lacks_extents;
    }

    fn cover(&mut self, more: Extent, most: usize) {
        if self.extents.len() >= most && !self.extents.contains_key(&more.line) {
            return self.lacks_extents = true;
        }
        let extent = self.extents.entry(more.line).or_insert(Extent { operations: 0, ..more });
        extent.time = extent.time.hull(more.time);
        extent.operations += more.operations;
    }
}

#[derive(Default)]
struct RangeSums {
    sums: Sums,
    /// Of its name, and of its family.
    unique: [GpuTotals; 2],
}

#[derive(Default)]
pub struct Ledger {
    is_live: bool,
    /// By their serials. The link further out than one of these is here too.
    links: HashMap<u64, (Arc<Link>, Sums)>,
    /// The serials of those, after that of the link further out; and after their ranges.
    inner: BTreeSet<(u64, u64)>,
    of_range: BTreeSet<(RecordId, u64)>,
    ranges: HashMap<RecordId, RangeSums>,
    pub steps: StepTimes,
    /// Whether a kernel, and whether a copy, has been tied to a launch or a range.
    has_linked: [bool; 2],
    /// Whether there has been a call whose name says that it launches kernels.
    pub expects_kernels: bool,
}

impl Ledger {
    pub fn new(is_live: bool) -> Self {
        Self { is_live, ..Self::default() }
    }

    /// Its memory, in units of about 256 bytes.
    pub fn weight(&self) -> usize {
        4 * (self.links.len() + self.ranges.len()) + self.steps.weight()
    }

    fn most_extents(&self) -> usize {
        match self.links.len() + self.ranges.len() {
            _ if !self.is_live => usize::MAX,
            few if few <= SHARED_EXTENTS / MAX_EXTENTS => MAX_EXTENTS,
            many => MIN_EXTENTS.max(SHARED_EXTENTS / many),
        }
    }

    /// Whether work can be told to its ranges, as far as the records so far show.
    pub fn is_known(&self) -> bool {
        self.has_linked[0] || self.has_linked[1] && !self.expects_kernels
    }

    /// Takes work, or work that never came, once it has its links.
    #[inline]
    pub fn take(&mut self, Record { event, links, .. }: &Record) {
        match event {
            Event::Work(work) => self.add(work, links),
            _ => self.steps.lack_work(links),
        }
    }

    #[inline]
    fn add(&mut self, work: &Work, links: &Links) {
        self.steps.add(work, links);
        let is_copy = matches!(work.operation, Operation::Transfer(_));
        self.has_linked[usize::from(is_copy)] |= links.launch.is_some() || links.owners.0.is_some();
        if self.has_linked[0]
            && links.launch.is_none()
            && links.range.is_none()
            && links.damage.is_none()
        {
            self.steps.untraced(work.time);
        }
        let Some(link) = &links.owners.0 else { return };
        if !self.links.contains_key(&link.serial) {
            self.enter(link);
        }
        let most_extents = self.most_extents();
        let Some((_, sums)) = self.links.get_mut(&link.serial) else { return };
        let totals = GpuTotals::of(work);
        sums.totals += totals;
        if links.launch.as_ref().is_some_and(|launch| launch.thread != link.owner.thread) {
            sums.from_other_threads += totals;
        }
        if links.damage != Some(Damage::NoStart) {
            let (line, time) = (work.placement.line(), work.time.forward());
            sums.cover(Extent { line, time, operations: 1 }, most_extents);
        }
    }

    /// Sums up a range for which no more work comes. Its host time is taken to be all its own.
    /// Also says whether some of its extents had no room.
    pub fn sum_up(
        &mut self,
        owner: Arc<Owner>,
        time: Interval,
        depth: u32,
    ) -> (RangeSummary, bool) {
        while let Some(&(_, serial)) =
            self.of_range.range((owner.id, 0)..=(owner.id, u64::MAX)).next()
        {
            self.close(serial);
        }
        let RangeSums { sums, unique } = self.ranges.remove(&owner.id).unwrap_or_default();
        let host_ns = time.usable_duration().unwrap_or(0);
        let [of_name, of_family] = unique.map(|work| Unique { host_ns, work });
        let is_known = self.is_known();
        let step = owner.candidate.as_ref().and_then(|it| self.steps.finish(it, time, is_known));
        let Sums { totals, from_other_threads, extents, lacks_extents } = sums;
        let (name, extents) = (owner.text.clone(), extents.into_values().collect());
        let summary = RangeSummary {
            name,
            time,
            depth,
            totals,
            from_other_threads,
            is_known,
            extents,
            owner,
            of_name,
            of_family,
            step,
        };
        (summary, lacks_extents)
    }

    fn enter(&mut self, innermost: &Arc<Link>) {
        for link in [innermost].into_iter().chain(innermost.outer.links()) {
            if self.links.contains_key(&link.serial) {
                return;
            }
            self.links.insert(link.serial, (link.clone(), Sums::default()));
            self.of_range.insert((link.owner.id, link.serial));
            self.inner.extend(link.outer.serial().map(|outer| (outer, link.serial)));
        }
    }

    /// Moves the sums of a link, and first those of the links inside it, to its range and outwards.
    fn close(&mut self, serial: u64) {
        let (mut path, most_extents) = (vec![serial], self.most_extents());
        while let Some(&serial) = path.last() {
            if let Some(&(_, inner)) = self.inner.range((serial, 0)..=(serial, u64::MAX)).next() {
                path.push(inner);
                continue;
            }
            path.pop();
            let Some((link, mut sums)) = self.links.remove(&serial) else { continue };
            self.of_range.remove(&(link.owner.id, serial));
            let range = self.ranges.entry(link.owner.id).or_default();
            range.sums.add(&sums, most_extents);
            for (unique, _) in range.unique.iter_mut().zip(link.is_outermost).filter(|it| it.1) {
                *unique += sums.totals;
            }
            let Some(outer) = &link.outer.0 else { continue };
            self.inner.remove(&(outer.serial, serial));
            if outer.owner.thread != link.owner.thread {
                sums.from_other_threads = sums.totals;
            }
            self.links.entry(outer.serial).and_modify(|(_, outer)| outer.add(&sums, most_extents));
        }
    }
}
