//! Puts the processes of several hosts on the clock of the first.

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::HashMap;
use rocspan_collector::record::{Anchor, AnchorOrigin, Interval};

use super::fit::{self, Fit, Shift, difference};
use super::wording::{Member, duration, members};
use crate::import::importer::Traced;
use crate::merge::dedup::Duplicate;

/// The properties in which a process says how its clock was aligned, and how well.
pub const BASIS: &str = "clock_basis";
const ERROR: &str = "clock_error_ns";

/// Two readings of one host's wall clock put its boot no further apart than this.
const SAME_BOOT: u64 = 100_000;
/// RCCL's calls return at once, unless they are made to block. Only then do they end together.
const BLOCKING_CALL: u64 = 200_000;
/// Where a timeline starts that would else start below zero.
const LIFTED_START: i64 = 1_000_000_000;
/// So many of a host's processes, and of their streams, are tried against the reference.
const MAX_TRIED: usize = 16;

/// What tells that processes have one clock.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Clock {
    /// A file that was aligned before.
    Merged(PathBuf),
    Host(String),
    Rank(u32),
    Folder(PathBuf),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Basis {
    Reference,
    Collectives,
    WallClock,
    FileTimes,
}

impl Basis {
    fn as_str(self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::Collectives => "collectives",
            Self::WallClock => "wall clock",
            Self::FileTimes => "file times",
        }
    }
}

#[derive(Clone, Copy)]
struct Placed {
    basis: Basis,
    shift: Shift,
    error: Option<u64>,
}

pub struct Alignment {
    /// For each process.
    pub shifts: Vec<Shift>,
    /// For each process, how far its times may be from the reference's. `None` if that is unknown.
    pub errors: Vec<Option<u64>>,
    pub notes: Vec<String>,
}

pub fn align(processes: &mut [Traced], duplicates: &[Option<Duplicate>]) -> Alignment {
    let stated = |it: &Traced| match it.process.properties.get(BASIS) {
        Some(_) => it.process.properties.get(ERROR)?.parse().ok(),
        None => Some(0),
    };
    let errors = processes.iter().map(stated).collect();
    let shifts = vec![Shift::default(); processes.len()];
    let mut alignment = Alignment { shifts, errors, notes: Vec::new() };
    let groups = groups(processes, duplicates);
    let Some(reference) = groups.first() else { return alignment };
    let place = |group: &Vec<usize>| place(processes, reference, group);
    let mut placed: Vec<_> = groups.iter().skip(1).map(place).collect();
    if placed.iter().all(Option::is_none) {
        return alignment;
    }
    let basis = Basis::Reference;
    placed.insert(0, Some(Placed { basis, shift: Shift::default(), error: Some(0) }));
    let mut each: Vec<_> = (groups.iter().zip(placed))
        .flat_map(|(group, placed)| group.iter().filter_map(move |index| Some((*index, placed?))))
        .collect();
    alignment.notes = notes(processes, &each);

    // A host may have begun before the reference was booted, and there are no times below zero.
    let first = |(index, placed): &(usize, Placed)| {
        let start = processes[*index].coverage.whole()?.start;
        Some(start.cast_signed().saturating_add(placed.shift.offset_at(start)))
    };
    let below = each.iter().filter_map(first).min().filter(|first| *first < 1);
    let lift = below.map_or(0, |first| LIFTED_START.saturating_sub(first));
    each.iter_mut().for_each(|(_, it)| it.shift.offset = it.shift.offset.saturating_add(lift));

    // The best anchor serves all, so that wall-clock times are aligned too.
    let moved = |(index, placed): &(usize, Placed)| {
        processes[*index].anchor.map(|it| Anchor { time: placed.shift.apply(it.time), ..it })
    };
    let anchor = each.iter().filter_map(moved).min_by_key(|it| !is_read(*it));
    for (index, placed) in each {
        state(&mut processes[index], placed, anchor);
        (alignment.shifts[index], alignment.errors[index]) = (placed.shift, placed.error);
    }
    alignment
}

/// The processes of each clock. One that says nothing of its host or job is in none.
fn groups(processes: &[Traced], duplicates: &[Option<Duplicate>]) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<Clock, Vec<usize>> = BTreeMap::new();
    for (index, duplicate) in duplicates.iter().enumerate() {
        let traced = &processes[duplicate.as_ref().map_or(index, |duplicate| duplicate.of)];
        let Traced { process, file, collectives, .. } = traced;
        let clock = (process.properties.get(BASIS))
            .map(|_| Clock::Merged(file.path.clone()))
            .or_else(|| process.node().map(|node| Clock::Host(node.into())))
            .or_else(|| process.job.rank.map(Clock::Rank))
            .or_else(|| collectives.all.first().map(|_| Clock::Folder(file.folder().into())));
        if let Some(clock) = clock.filter(|_| traced.coverage.whole().is_some()) {
            groups.entry(clock).or_default().push(index);
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| group[0]);
    groups
}

fn is_read(anchor: Anchor) -> bool {
    anchor.origin != AnchorOrigin::Estimated
}

