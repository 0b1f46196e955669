//! Splits the time of each annotation that may be a step.

use std::collections::BTreeMap;

use crate::classify::{Activities, Activity};
use crate::record::{AgentId, Candidate, Interval, Links, Nanos, RecordId, Split, StepTime, Work};
use crate::split::Splitter;

/// How many stretches of untraced time are remembered. Beyond that, neighbours are joined.
const MAX_UNTRACED: usize = 1 << 12;
/// A GPU's first operation that was queued for this long has waited for work from before the trace.
const BEHIND_UNSEEN_NS: u64 = 1_000_000;

/// A step's work on one GPU.
#[derive(Default)]
struct OnGpu {
    /// When the work that was launched before the step was over.
    ready: Nanos,
    /// The same for work from before the trace.
    behind_unseen: Nanos,
    /// From the first start to the last end of its own.
    hull: Option<Interval>,
    splitter: Splitter<()>,
    /// The gaps in its own before it was `ready`.
    waited_ns: u64,
}

impl OnGpu {
    fn ready(&self) -> Nanos {
        self.ready.max(self.behind_unseen)
    }

    fn add(&mut self, time: Interval, activity: Activity) {
        self.hull = Some(self.hull.unwrap_or(time).hull(time));
        let earlier = Interval::new(0, self.ready());
        self.splitter.add(time, activity, (), |gap, ()| self.waited_ns += gap.overlap(earlier));
    }

    /// Its busy time, and the length of `whole` without the time in which it only waited.
    fn finish(self, whole: Interval) -> Option<(Split, u64)> {
        let (hull, earlier) = (self.hull?, Interval::new(0, self.ready()));
        let Self { splitter, mut waited_ns, .. } = self;
        let split = splitter.finish(|gap, ()| waited_ns += gap.overlap(earlier));
        let around = [Interval::new(whole.start, hull.start), Interval::new(hull.end, whole.end)];
        waited_ns += around.iter().map(|time| time.overlap(earlier)).sum::<u64>();
        Some((split, whole.duration().saturating_sub(waited_ns)))
    }
}

#[derive(Default)]
struct Gathered {
    gpus: BTreeMap<AgentId, OnGpu>,
    /// The first launch that no work has come for, if no later one has had any.
    silent_launch: Option<RecordId>,
    lacks_work: bool,
}

impl Gathered {
    fn wait_until(&mut self, gpu: AgentId, time: Nanos) {
        let gpu = self.gpus.entry(gpu).or_default();
        gpu.ready = time.max(gpu.ready);
    }
}

/// The work so far on one GPU.
#[derive(Default)]
struct Seen {
    /// Its latest end.
    busy_until: Nanos,
    /// From the launch of its first operation to the start of that.
    first: Interval,
    /// The steps that are behind unseen work by that operation's evidence.
    behind_unseen: Vec<RecordId>,
}

#[derive(Default)]
pub struct StepTimes {
    open: BTreeMap<RecordId, Gathered>,
    seen: BTreeMap<AgentId, Seen>,
    /// When work may have been launched, or has run, that no range knows of.
    untraced: Vec<Interval>,
    activities: Activities,
    /// How many operations the open ones hold.
    held: usize,
}

impl StepTimes {
    /// Its memory, in units of about 256 bytes.
    pub fn weight(&self) -> usize {
        self.open.len() * (6 + self.seen.len()) + self.held / 16
    }

    /// Takes a candidate that begins.
    pub fn open(&mut self, candidate: &Candidate) {
        let step = self.open.entry(candidate.id).or_default();
        self.seen.iter().for_each(|(gpu, seen)| step.wait_until(*gpu, seen.busy_until));
    }

