//! Splits the time of each annotation that may be a step.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::classify::Activities;
use crate::record::{AgentId, Candidate, Interval, Links, Nanos, RecordId, Split, StepTime, Work};
use crate::split::Splitter;

/// How many stretches of untraced time are remembered. Beyond that, neighbours are joined.
const MAX_UNTRACED: usize = 1 << 12;
/// A GPU's first operation that was queued for this long has waited for work from before the trace.
const BEHIND_UNSEEN_NS: u64 = 1_000_000;

#[derive(Default)]
struct Gathered {
    gpus: BTreeMap<AgentId, Splitter<()>>,
    /// From the first start to the last end of its work, and when the work that came before it
    /// was over.
    work: Option<(Interval, Nanos)>,
    lacks_work: bool,
}

#[derive(Default)]
pub struct StepTimes {
    open: HashMap<RecordId, Gathered>,
    /// The latest end so far on each GPU.
    busy_until: BTreeMap<AgentId, Nanos>,
    /// When launches may have gone unrecorded.
    untraced: Vec<Interval>,
    activities: Activities,
}

impl StepTimes {
    /// Takes a candidate that begins.
    pub fn open(&mut self, candidate: &Candidate) {
        self.open.insert(candidate.id, Gathered::default());
    }

    #[inline]
    pub fn add(&mut self, work: &Work, links: &Links) {
        if work.time.usable_duration().is_none() {
            return self.lack_work(links);
        }
        let until = self.busy_until.entry(work.placement.agent).or_default();
        let earlier = std::mem::replace(until, work.time.end.max(*until));
        let Some(innermost) = links.owners.candidate() else { return };
        let queued =
            links.launch.as_ref().map_or(0, |it| work.time.start.saturating_sub(it.time.end));
        let earlier =
            if earlier == 0 && queued >= BEHIND_UNSEEN_NS { work.time.start } else { earlier };
        let activity = self.activities.of(&work.operation);
        for candidate in innermost.outwards().filter(|it| it.repeats.get() != Some(&false)) {
            let Some(step) = self.open.get_mut(&candidate.id) else { continue };
            let (hull, _) = step.work.get_or_insert((work.time, earlier));
            *hull = hull.hull(work.time);
            step.gpus.entry(work.placement.agent).or_default().add(
                work.time,
                activity,
                (),
                |_, ()| {},
            );
        }
    }

    /// Notes that work with these links has no times, or never came.
    pub fn lack_work(&mut self, links: &Links) {
        for candidate in links.owners.candidate().into_iter().flat_map(|it| it.outwards()) {
            self.make_partial(candidate.id);
        }
    }

    /// Notes that some work of this range is not known.
    pub fn make_partial(&mut self, range: RecordId) {
        self.open.entry(range).and_modify(|step| step.lacks_work = true);
    }

    /// Notes a time in which launches may have gone unrecorded.
    pub fn untraced(&mut self, time: Interval) {
        if self.untraced.len() == MAX_UNTRACED {
            self.untraced.sort_unstable_by_key(|time| time.start);
            self.untraced = self.untraced.chunks(2).map(|pair| pair[0].hull(pair[1])).collect();
        }
        self.untraced.push(time);
    }

    /// `None` if it has turned out to be no step.
    pub fn finish(
        &mut self,
        candidate: &Candidate,
        host: Interval,
        is_known: bool,
    ) -> Option<StepTime> {
        let Gathered { gpus, work, lacks_work } = self.open.remove(&candidate.id)?;
        if candidate.is_step() == Some(false) || host.usable_duration().is_none() {
            return None;
        }
        let time = work.map_or(host, |(work, ready)| {
            Interval::new(host.start.max(ready).min(work.start), host.end.max(work.end))
        });
        let touches = |it: &Interval| it.start < host.end && host.start < it.end;
        let is_whole = is_known && !lacks_work && !self.untraced.iter().any(touches);
        let filled = |busy: Split| {
            let rest = time.duration().saturating_sub(busy.busy_ns());
            if is_whole {
                Split { idle_ns: rest, ..busy }
            } else {
                Split { unknown_ns: rest, ..busy }
            }
        };
        let gpus: Vec<_> =
            gpus.into_iter().map(|(gpu, it)| (gpu, filled(it.finish(|_, ()| {})))).collect();
        let mean = |part: fn(&Split) -> u64| {
            let sum: u128 = gpus.iter().map(|(_, split)| u128::from(part(split))).sum();
            (sum / gpus.len().max(1) as u128) as u64
        };
        let split = filled(Split {
            compute_ns: mean(|it| it.compute_ns),
            exposed_collective_ns: mean(|it| it.exposed_collective_ns),
            exposed_copy_ns: mean(|it| it.exposed_copy_ns),
            ..Split::default()
        });
        Some(StepTime { time, gpus, split })
    }
}