/// `None` if nothing says that the group's clock is not the reference's.
fn place(processes: &[Traced], reference: &[usize], group: &[usize]) -> Option<Placed> {
    let anchor = |group: &[usize]| {
        group.iter().filter_map(|index| processes[*index].anchor).min_by_key(|it| !is_read(*it))
    };
    let (theirs, ours) = (anchor(reference)?, anchor(group)?);
    let offset = difference(ours.unix_ns, theirs.to_unix(ours.time));
    let by_wall = Shift::by(if offset.unsigned_abs() <= SAME_BOOT { 0 } else { offset });
    let are_read = is_read(theirs) && is_read(ours);

    if let Some(Fit { shift, error, .. }) =
        best_fit(processes, reference, group, are_read.then_some(by_wall))
    {
        // Containers and recordings hide that they share a host. What may be one clock stays so.
        let is_one_clock = shift.drift == 0.0 && shift.offset.unsigned_abs() <= error;
        let (shift, error) = match is_one_clock {
            true => (Shift::default(), error + shift.offset.unsigned_abs()),
            false => (shift, error),
        };
        return Some(Placed { basis: Basis::Collectives, shift, error: Some(error) });
    }
    let (first, process) = (&processes[reference[0]].process, &processes[group[0]].process);
    let are_ranks = first.job.rank.is_some() && process.job.rank.is_some();
    let are_hosts = first.node().is_some() && process.node().is_some();
    let basis = if are_read { Basis::WallClock } else { Basis::FileTimes };
    let applies = (are_ranks || are_hosts && are_read) && (are_hosts || by_wall.offset != 0);
    applies.then_some(Placed { basis, shift: by_wall, error: None })
}

fn best_fit(
    processes: &[Traced],
    reference: &[usize],
    group: &[usize],
    guess: Option<Shift>,
) -> Option<Fit> {
    let meets = |traced: &&Traced| !traced.collectives.all.is_empty();
    let theirs = reference.iter().map(|index| &processes[*index]).find(meets)?;
    let job = theirs.process.job.job_id.as_ref();
    let same_job =
        |it: &&Traced| job.zip(it.process.job.job_id.as_ref()).is_none_or(|(a, b)| a == b);
    let ours = group.iter().map(|index| &processes[*index]).filter(meets).filter(same_job);
    let ours = ours.take(MAX_TRIED);
    if let Some(fit) = fit_by_identity(theirs, ours.clone()) {
        return Some(fit);
    }
    let streams = ours
        .flat_map(|ours| theirs.collectives.all.iter().zip(&ours.collectives.all).take(MAX_TRIED));
    let fits = streams.filter_map(|(theirs, ours)| {
        let are_kernels = theirs.line.is_some() && ours.line.is_some();
        let found = fit::fit(&theirs.times, &ours.times, guess)?;
        (are_kernels || found.duration >= BLOCKING_CALL).then_some(found)
    });
    fits.min_by_key(|fit| fit.error)
}

/// Where kernels say which collective they are, no search is needed for their partners.
fn fit_by_identity<'a>(theirs: &Traced, ours: impl Iterator<Item = &'a Traced>) -> Option<Fit> {
    fn kernels(traced: &Traced) -> impl Iterator<Item = (u64, Interval)> {
        let streams = traced.collectives.all.iter().filter(|stream| stream.line.is_some());
        streams
            .flat_map(|it| it.identified().map(|(index, identity)| (identity.key, it.times[index])))
    }
    let theirs: HashMap<_, _> = kernels(theirs).collect();
    let fit = |ours| {
        let partner = |(key, time)| Some((*theirs.get(&key)?, time));
        let mut pairs: Vec<(_, Interval)> = kernels(ours).filter_map(partner).collect();
        pairs.sort_unstable_by_key(|(_, ours)| ours.end);
        let (theirs, ours): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        fit::fit_with_lag(&theirs, &ours, 0)
    };
    ours.filter_map(fit).min_by_key(|fit| fit.error)
}

/// Says in the process's properties what was done to its clock.
fn state(traced: &mut Traced, placed: Placed, anchor: Option<Anchor>) {
    let start = traced.coverage.whole().unwrap_or_default().start;
    let drift = placed.shift.drift * 1e6;
    let added = [
        (BASIS, Some(placed.basis.as_str().to_owned())),
        ("clock_shift_ns", Some(placed.shift.offset_at(start).to_string())),
        ("clock_drift_ppm", (drift != 0.0).then(|| format!("{drift:.4}"))),
        (ERROR, placed.error.map(|error| error.to_string())),
    ];
    let added = added.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)));
    let kept = traced.process.properties.iter().filter(|(name, _)| !name.starts_with("clock_"));
    traced.process.properties = kept.chain(added).collect();
    traced.anchor = anchor;
    traced.later_anchors.clear();
}

fn notes(processes: &[Traced], each: &[(usize, Placed)]) -> Vec<String> {
    let reference = &processes[each[0].0].process;
    let clock = reference.node().map_or_else(|| Member::of(reference).to_string(), Into::into);
    let note = |basis: Basis| {
        let of_basis = || each.iter().filter(move |(_, placed)| placed.basis == basis);
        let error = of_basis().map(|(_, placed)| placed.error.unwrap_or(0)).max()?;
        let who = members(of_basis().map(|(index, _)| Member::of(&processes[*index].process)));
        let how = match basis {
            Basis::Collectives => format!("the ends of collectives, to within {}", duration(error)),
            Basis::WallClock => "the wall clock, so the error is that of the hosts' clocks".into(),
            _ => "when the files were written, so the error may be seconds or more".into(),
        };
        Some(format!("aligned {who} with the clock of {clock} by {how}"))
    };
    [Basis::Collectives, Basis::WallClock, Basis::FileTimes].into_iter().filter_map(note).collect()
}
