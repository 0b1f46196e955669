//! Which ranges of two traces are the same, and what of them can be compared.

use std::collections::{BTreeMap, BTreeSet};

use super::means::Sums;
use super::saved::{Baseline, Range};
use crate::range_name::without_numbers;
use crate::record::RangeKind;

impl Range {
    fn is_frame(&self) -> bool {
        let guess = || RangeKind::in_pytorch(&self.host.name).as_str();
        self.kind.as_deref().unwrap_or_else(guess) == RangeKind::Frame.as_str()
    }

    /// Its work as an early summary would give it: without other threads'. That of nested ranges
    /// was counted repeatedly, and nothing tells how often.
    fn early_gpu_ns(&self) -> Option<u64> {
        let own = self.gpu_ns?.saturating_sub(self.from_other_threads_ns.unwrap_or(0));
        (!self.nests).then_some(own)
    }
}

fn names<'a>(ranges: impl IntoIterator<Item = &'a Range>) -> BTreeSet<&'a str> {
    ranges.into_iter().map(|range| range.host.name.as_str()).collect()
}

/// Python frames count only if both list them.
fn listed<'a>(run: &'a Baseline, other: &Baseline) -> Vec<&'a Range> {
    let (has_frames, known) = (other.ranges.iter().any(Range::is_frame), names(&other.ranges));
    let counts = |it: &&Range| has_frames || !it.is_frame() || known.contains(&*it.host.name);
    run.ranges.iter().filter(counts).collect()
}

/// The ranges' time on the host, and their work, in each run.
pub fn sums([old, new]: [&Baseline; 2]) -> ([Sums; 2], [Sums; 2]) {
    let runs = [listed(old, new), listed(new, old)];
    // Steps 9 to 11 of one run are compared with steps 20 to 25 of another.
    let [old_names, new_names] = runs.each_ref().map(|run| names(run.iter().copied()));
    let folded: BTreeSet<_> = (&old_names ^ &new_names).into_iter().map(without_numbers).collect();
    let name = |range: &Range| {
        let family = Some(without_numbers(&range.host.name)).filter(|it| folded.contains(it));
        family.unwrap_or_else(|| range.host.name.clone())
    };
    let mut shared = BTreeSet::new();
    for run in runs.iter().filter(|_| !old.is_early()) {
        let mut kinds = BTreeMap::new();
        for range in run {
            if *kinds.entry(name(range)).or_insert(&range.kind) != &range.kind {
                shared.insert(name(range));
            }
        }
    }

    let (mut host, mut work) = <([Sums; 2], [Sums; 2])>::default();
    let mut unknown = BTreeSet::new();
    for (side, run) in runs.iter().enumerate() {
        for range in run {
            let name = name(range);
            let kind = range.kind.clone().filter(|_| shared.contains(&name));
            let key = (name, kind);
            let add = |sums: &mut Sums, ns| {
                let sum = sums.entry(key.clone()).or_default();
                *sum = (sum.0.saturating_add(range.host.calls), sum.1 + ns);
            };
            add(&mut host[side], range.host.summed_ns());
            match if old.is_early() { range.early_gpu_ns() } else { range.gpu_ns } {
                Some(ns) => add(&mut work[side], ns as f64),
                None => _ = unknown.insert(key),
            }
        }
    }
    work.iter_mut().for_each(|sums| sums.retain(|key, _| !unknown.contains(key)));
    (host, work)
}
