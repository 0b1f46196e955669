//! Finds the processes that were read twice: from two formats, copies of a file, or excerpts.
//!
//! Names cannot tell, since files get renamed and stale ones lie about. Times can: no two runs
//! have their records in the same nanoseconds. Most duplicates hold just the records that another
//! process does, which checksums show. The rest are compared record by record, in `overlaps`.
//! Those that are said to be different ranks are always kept apart.

mod overlaps;

use std::cmp::Reverse;

use foldhash::HashMap;
pub use overlaps::merge;
use rocspan_collector::record::Interval;

use super::job::rank_in;
use crate::import::coverage::Tally;
use crate::import::format::Format;
use crate::import::importer::Traced;

/// A process whose records another one holds too.
#[derive(Clone, Copy)]
pub struct Duplicate {
    /// The other's index.
    pub of: usize,
}

/// Which processes repeat another.
pub fn find(processes: &[Traced]) -> Vec<Option<Duplicate>> {
    let mut duplicates = vec![None; processes.len()];
    let mut originals: HashMap<Tally, Vec<usize>> = HashMap::default();
    for index in by_precedence(processes) {
        let traced = &processes[index];
        let mut tallies = traced.coverage.by_kind.into_iter().filter(|tally| tally.count > 0);
        let alike = tallies.clone().next().and_then(|tally| originals.get(&tally));
        let found = alike.into_iter().flatten().find(|of| holds(&processes[**of], traced));
        let found = found.copied().or_else(|| {
            let mut others = (0..processes.len()).filter(|of| duplicates[*of].is_none());
            let is_cut = traced.format == Format::Rocprofv3Pftrace;
            is_cut.then(|| others.find(|of| gives_way(traced, &processes[*of])))?
        });
        duplicates[index] = found.map(|of| Duplicate { of });
        if duplicates[index].is_none() {
            tallies.by_ref().for_each(|tally| originals.entry(tally).or_default().push(index));
        }
    }
    duplicates
}

/// rocprofv3's Perfetto file has other times for the kernels that overlap, which would then count
/// twice. So it gives way to any richer format whose kernels begin in the same nanosecond.
fn gives_way(cut: &Traced, whole: &Traced) -> bool {
    let start = cut.coverage.first_kernel();
    cut.format == Format::Rocprofv3Pftrace
        && whole.format < cut.format
        && start.is_some()
        && start == whole.coverage.first_kernel()
        && may_be_one(whole, cut)
}

/// A duplicate may know that the run is not whole, where the process that counts does not.
pub fn keep_gaps(processes: &mut [Traced], duplicates: &[Option<Duplicate>]) {
    for (index, duplicate) in duplicates.iter().enumerate() {
        if let Some(Duplicate { of }) = duplicate {
            let gaps: Vec<_> = processes[index].gaps().cloned().collect();
            gaps.into_iter().for_each(|gap| processes[*of].add_gap(gap));
        }
    }
}

pub fn note(duplicate: &Traced, original: &Traced) -> String {
    let outcome = if gives_way(duplicate, original) {
        "only that counts"
    } else {
        "what both hold counts once"
    };
    let (duplicate, original) = (duplicate.file.path.display(), original.file.path.display());
    format!("{duplicate} is of the same run as {original}: {outcome}")
}

/// The richer format counts, and within a format the process that has more.
fn by_precedence(processes: &[Traced]) -> Vec<usize> {
    let mut ranked: Vec<_> = (0..processes.len()).collect();
    ranked.sort_by_key(|&index| {
        let Traced { format, coverage, .. } = &processes[index];
        (*format, Reverse((coverage.count(), coverage.has_counters)))
    });
    ranked
}

fn holds(original: &Traced, duplicate: &Traced) -> bool {
    let (ours, theirs) = (&original.coverage, &duplicate.coverage);
    let mut kinds = ours.by_kind.iter().zip(&theirs.by_kind);
    kinds.all(|(ours, theirs)| theirs.count == 0 || ours == theirs)
        && !theirs.has_untallied
        && ours.has_counters >= theirs.has_counters
        && may_be_one(original, duplicate)
}

fn may_be_one(one: &Traced, other: &Traced) -> bool {
    let (ours, theirs) = (&one.process, &other.process);
    let times = [one.coverage.whole(), other.coverage.whole()];
    let agree = |one: Option<u32>, other| one.zip(other).is_none_or(|(one, other)| one == other);
    agree(ours.job.rank, theirs.job.rank)
        // CSV does not name the process of a kernel, but its thread.
        && (ours.pid == theirs.pid || ours.pid == 0 || theirs.pid == 0 || one.coverage.shares_a_thread(&other.coverage))
        && (overlap(times[0], times[1]) || times == [None, None])
        && (ours.host == theirs.host || ours.host.is_none() || theirs.host.is_none())
        && one.coverage.may_share_a_thread(&other.coverage)
        && one.file.path != other.file.path
        && agree(rank_in(&one.file.path), rank_in(&other.file.path))
}

fn overlap(one: Option<Interval>, other: Option<Interval>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one.start <= other.end && other.start <= one.end)
}
