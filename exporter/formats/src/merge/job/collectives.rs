//! Which collectives of different processes are the same one, and who came last to each.
//!
//! They are matched by communicator and number where those are known, and else by their times.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocspan_collector::record::{Collective, Domain, Event, Interval, Nanos, Operation, Text};

use super::fit::{Shift, nearest};
use super::wording::{Member, duration};
use crate::import::collectives::{Identity, Stream};
use crate::import::importer::Traced;

/// With how many of its collectives a stream is tried against a group.
const PROBES: usize = 16;
/// How far apart ranks leave a short collective at most. A long one may take a tenth of its time.
const MAX_END_SKEW: u64 = 50_000;
/// How many of those that came last are named.
const NAMED: usize = 3;
const UNMATCHED: u32 = u32::MAX;

/// One collective, as all its ranks ran it.
#[derive(Clone, Copy)]
struct Instance {
    members: u32,
    first_arrival: Nanos,
    last_arrival: Nanos,
    /// The process that arrived then.
    last: usize,
    /// The largest error of the members' clocks.
    error: u64,
}

impl Instance {
    const EMPTY: Self =
        Self { members: 0, first_arrival: Nanos::MAX, last_arrival: 0, last: 0, error: 0 };

    fn arrive(&mut self, process: usize, time: Nanos, error: u64) {
        self.members += 1;
        self.error = self.error.max(error);
        self.first_arrival = self.first_arrival.min(time);
        if time > self.last_arrival {
            (self.last_arrival, self.last) = (time, process);
        }
    }

    fn late_ns(&self) -> u64 {
        Some(self.last_arrival - self.first_arrival).filter(|wait| *wait > self.error).unwrap_or(0)
    }
}

/// A stream's collectives on the common clock, each with its instance or [`UNMATCHED`].
struct MatchedStream {
    stream: Stream,
    instances: Vec<u32>,
}

impl MatchedStream {
    /// Those that have been matched, and those that may yet be by their times. One that has an
    /// identity and no partner can only have that in a recording without identities.
    fn split(self, is_all_identified: bool) -> impl Iterator<Item = Self> {
        let Stream { line, times, identities } = self.stream;
        let new = || Self { stream: Stream { line, ..Stream::default() }, instances: Vec::new() };
        let (mut matched, mut rest) = (new(), new());
        for ((time, identity), instance) in times.into_iter().zip(identities).zip(self.instances) {
            if instance != UNMATCHED {
                matched.stream.times.push(time);
                matched.instances.push(instance);
            } else if identity.is_none() || !is_all_identified {
                rest.stream.times.push(time);
            }
        }
        [matched, rest].into_iter().filter(|it| !it.stream.times.is_empty())
    }
}

/// Streams that run the same collectives, as those of one communicator do.
struct Group {
    /// The process and index of the longest, which numbers the instances.
    leader: (usize, usize),
    first_instance: usize,
    processes: Vec<usize>,
}

#[derive(Default)]
pub struct Collectives {
    all: Vec<Instance>,
    by_process: Vec<Vec<MatchedStream>>,
    members: Vec<(Member, Text)>,
    is_cut: bool,
}

impl Collectives {
    /// Takes the processes' collectives. A clock of unknown error cannot tell who was last.
    pub fn find(
        processes: &mut [Traced],
        members: &[Member],
        shifts: &[Shift],
        errors: &[Option<u64>],
    ) -> Self {
        let mut this = Self::default();
        for (process, (traced, shift)) in processes.iter_mut().zip(shifts).enumerate() {
            let mut streams = std::mem::take(&mut traced.collectives.all);
            streams.retain(|_| errors[process].is_some());
            for stream in &mut streams {
                let moved =
                    |it: Interval| Interval::new(shift.apply(it.start), shift.apply(it.end));
                stream.times.iter_mut().for_each(|time| *time = moved(*time));
            }
            let unmatched = |stream| MatchedStream { stream, instances: Vec::new() };
            this.by_process.push(streams.into_iter().map(unmatched).collect());
            let member = members[process];
            this.members.push((member, member.to_string().as_str().into()));
            this.is_cut |= traced.collectives.is_cut;
        }
        if this.by_process.iter().filter(|streams| !streams.is_empty()).count() < 2 {
            return Self::default();
        }
        this.match_identities(errors);
        let mut longest_first = Vec::new();
        for (process, streams) in this.by_process.iter().enumerate() {
            let unmatched = streams.iter().enumerate().filter(|(_, it)| it.instances.is_empty());
            longest_first.extend(
                unmatched.map(|(index, it)| (Reverse(it.stream.times.len()), process, index)),
            );
        }
        longest_first.sort_unstable();
        let mut groups = Vec::new();
        for (_, process, index) in longest_first {
            this.join(&mut groups, (process, index), errors);
        }
        this
    }