    #[inline]
    pub fn add(&mut self, work: &Work, links: &Links) {
        if work.time.usable_duration().is_none() {
            return self.lack_work(links);
        }
        let (gpu, launch) = (work.placement.agent, links.launch.as_deref());
        let seen = self.seen.entry(gpu).or_default();
        let wait =
            Interval::new(launch.map_or(work.time.start, |it| it.time.start), work.time.start);
        // Live, several threads report work, so the first operation may come after others.
        let is_first =
            seen.busy_until == 0 || wait.start < seen.first.start && wait.end < seen.first.end;
        seen.busy_until = seen.busy_until.max(work.time.end);
        if is_first {
            seen.first = wait;
            for id in seen.behind_unseen.drain(..) {
                if let Some(step) = self.open.get_mut(&id) {
                    step.gpus.entry(gpu).and_modify(|it| it.behind_unseen = 0);
                }
            }
        }
        // Live work is reported after later steps have begun. Each of those tells the next.
        if let Some((_, next)) = launch.and_then(|it| self.open.range_mut(it.call..).next()) {
            next.wait_until(gpu, work.time.end);
        }
        let Some(innermost) = links.owners.candidate() else { return };
        let activity = self.activities.of(&work.operation);
        let queued_ns = launch.map_or(0, |it| work.time.start.saturating_sub(it.time.end));
        for candidate in innermost.outwards().filter(|it| it.repeats.get() != Some(&false)) {
            let Some(step) = self.open.get_mut(&candidate.id) else { continue };
            let on_gpu = step.gpus.entry(gpu).or_default();
            if is_first && queued_ns >= BEHIND_UNSEEN_NS {
                on_gpu.behind_unseen = work.time.start;
                seen.behind_unseen.push(candidate.id);
            }
            self.held -= on_gpu.splitter.held();
            on_gpu.add(work.time, activity);
            self.held += on_gpu.splitter.held();
            // A launch inside the silent one may have had its work. Else a later one ran before it.
            if let Some(silent) =
                step.silent_launch.take_if(|it| launch.is_some_and(|own| own.call >= *it))
            {
                step.lacks_work |= launch.is_some_and(|own| own.call != silent);
            }
        }
    }

    /// Takes a call whose name says that it launches kernels, and that has none. That is no loss if
    /// it is among the step's last, whose work may have run after the recording had ended.
    pub fn silent_launch(&mut self, links: &Links) {
        self.each(links, |step| _ = step.silent_launch.get_or_insert(links.id));
    }

    /// Notes that work with these links has no times, or never came.
    pub fn lack_work(&mut self, links: &Links) {
        self.each(links, |step| step.lacks_work = true);
    }

    /// Notes that some work of this range is not known.
    pub fn make_partial(&mut self, range: RecordId) {
        self.open.entry(range).and_modify(|step| step.lacks_work = true);
    }

    /// Notes a time in which work may have been launched, or has run, that no range knows of.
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
        let Gathered { gpus, silent_launch, lacks_work } = self.open.remove(&candidate.id)?;
        self.held -= gpus.values().map(|gpu| gpu.splitter.held()).sum::<usize>();
        if let Some((_, next)) = self.open.range_mut(candidate.id..).next() {
            gpus.iter().for_each(|(gpu, it)| next.wait_until(*gpu, it.ready()));
        }
        if candidate.is_step() == Some(false) || host.usable_duration().is_none() {
            return None;
        }
        let whole = gpus.values().filter_map(|gpu| gpu.hull).fold(host, Interval::hull);
        let used: Vec<_> = gpus.into_values().filter_map(|gpu| gpu.finish(whole)).collect();
        let duration = used.iter().map(|(_, ns)| *ns).max().unwrap_or(whole.duration());
        let time = Interval::new(whole.end - duration, whole.end);
        let touches =
            |it: &Interval| [host, time].iter().any(|own| it.start < own.end && own.start < it.end);
        let is_partial = lacks_work
            || used.is_empty() && silent_launch.is_some()
            || self.untraced.iter().any(touches);
        let mean = |part: fn(&Split) -> u64| {
            let sum: u128 = used.iter().map(|(split, _)| u128::from(part(split))).sum();
            (sum / used.len().max(1) as u128) as u64
        };
        let mut split = Split {
            compute_ns: mean(|it| it.compute_ns),
            exposed_collective_ns: mean(|it| it.exposed_collective_ns),
            exposed_copy_ns: mean(|it| it.exposed_copy_ns),
            ..Split::default()
        };
        let rest = duration.saturating_sub(split.busy_ns());
        *if is_known && !is_partial { &mut split.idle_ns } else { &mut split.unknown_ns } = rest;
        Some(StepTime { time, split, is_partial })
    }

    fn each(&mut self, links: &Links, mut change: impl FnMut(&mut Gathered)) {
        for candidate in links.owners.candidate().into_iter().flat_map(|it| it.outwards()) {
            self.open.entry(candidate.id).and_modify(&mut change);
        }
    }
}
