//! What a user asks for, and what a live source must record for that.

use std::fmt;
use std::time::Duration;

use regex::Regex;

use super::CallNames;
use crate::live::{Capture, Functions};
use crate::record::{Interval, Nanos, Role};

/// Each kind, by the word that its `--WORD-trace` option has.
const KINDS: [(Capture, &str); 10] = [
    (Capture::HIP, "hip-runtime"),
    (Capture::HIP_COMPILER, "hip-compiler"),
    (Capture::HSA_CORE, "hsa-core"),
    (Capture::HSA_AMD, "hsa-amd"),
    (Capture::RCCL, "rccl"),
    (Capture::MARKERS, "marker"),
    (Capture::KERNELS, "kernel"),
    (Capture::COPIES, "memory-copy"),
    (Capture::MEMORY, "memory-allocation"),
    (Capture::SCRATCH, "scratch-memory"),
];

/// Which records are wanted. A record must pass every part that applies to it.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The kinds of record. `None` is all of a recording's, and the default ones of a live source.
    pub kinds: Option<Capture>,
    /// If given, these are the calls that are kept, whatever `kinds` says of calls.
    pub calls: Option<CallNames>,
    /// Calls that are left out, whatever `kinds` and `calls` say.
    pub excluded_calls: Option<CallNames>,
    /// Kernels, by their names.
    pub kernels: Patterns,
    /// Ranges by their names, with all that is inside them or was launched there.
    pub ranges: Patterns,
    /// What overlaps this stretch, in nanoseconds from the start of the trace.
    pub window: Option<Interval>,
    /// A fill that a kernel did is chosen as that kernel, as rocprofv3 has it, and not as a copy.
    pub fills_are_kernels: bool,
    /// Work keeps the ID of a launch that is left out. Else it gets that of the range around it.
    pub keeps_ids: bool,
}

/// A [`Selection::window`] on the clock of a trace that starts at `origin`.
pub fn window_on_clock(window: Interval, origin: Option<Nanos>) -> Interval {
    // A window from the start also takes what has no start, or a damaged one.
    let on_clock = |offset| origin.filter(|_| offset > 0).unwrap_or(0).saturating_add(offset);
    Interval::new(on_clock(window.start), on_clock(window.end))
}

/// A name is wanted if `include` is found in it and `exclude` is not.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    /// `None` takes every name.
    pub include: Option<Regex>,
    /// `None` leaves no name out.
    pub exclude: Option<Regex>,
}

impl Patterns {
    pub(super) fn is_empty(&self) -> bool {
        self.include.is_none() && self.exclude.is_none()
    }
}

impl Selection {
    /// What a live source must record. That is more than is kept where it takes a launch to tell
    /// which range a kernel belongs to, or which parts make up one copy.
    pub fn needs(&self) -> (Capture, Functions) {
        let wanted = self.kinds.unwrap_or(Capture::RUNTIME);
        let mut kinds = wanted;
        if !self.ranges.is_empty() {
            kinds = kinds | Capture::MARKERS;
        }
        if self.splits_copies() {
            kinds = kinds | Capture::COPIES;
        }
        let needs_launches = kinds.any(Capture::COPIES)
            || kinds.any(Capture::KERNELS) && kinds.any(Capture::MARKERS);
        if needs_launches {
            kinds = kinds | Capture::HIP;
        }
        for name in self.calls.iter().flat_map(CallNames::names) {
            kinds = kinds | Capture::of_function(name);
        }
        let is_wanted = |name: &str| match &self.calls {
            Some(calls) => calls.contains(name),
            None => {
                wanted.any(Capture::of_function(name))
                    || wanted.any(Capture::HIP) && Role::of(name).launches()
            }
        };
        let is_needed = |name: &str| {
            // Streams are numbered in the order of their making.
            needs_launches && (Role::of(name).launches() || Role::of(name) == Role::StreamCreate)
        };
        let is_recorded = |name: &str| is_wanted(name) && !self.excludes(name) || is_needed(name);
        (kinds, Functions::matching(is_recorded))
    }

    /// What is left to be chosen from the records that [`needs`](Self::needs) asks for.
    pub fn beyond_needs(self) -> Self {
        let splits_hsa = self.wants(Capture::HSA_CORE) != self.wants(Capture::HSA_AMD);
        let is_exact = self.wants(Capture::HIP) && !splits_hsa && !self.splits_copies();
        let rest = Self { kinds: None, ..self.clone() };
        if is_exact && rest.is_everything() { rest } else { self }
    }

    /// Whether fills are wanted and other transfers are not, or the reverse.
    fn splits_copies(&self) -> bool {
        self.fills_are_kernels && self.wants(Capture::KERNELS) != self.wants(Capture::COPIES)
    }

    pub(super) fn is_everything(&self) -> bool {
        let no_patterns = self.kernels.is_empty() && self.ranges.is_empty();
        let any_call = self.calls.is_none() && self.excluded_calls.is_none();
        no_patterns && any_call && self.kinds.is_none() && self.window.is_none()
    }

    pub(super) fn excludes(&self, function: &str) -> bool {
        self.excluded_calls.as_ref().is_some_and(|names| names.contains(function))
    }

    pub(super) fn wants(&self, kind: Capture) -> bool {
        self.kinds.is_none_or(|kinds| kinds.any(kind))
    }

    /// Whether some work may be left out although its launch is kept.
    pub(super) fn may_drop_work_of_kept_calls(&self) -> bool {
        let all_work = self.wants(Capture::KERNELS) && self.wants(Capture::COPIES);
        // A graph's kernel may have ranges that its launch has not.
        let may_exclude = self.ranges.exclude.is_some();
        !all_work || !self.kernels.is_empty() || self.window.is_some() || may_exclude
    }
}

/// As the trace records it: `kernels matching gemm, from 2s to 5s`. Span IDs and baselines rely
/// on two selections having two texts.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::from_iter(self.kinds.map(|kinds| {
            let words = KINDS.iter().filter(|(kind, _)| kinds.any(*kind)).map(|(_, word)| *word);
            format!("records of the kinds {}", words.collect::<Vec<_>>().join(" "))
        }));
        for (what, names) in [("calls", &self.calls), ("no calls", &self.excluded_calls)] {
            parts.extend(names.iter().map(|it| format!("{what} of {}", it.names().join(" "))));
        }
        for (what, patterns) in [("kernels", &self.kernels), ("ranges", &self.ranges)] {
            parts.extend(patterns.include.iter().map(|it| format!("{what} matching {it}")));
            parts.extend(patterns.exclude.iter().map(|it| format!("no {what} matching {it}")));
        }
        parts.extend(self.window.map(|Interval { start, end }| {
            let to = (end < u64::MAX).then(|| format!(" to {:?}", Duration::from_nanos(end)));
            format!("from {:?}{}", Duration::from_nanos(start), to.unwrap_or_default())
        }));
        f.write_str(&parts.join(", "))
    }
}