    /// Makes an instance of each identity that several processes have, and moves its parts to
    /// streams of their own.
    fn match_identities(&mut self, errors: &[Option<u64>]) {
        let (mut parts, mut is_all_identified) = (Vec::new(), true);
        for (process, streams) in self.by_process.iter().enumerate() {
            let before = parts.len();
            for (place, MatchedStream { stream, .. }) in streams.iter().enumerate() {
                let at = |index| [process, place, index].map(|it| it as u32);
                parts.extend(stream.identified().map(|(index, identity)| (identity, at(index))));
            }
            is_all_identified &= streams.is_empty() || parts.len() > before;
        }
        if parts.is_empty() {
            return;
        }
        parts.sort_unstable();
        // A rank that stands twice is of another run, or of another instance of a graph.
        let is_one = |parts: &&[(Identity, [u32; 3])]| {
            parts.windows(2).all(|two| two[0].0.rank != two[1].0.rank)
                && parts.iter().any(|(_, at)| at[0] != parts[0].1[0])
        };
        let start = |at: [u32; 3]| {
            let [process, place, index] = at.map(|it| it as usize);
            self.times((process, place))[index].start
        };
        let mut found: Vec<_> =
            parts.chunk_by(|one, other| one.0.key == other.0.key).filter(is_one).collect();
        found.sort_by_cached_key(|parts| parts.iter().map(|(_, at)| start(*at)).min());
        for MatchedStream { stream, instances } in self.by_process.iter_mut().flatten() {
            instances.resize(stream.times.len(), UNMATCHED);
        }
        for parts in found {
            let mut instance = Instance::EMPTY;
            for [process, place, index] in parts.iter().map(|(_, at)| at.map(|it| it as usize)) {
                let MatchedStream { stream, instances } = &mut self.by_process[process][place];
                instance.arrive(process, stream.times[index].start, errors[process].unwrap_or(0));
                instances[index] = self.all.len() as u32;
            }
            self.all.push(instance);
        }
        for streams in &mut self.by_process {
            let split = |stream: MatchedStream| stream.split(is_all_identified);
            *streams = std::mem::take(streams).into_iter().flat_map(split).collect();
        }
    }

    fn times(&self, (process, index): (usize, usize)) -> &[Interval] {
        &self.by_process[process][index].stream.times
    }

    /// Adds a stream to the group that it matches best, or makes it the leader of a new one.
    fn join(&mut self, groups: &mut Vec<Group>, stream: (usize, usize), errors: &[Option<u64>]) {
        let (process, ours) = (stream.0, self.times(stream));
        let error = errors[process].unwrap_or(0);
        let slack = |group: &Group| error + errors[group.leader.0].unwrap_or(0);
        let votes = groups.iter().enumerate().filter_map(|(index, group)| {
            let votes = votes(self.times(group.leader), ours, slack(group))?;
            (!group.processes.contains(&process)).then_some((votes, Reverse(index)))
        });
        let (group, places) = match votes.max() {
            Some((_, Reverse(index))) => {
                (index, places(self.times(groups[index].leader), ours, slack(&groups[index])))
            }
            None => {
                let (first_instance, count) = (self.all.len(), ours.len());
                groups.push(Group { leader: stream, first_instance, processes: Vec::new() });
                self.all.resize(first_instance + count, Instance::EMPTY);
                (groups.len() - 1, (0..count).map(Some).collect())
            }
        };
        let group = &mut groups[group];
        group.processes.push(process);
        let MatchedStream { stream, instances } = &mut self.by_process[process][stream.1];
        for (time, place) in stream.times.iter().zip(places) {
            let index = place.map(|place| group.first_instance + place);
            instances.push(index.map_or(UNMATCHED, |index| index as u32));
            if let Some(index) = index {
                self.all[index].arrive(process, time.start, error);
            }
        }
    }

