//! Decides for each record whether it was asked for.

use std::collections::BTreeSet;

use regex::Regex;

use super::{Patterns, Selection, window_on_clock};
use crate::cache::Cache;
use crate::kernel_name::KernelName;
use crate::live::Capture;
use crate::record::{
    Call, Domain, Event, Interval, Links, Nanos, Operation, Owners, Pool, ProcessKey, RangeKind,
    Record, Text, Transfer, Work,
};

const MAX_NAMES: usize = 1 << 14;
/// How many kernels that were left out are remembered, so that their samples go with them.
const MAX_DISPATCHES: usize = 1 << 18;

pub enum Verdict {
    Keep,
    Skip,
    /// A range that began before the window, and may reach into it.
    Defer,
}

/// What the patterns say of a range and those around it.
#[derive(Clone, Copy, Default)]
struct Matches {
    included: bool,
    excluded: bool,
}

impl Matches {
    fn of(patterns: &Patterns, is_found: impl Fn(&Regex) -> bool) -> Self {
        let included = patterns.include.as_ref().is_some_and(&is_found);
        Self { included, excluded: patterns.exclude.as_ref().is_some_and(is_found) }
    }

    fn pass(self, patterns: &Patterns) -> bool {
        (self.included || patterns.include.is_none()) && !self.excluded
    }
}

#[derive(Default)]
pub struct Matcher {
    pub selection: Selection,
    /// The start of the trace, from which the window is counted.
    pub origin: Option<Nanos>,
    /// Of recent lists of owners, by their serials; and of recent ranges' texts.
    owners: Cache<(ProcessKey, u64), Matches, MAX_NAMES>,
    ranges: Cache<Text, Matches, MAX_NAMES>,
    kernels: Cache<Text, bool, MAX_NAMES>,
    skipped_dispatches: BTreeSet<(ProcessKey, u64)>,
}

