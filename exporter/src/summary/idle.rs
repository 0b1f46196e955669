//! Why a process's GPUs were idle.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use foldhash::HashMap;
use rocspan_collector::cache::Cache;
use rocspan_collector::classify::{Activity, is_synchronisation};
use rocspan_collector::record::{
    Dependency, Event, Interval, Links, Nanos, Operation, Role, Split, Text, Tid, Work,
};
use rocspan_collector::split::Splitter;

use super::GAPS;
use super::model::IdleCause;

/// Queued work that starts within this time has waited for nothing but its dispatch.
const DISPATCH_NS: u64 = 20_000;
/// HIP loads a kernel's code at its first launch. Where loads were not recorded, a first launch
/// that takes this long is taken for one.
const LOADING_NS: u64 = 1_000_000;
/// Of each kind of stretch, a process remembers so many.
const MAX_STRETCHES: usize = 1 << 17;

/// The operation that ends a gap.
pub struct Next {
    launch: Option<(Tid, Interval)>,
    waits_for: Option<IdleCause>,
    /// Its kernel has not run on this GPU before.
    is_new: bool,
}

/// Stretches of time that do not overlap, in their order.
#[derive(Default)]
struct Stretches(Vec<Interval>);

impl Stretches {
    fn add(&mut self, time: Interval) {
        if self.0.len() == MAX_STRETCHES {
            self.0.drain(..MAX_STRETCHES / 2);
        }
        let from = self.0.partition_point(|it| it.end < time.start);
        let to = from + self.0[from..].partition_point(|it| it.start <= time.end);
        let whole = self.0[from..to].iter().copied().fold(time, Interval::hull);
        self.0.splice(from..to, [whole]);
    }

    fn within(&self, time: Interval) -> impl Iterator<Item = Interval> + Clone {
        let from = self.0.partition_point(|it| it.end < time.start);
        self.0[from..].iter().copied().take_while(move |it| it.start <= time.end)
    }
}

/// What a process's threads did that may keep a GPU waiting.
#[derive(Default)]
pub struct Host {
    pauses: Stretches,
    callbacks: Stretches,
    code_loads: Stretches,
    /// For each thread: its calls that wait for a GPU, and those that load code.
    threads: HashMap<Tid, [Stretches; 2]>,
}

impl Host {
    pub fn take(&mut self, event: &Event, links: &Links) {
        match event {
            _ if links.damage.is_some() => {}
            Event::Pause(pause) => self.pauses.add(pause.time.forward()),
            Event::HostCallback(callback) => self.callbacks.add(callback.time),
            Event::CodeObject(code) => self.code_loads.add(Interval::at(code.time)),
            Event::Call(call) if links.expected_work == 0 || call.role().blocks() => {
                let kinds = [is_synchronisation(call, links), call.role() == Role::LoadCode];
                if let Some(kind) = kinds.iter().position(|is| *is) {
                    self.threads.entry(call.thread).or_default()[kind].add(call.time);
                }
            }
            _ => {}
        }
    }

    /// The time of a gap by its causes. Each nanosecond goes to the first that fits.
    fn explain(&self, gap: Interval, next: &Next) -> Causes {
        let mut causes = Causes::default();
        let mut rest = Rest(vec![gap]);
        rest.take(self.pauses.within(gap));
        let mut blame = |cause: IdleCause, ns| causes.0[cause as usize] += ns;
        let Some((thread, launch)) = next.launch else {
            blame(IdleCause::Unknown, rest.take([gap]));
            return causes;
        };
        let for_callback = next.waits_for == Some(IdleCause::HostCallback);
        let (late, queued) =
            (Interval::new(0, launch.end), Interval::new(launch.end.max(gap.start), gap.end));
        if for_callback {
            blame(IdleCause::HostCallback, rest.take(self.callbacks.within(gap)));
        }
        let for_queued = if queued.duration() <= DISPATCH_NS {
            IdleCause::Dispatch
        } else {
            next.waits_for.unwrap_or(IdleCause::Unknown)
        };
        blame(for_queued, rest.take([queued.forward()]));
        if let Some([waits, loads]) = self.threads.get(&thread) {
            let both = |wait: Interval| {
                self.callbacks
                    .within(wait)
                    .map(move |it| Interval::new(it.start.max(wait.start), it.end.min(wait.end)))
            };
            blame(IdleCause::HostCallback, rest.take(waits.within(gap).flat_map(both)));
            blame(IdleCause::CodeLoading, rest.take(loads.within(gap)));
            // Another tool's recording has the call that asks for a callback, and not the callback.
            let is_unseen = for_callback && self.callbacks.0.is_empty();
            let for_waits =
                if is_unseen { IdleCause::HostCallback } else { IdleCause::Synchronisation };
            blame(for_waits, rest.take(waits.within(gap)));
        }
        let loads_code = match self.code_loads.0.is_empty() {
            true => next.is_new && launch.duration() >= LOADING_NS,
            false => self.code_loads.within(launch).next().is_some(),
        };
        blame(IdleCause::CodeLoading, rest.take(loads_code.then_some(launch)));
        blame(IdleCause::HostLate, rest.take([late]));
        causes
    }
}