    /// What is known of the collective that a kernel or call, on the common clock, is a part of.
    #[inline]
    pub fn of(&self, process: usize, event: &Event) -> Option<Collective> {
        let streams = self.by_process.get(process)?;
        let (line, time) = match event {
            Event::Work(work) if matches!(work.operation, Operation::Kernel(_)) => {
                (Some(work.placement.line()), work.time)
            }
            Event::Call(call) if call.domain == Domain::Rccl => (None, call.time),
            _ => return None,
        };
        let order = |time: &Interval| (time.start, time.end);
        let index = streams.iter().filter(|it| it.stream.line == line).find_map(|it| {
            Some(it.instances[it.stream.times.binary_search_by_key(&order(&time), order).ok()?])
        })?;
        let instance = self.all.get(index as usize).filter(|instance| instance.members > 1)?;
        Some(Collective {
            number: index + 1,
            members: instance.members,
            last: self.members[instance.last].1.clone(),
            came_last: instance.last == process,
            arrivals: Interval::new(instance.first_arrival, instance.last_arrival),
            late_ns: instance.late_ns(),
        })
    }

    /// Names those who kept the others waiting longest.
    pub fn notes(&self) -> Vec<String> {
        let matched = || self.all.iter().filter(|instance| instance.members > 1);
        let mut blame: BTreeMap<Member, (u64, u64)> = BTreeMap::new();
        for instance in matched() {
            if let wait @ 1.. = instance.late_ns() {
                let (waited, count) = blame.entry(self.members[instance.last].0).or_default();
                (*waited, *count) = (waited.saturating_add(wait), *count + 1);
            }
        }
        let mut blame: Vec<_> = blame.into_iter().collect();
        blame.sort_by_key(|(_, cost)| Reverse(*cost));
        let (all, worst) = (matched().count(), blame.first().map_or(0, |(_, (waited, _))| *waited));
        let notable = blame.iter().take(NAMED).filter(|(_, (waited, _))| *waited >= worst / 10);
        let line = |(member, (waited, count)): &(Member, (u64, u64))| {
            let waited = duration(*waited);
            format!("{member} came last to {count} of {all} collectives, {waited} late in all")
        };
        let cut = "there are too many collectives to compare, so the later ones are not".into();
        notable.map(line).chain(self.is_cut.then_some(cut)).collect()
    }
}

/// Whether two ranks were in these at once, and left together.
fn coincide(theirs: Interval, ours: Interval, slack: u64) -> bool {
    let end_skew = MAX_END_SKEW.max(theirs.duration().max(ours.duration()) / 10);
    theirs.start.max(ours.start) <= theirs.end.min(ours.end).saturating_add(slack)
        && theirs.end.abs_diff(ours.end) <= end_skew.saturating_add(slack)
}

fn partner(theirs: &[Interval], ours: Interval, slack: u64) -> Option<usize> {
    Some(nearest(theirs, ours.end)).filter(|index| coincide(theirs[*index], ours, slack))
}

/// Tries a sample of `ours` against `theirs`. Gives how many match and how closely, or `None` if
/// fewer than half do.
fn votes(theirs: &[Interval], ours: &[Interval], slack: u64) -> Option<(usize, Reverse<u64>)> {
    let from = ours.partition_point(|it| it.end < theirs[0].start);
    let to = ours.partition_point(|it| it.start <= theirs[theirs.len() - 1].end);
    let during = ours.get(from..to)?;
    // Neighbours, since a fixed stride could hit the same kind of collective in each step.
    let probes = &during[during.len().saturating_sub(PROBES) / 2..][..during.len().min(PROBES)];
    let apart = |it: &Interval| Some(theirs[partner(theirs, *it, slack)?].end.abs_diff(it.end));
    let (votes, apart) =
        probes.iter().filter_map(apart).fold((0, 0), |(n, sum), it| (n + 1, sum + it));
    (votes > 0 && 2 * votes >= probes.len()).then_some((votes, Reverse(apart)))
}

/// Which of theirs each of ours is. They go in step, which also places a broadcast whose root had
/// left before the others came, until two in a row show that a record is missing.
fn places(theirs: &[Interval], ours: &[Interval], slack: u64) -> Vec<Option<usize>> {
    let fits = |index: usize, lag: isize| {
        let other = index.checked_add_signed(lag).and_then(|index| theirs.get(index));
        other.zip(ours.get(index)).is_none_or(|(theirs, ours)| coincide(*theirs, *ours, slack))
    };
    let lag_at = |index: usize| {
        let lag = partner(theirs, ours[index], slack)?.cast_signed() - index.cast_signed();
        fits(index + 1, lag).then_some(lag)
    };
    let (mut lag, mut next) = ((0..ours.len()).find_map(lag_at), 0);
    let place = |index: usize| {
        if !fits(index, lag?) {
            lag = lag_at(index).or(lag);
        }
        let place =
            index.checked_add_signed(lag?).filter(|it| (next..theirs.len()).contains(it))?;
        next = place + 1;
        Some(place)
    };
    (0..ours.len()).map(place).collect()
}
