//! Makes one process of those that share some of their records.
//!
//! The records of the processes in doubt are sorted by their fingerprints, twice: once to count what
//! each pair shares, and once to pass on all but the repeats.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rocspan_collector::record::{Event, Operation, ProcessKey};

use super::{Duplicate, by_precedence, may_be_one, note, overlap};
use crate::import::coverage::{Fingerprint, KINDS, fingerprint};
use crate::import::importer::{Imported, Importer, Traced};
use crate::import::order::sorter::Sorter;

/// Two processes are one if at least one in so many of the smaller one's records is in both.
const MIN_SHARE: u64 = 10;
/// With so many shared records, it does not matter that none of some kind is shared, provided
/// that the two have that kind at different times.
const CONVINCING: u64 = 16;

/// For each kind, how many records two processes share: by the later one, then the earlier one.
type Shared = BTreeMap<(usize, usize), [u64; KINDS]>;

/// Imports everything again, without the repeats, if some processes may share records.
pub fn merge(imported: Imported) -> io::Result<Imported> {
    let duplicates = super::find(&imported.processes);
    let ranked = in_doubt(&imported.processes, &duplicates);
    if ranked.is_empty() {
        return Ok(imported);
    }
    let Imported { processes, order, notes } = imported;
    let mut importer = Importer::new(0, &|_| {});
    notes.into_iter().for_each(|note| importer.note(note));
    let mut places = vec![None; processes.len()];
    ranked.iter().zip(0..).for_each(|(index, place)| places[*index] = Some(place));

    // The keys are fingerprints, and then places in `ranked`. The others' records wait at the front.
    let (mut fingerprints, mut events) =
        (Sorter::<5, bool>::default(), Sorter::<5, (u32, Event)>::default());
    let mut ordered = order.finish()?;
    for (index, duplicate) in duplicates.iter().enumerate() {
        while let Some(event) = ordered.next_of(ProcessKey(index as u32))? {
            let key = places[index].map(|place| with_place(fingerprint(&event), place));
            key.map_or(Ok(()), |key| fingerprints.push(key, &true))?;
            if duplicate.is_none() {
                events.push(key.unwrap_or([0, 0, 0, u64::MAX, 0]), &(index as u32, event))?;
            }
        }
    }
    let mut shared = count_shared(fingerprints, &ranked, &processes)?;
    shared.retain(|(later, earlier), counts| {
        is_one_run(&processes[*later], &processes[*earlier], counts)
    });

    let homes = homes(&ranked, &duplicates, &shared);
    let pairs = duplicates
        .iter()
        .enumerate()
        .filter_map(|(index, duplicate)| Some((index, (*duplicate)?.of)));
    for (duplicate, original) in pairs.chain(shared.keys().copied()) {
        importer.note(note(&processes[duplicate], &processes[original]));
    }
    let keys = reintroduce(processes, &homes, &mut importer);
    let (mut events, mut group) = (events.finish()?, Group::default());
    while let Some((key, (index, event))) = events.next()? {
        let index = index as usize;
        let repeats = |earlier| shared.contains_key(&(index, earlier));
        match (places[index].and_then(|_| group.enter(&key, index, repeats)), event) {
            (None, event) => importer.push(keys[index], event)?,
            (Some(earlier), Event::Work(work)) if matches!(&work.operation, Operation::Kernel(k) if !k.counters.is_empty()) =>
            {
                importer.push_counted(keys[earlier], work)?;
            }
            (Some(_), _) => {}
        }
    }
    importer.finish()
}

fn with_place([start, end, id, kind]: Fingerprint, place: u64) -> [u64; 5] {
    [start, end, id, kind, place]
}

/// The processes that may share records with another, by precedence.
fn in_doubt(processes: &[Traced], duplicates: &[Option<Duplicate>]) -> Vec<usize> {
    let ranked: Vec<_> =
        by_precedence(processes).into_iter().filter(|at| duplicates[*at].is_none()).collect();
    let files: BTreeSet<_> = ranked.iter().map(|index| &processes[*index].file.path).collect();
    let has_peer =
        |one: &usize| ranked.iter().any(|other| are_peers(&processes[*one], &processes[*other]));
    if files.len() < 2 { Vec::new() } else { ranked.iter().copied().filter(has_peer).collect() }
}

fn are_peers(one: &Traced, other: &Traced) -> bool {
    let ranks = || [one, other].map(|traced| traced.process.job.rank);
    let mut kinds = one.coverage.times.iter().zip(&other.coverage.times).take(KINDS);
    may_be_one(one, other)
        && kinds.any(|(ours, theirs)| overlap(*ours, *theirs))
        && !matches!(ranks(), [Some(ours), Some(theirs)] if ours != theirs)
}