impl Matcher {
    pub fn new(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    /// On the trace's clock.
    pub fn window(&self) -> Interval {
        let whole = Interval::new(0, Nanos::MAX);
        self.selection.window.map_or(whole, |window| window_on_clock(window, self.origin))
    }

    pub fn verdict(&mut self, Record { process, event, links }: &Record) -> Verdict {
        if let Event::Process(first) = event {
            self.origin.get_or_insert(first.start);
        }
        let around = self.matches(*process, &links.owners);
        let window = self.window();
        let overlaps =
            |time: Interval| time.start <= window.end && window.start <= time.forward().end;
        let in_range = around.pass(&self.selection.ranges);
        let in_window = event.interval().is_none_or(overlaps);
        let wants = |kind| self.selection.wants(kind);
        let has_kernel = |dispatch| !self.skipped_dispatches.contains(&(*process, dispatch));
        let wanted = match event {
            // It goes where its launch goes.
            Event::Range(range) if range.kind == RangeKind::Replay => {
                let launch = Call { name: "hipGraphLaunch".into(), ..Call::default() };
                let time = Interval::new(range.start, range.end.unwrap_or(range.start));
                in_range
                    && overlaps(time)
                    && wants(Capture::WORK)
                    && self.wants_call(&launch, links)
            }
            Event::Range(range) if range.end.is_none() && range.start < window.start => {
                let wanted = in_range && wants(Capture::MARKERS);
                return if wanted { Verdict::Defer } else { Verdict::Skip };
            }
            Event::Range(_) | Event::Mark(_) => in_range && wants(Capture::MARKERS),
            Event::RangeEnd(end) => end.time >= window.start,
            Event::Call(call) => in_range && self.wants_call(call, links),
            Event::Work(work) | Event::UntimedKernel(work) => {
                let wanted = in_range && in_window && self.wants_work(work);
                self.note_dispatch(*process, work, wanted);
                wanted
            }
            Event::Unreported(missing) => {
                let launched = links.launch.as_ref().map_or(missing.until, |it| it.time.start);
                in_range && wants(Capture::WORK) && overlaps(Interval::new(launched, missing.until))
            }
            Event::Memory(memory) if memory.pool == Pool::Scratch => {
                in_range && wants(Capture::SCRATCH)
            }
            Event::Memory(_) => in_range && wants(Capture::MEMORY),
            Event::HostCallback(_) | Event::Barrier(_) => in_range && wants(Capture::HIP),
            Event::CodeObject(_) => wants(Capture::KERNELS),
            Event::Sample(sample) => has_kernel(sample.dispatch_id),
            Event::ThreadTrace(trace) => trace.dispatch_id.is_none_or(has_kernel),
            Event::Pause(pause) => overlaps(pause.time),
            Event::Wait(wait) => overlaps(wait.time),
            Event::Process(_)
            | Event::Thread(_)
            | Event::Agent(_)
            | Event::Clock(_)
            | Event::Counter(_)
            | Event::SideFile(_)
            | Event::Loss(_)
            | Event::Gap(_)
            | Event::Pending(_)
            | Event::ThreadEnd(_)
            | Event::RangeSummary(_)
            | Event::ProcessEnd(_) => true,
        };
        if wanted && in_window { Verdict::Keep } else { Verdict::Skip }
    }

    fn matches(&mut self, process: ProcessKey, owners: &Owners) -> Matches {
        let (patterns, mut all) = (&self.selection.ranges, Matches::default());
        let Some(serial) = owners.serial().filter(|_| !patterns.is_empty()) else { return all };
        for link in owners.links().filter(|link| link.owner.kind != RangeKind::Replay) {
            let known = self.owners.get(&(process, link.serial)).copied();
            let own = |text: &Text| Matches::of(patterns, |it| it.is_match(text));
            let more = known.unwrap_or_else(|| {
                *self.ranges.entry(link.owner.text.clone()).or_insert_with_key(own)
            });
            all = Matches {
                included: all.included | more.included,
                excluded: all.excluded | more.excluded,
            };
            if known.is_some() {
                break;
            }
        }
        *self.owners.entry((process, serial)).or_insert(all)
    }

    fn wants_call(&self, call: &Call, links: &Links) -> bool {
        let wants = |kind| self.selection.wants(kind);
        match (&self.selection.calls, &call.domain) {
            _ if self.selection.excludes(&call.name) => false,
            (Some(names), _) => names.contains(&call.name),
            (_, Domain::Hip) => wants(Capture::HIP),
            (_, Domain::HipCompiler) => wants(Capture::HIP_COMPILER),
            // In a program that does without HIP, these are the launches.
            (_, hsa) if hsa.is_hsa() && links.expected_work > 0 && wants(Capture::HIP) => true,
            (_, Domain::Hsa) => wants(Capture::HSA_CORE),
            (_, Domain::HsaAmd) => wants(Capture::HSA_AMD),
            (_, hsa) if hsa.is_hsa() => wants(Capture::HSA_CORE) && wants(Capture::HSA_AMD),
            _ => wants(Capture::RCCL),
        }
    }

    fn wants_work(&mut self, work: &Work) -> bool {
        let kernel = match &work.operation {
            Operation::Kernel(kernel) => kernel,
            Operation::Transfer(Transfer { kernel: Some(kernel), .. })
                if self.selection.fills_are_kernels =>
            {
                kernel
            }
            Operation::Transfer(_) => return self.selection.wants(Capture::COPIES),
        };
        let patterns = &self.selection.kernels;
        let passes = |recorded: &Text| {
            let KernelName { short, full } = KernelName::new(recorded);
            let is_found = |pattern: &Regex| {
                // Any other pattern would find letters in a mangled name that nobody wrote.
                let is_for_symbols = pattern.as_str().contains("_Z");
                pattern.is_match(&full)
                    || pattern.is_match(&short)
                    || is_for_symbols && pattern.is_match(recorded)
            };
            Matches::of(patterns, is_found).pass(patterns)
        };
        self.selection.wants(Capture::KERNELS)
            && (patterns.is_empty()
                || *self.kernels.entry(kernel.name.clone()).or_insert_with_key(passes))
    }

    fn note_dispatch(&mut self, process: ProcessKey, work: &Work, wanted: bool) {
        if let Operation::Kernel(kernel) = &work.operation
            && let Some(dispatch) = kernel.dispatch_id.filter(|_| !wanted)
            && self.skipped_dispatches.insert((process, dispatch))
            && self.skipped_dispatches.len() > MAX_DISPATCHES
        {
            self.skipped_dispatches.pop_first();
        }
    }
}