/// What is left of a gap, in its order.
struct Rest(Vec<Interval>);

impl Rest {
    /// Takes out what these cover, and returns how much that is.
    fn take(&mut self, times: impl IntoIterator<Item = Interval>) -> u64 {
        let mut taken = 0;
        for time in times.into_iter().filter(|time| time.duration() > 0) {
            let from = self.0.partition_point(|it| it.end <= time.start);
            let to = from + self.0[from..].partition_point(|it| it.start < time.end);
            let (Some(first), Some(last)) = (self.0[from..to].first(), self.0[from..to].last())
            else {
                continue;
            };
            let ends = [Interval::new(first.start, time.start), Interval::new(time.end, last.end)];
            let gone = self.0.splice(from..to, ends.into_iter().filter(|it| it.duration() > 0));
            taken += gone.map(|it| it.overlap(time)).sum::<u64>();
        }
        taken
    }
}

/// Nanoseconds by [`IdleCause`].
#[derive(Default)]
struct Causes([u64; IdleCause::ALL.len()]);

#[derive(Default)]
struct Found {
    causes: Causes,
    /// The length, start and main cause of the longest gaps, with the shortest on top.
    longest: BinaryHeap<Reverse<(u64, Nanos, IdleCause)>>,
}

impl Found {
    fn add(&mut self, gap: Interval, causes: Causes) {
        self.causes.0.iter_mut().zip(causes.0).for_each(|(all, ns)| *all += ns);
        let main = IdleCause::ALL.into_iter().max_by_key(|cause| causes.0[*cause as usize]);
        self.longest.push(Reverse((gap.duration(), gap.start, main.unwrap_or_default())));
        if self.longest.len() > 4 * GAPS {
            self.longest.pop();
        }
    }
}

/// One GPU's time, on its way to being split.
#[derive(Default)]
pub struct GpuTime {
    splitter: Splitter<Next>,
    found: Found,
    kernels: Cache<Text, (), MAX_STRETCHES>,
}

/// And when that is done.
pub struct Explained {
    pub split: Split,
    pub idle_by_cause: BTreeMap<IdleCause, u64>,
    longest: Vec<Reverse<(u64, Nanos, IdleCause)>>,
}

impl GpuTime {
    pub fn work(&mut self, work: &Work, links: &Links, activity: Activity, host: &Host) {
        let launch = links.launch.as_ref().filter(|_| links.launch_delay(work).is_some());
        let waits_for = links.dependency.as_deref().map(|dependency| match dependency {
            Dependency::Event(_) => IdleCause::EventWait,
            Dependency::HostCallback => IdleCause::HostCallback,
        });
        let is_new = matches!(&work.operation, Operation::Kernel(it) if self.kernels.get(&it.name).is_none());
        if let (true, Operation::Kernel(kernel)) = (is_new, &work.operation) {
            self.kernels.entry(kernel.name.clone()).or_default();
        }
        let next =
            Next { is_new, launch: launch.map(|it| (it.thread, it.time.forward())), waits_for };
        self.splitter.add(work.time, activity, next, |gap, next| {
            self.found.add(gap, host.explain(gap, &next))
        });
    }

    pub fn finish(mut self, host: &Host) -> Explained {
        let split = self.splitter.finish(|gap, next| self.found.add(gap, host.explain(gap, &next)));
        let idle_by_cause = IdleCause::ALL.into_iter().zip(self.found.causes.0).collect();
        Explained { split, idle_by_cause, longest: self.found.longest.into_vec() }
    }
}

impl Explained {
    /// The main cause of one of the longest gaps.
    pub fn cause_of(&self, gap: Interval) -> IdleCause {
        let holds = |Reverse((ns, start, _)): &&Reverse<(u64, Nanos, _)>| {
            Interval::new(*start, start + ns).contains(gap)
        };
        self.longest.iter().find(holds).map_or(IdleCause::Unknown, |Reverse((.., cause))| *cause)
    }
}