/// The records so far that have one fingerprint: how many each process has.
#[derive(Default)]
struct Group {
    fingerprint: Fingerprint,
    counts: Vec<(usize, u64)>,
}

impl Group {
    /// Counts a record. Returns the first process that is `related` and has it too.
    fn enter(
        &mut self,
        key: &[u64; 5],
        index: usize,
        related: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        if key[..4] != self.fingerprint {
            self.fingerprint.copy_from_slice(&key[..4]);
            self.counts.clear();
        }
        let count =
            self.counts.pop_if(|(last, _)| *last == index).map_or(1, |(_, count)| count + 1);
        let found =
            self.counts.iter().find(|(earlier, has)| *has >= count && related(*earlier)).copied();
        self.counts.push((index, count));
        found.map(|(earlier, _)| earlier)
    }
}

fn count_shared(
    fingerprints: Sorter<5, bool>,
    ranked: &[usize],
    processes: &[Traced],
) -> io::Result<Shared> {
    let (mut fingerprints, mut group, mut shared) =
        (fingerprints.finish()?, Group::default(), Shared::new());
    while let Some((key, _)) = fingerprints.next()? {
        let (kind, index) = (key[3] as usize, ranked[key[4] as usize]);
        let related = |earlier: usize| are_peers(&processes[index], &processes[earlier]);
        if let Some(earlier) =
            group.enter(&key, index, related).filter(|_| kind < KINDS && key[0] != 0)
        {
            shared.entry((index, earlier)).or_default()[kind] += 1;
        }
    }
    Ok(shared)
}

fn is_one_run(one: &Traced, other: &Traced, shared: &[u64; KINDS]) -> bool {
    let (ours, theirs) = (&one.coverage, &other.coverage);
    let most = |kind: usize| ours.by_kind[kind].count.min(theirs.by_kind[kind].count);
    let all: u64 = shared.iter().sum();
    let contradicts = |kind: usize| {
        let is_telling = all < CONVINCING || overlap(ours.times[kind], theirs.times[kind]);
        most(kind) > 0 && ours.times[kind].is_some() && shared[kind] == 0 && is_telling
    };
    all * MIN_SHARE >= (0..KINDS).map(most).sum() && !(0..KINDS).any(contradicts)
}

/// For each process, the one that gets what only it has. Rows that CSV could not place may be
/// of several, and stay where they are.
fn homes(ranked: &[usize], duplicates: &[Option<Duplicate>], shared: &Shared) -> Vec<usize> {
    let mut homes: Vec<_> = (0..duplicates.len()).collect();
    for &index in ranked {
        let earlier = shared.range((index, 0)..=(index, usize::MAX));
        let found: BTreeSet<_> = earlier.map(|((_, earlier), _)| homes[*earlier]).collect();
        homes[index] = found.first().filter(|_| found.len() == 1).copied().unwrap_or(index);
    }
    (0..duplicates.len())
        .map(|index| homes[duplicates[index].map_or(index, |duplicate| duplicate.of)])
        .collect()
}

/// Adds the processes that are their own homes, and returns the new key of each process's home.
fn reintroduce(
    processes: Vec<Traced>,
    homes: &[usize],
    importer: &mut Importer<'_>,
) -> Vec<ProcessKey> {
    let mut keys = vec![ProcessKey::default(); homes.len()];
    let (kept, merged): (Vec<_>, Vec<_>) =
        processes.into_iter().enumerate().partition(|(index, _)| homes[*index] == *index);
    kept.into_iter().for_each(|(index, traced)| keys[index] = importer.add_again(traced));
    for (index, duplicate) in merged {
        keys[index] = keys[homes[index]];
        let home = importer.traced(keys[index]);
        duplicate.gaps().for_each(|gap| home.add_gap(gap.clone()));
        let (ours, theirs) = (&mut home.process, duplicate.process);
        ours.pid = ours.pid.max(theirs.pid);
        (ours.name, ours.host) =
            (ours.name.take().or(theirs.name), ours.host.take().or(theirs.host));
        home.anchor = home.anchor.or(duplicate.anchor);
        if !home.preamble.iter().any(Event::is_untimed) {
            home.preamble.extend(duplicate.preamble.iter().filter(|it| it.is_untimed()).cloned());
        }
        if !home.preamble.iter().any(|event| matches!(event, Event::Agent(_))) {
            home.preamble
                .extend(duplicate.preamble.into_iter().filter(|e| matches!(e, Event::Agent(_))));
        }
    }
    keys
}
