//! Finds the processes that were read twice: from two formats, or from copies of a file.
//!
//! Names cannot tell, since files get renamed and stale ones lie about. Times can: no two runs
//! have their first and last records of each kind in the same nanoseconds.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::intake::Traced;
use crate::record::{Event, Interval, Operation, Pool};

/// What a format either holds all of, or none.
#[derive(Clone, Copy)]
enum Kind {
    HipCall,
    HsaCall,
    OtherCall,
    Marker,
    Kernel,
    Transfer,
    Allocation,
    Scratch,
    Sample,
    Other,
}

const KINDS: usize = Kind::Other as usize + 1;

fn kind(event: &Event) -> Kind {
    match event {
        Event::Call(call) if call.domain.is_hip() => Kind::HipCall,
        Event::Call(call) if call.domain.is_hsa() => Kind::HsaCall,
        Event::Call(_) => Kind::OtherCall,
        Event::Range(_) | Event::RangeEnd(_) | Event::Mark(_) => Kind::Marker,
        Event::Work(work) => match work.operation {
            Operation::Kernel(_) => Kind::Kernel,
            Operation::Transfer(_) => Kind::Transfer,
        },
        Event::Memory(memory) if memory.pool == Pool::Scratch => Kind::Scratch,
        Event::Memory(_) => Kind::Allocation,
        Event::Sample(_) => Kind::Sample,
        _ => Kind::Other,
    }
}

/// The time that each kind of record covers in one process. A time of 0 was never read, and is
/// left out.
#[derive(Clone, Default)]
pub struct Spans {
    by_kind: [Option<Interval>; KINDS],
    has_counters: bool,
}

impl Spans {
    pub fn cover(&mut self, event: &Event) {
        if let Event::Work(work) = event
            && let Operation::Kernel(kernel) = &work.operation
        {
            self.has_counters |= !kernel.counters.is_empty();
        }
        if let Some(time) = event.interval() {
            self.widen(kind(event), time);
        }
    }

    pub fn cover_counted(&mut self, kernel: Interval) {
        self.has_counters = true;
        self.widen(Kind::Kernel, kernel);
    }

    pub fn whole(&self) -> Option<Interval> {
        self.by_kind.into_iter().flatten().reduce(Interval::hull)
    }

    pub fn has_calls(&self) -> bool {
        [Kind::HipCall, Kind::HsaCall].iter().any(|kind| self.by_kind[*kind as usize].is_some())
    }

    fn widen(&mut self, kind: Kind, time: Interval) {
        if time.start != 0 {
            let span = &mut self.by_kind[kind as usize];
            *span = Some(span.map_or(time.forward(), |span| span.hull(time.forward())));
        }
    }

    fn richness(&self) -> usize {
        self.by_kind.iter().flatten().count() + usize::from(self.has_counters)
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let mut both = self.by_kind.iter().zip(&other.by_kind);
        both.all(|(ours, theirs)| ours.is_none() || theirs.is_none() || ours == theirs)
    }
}

/// A process of which another holds some or all kinds of record too.
pub struct Twin {
    /// The other's index.
    pub of: usize,
    covered: [bool; KINDS],
    /// The other holds all that this one does.
    pub wholly: bool,
}

impl Twin {
    /// Whether the other has this record.
    pub fn covers(&self, event: &Event) -> bool {
        self.wholly || self.covered[kind(event) as usize]
    }
}

/// Which processes repeat another. The one with more kinds of record counts, else the first.
pub fn find(processes: &[Traced]) -> Vec<Option<Twin>> {
    let mut twins: Vec<_> = processes.iter().map(|_| None).collect();
    let mut ranked: Vec<_> = (0..processes.len()).collect();
    ranked.sort_by_key(|&index| Reverse(processes[index].spans.richness()));
    let mut originals: HashMap<(usize, Interval), Vec<usize>> = HashMap::default();
    for index in ranked {
        let traced = &processes[index];
        let spans = traced.spans.by_kind;
        let keys = || (0..KINDS).filter_map(|kind| Some((kind, spans[kind]?)));
        let mut alike = keys().filter_map(|key| originals.get(&key)).flatten().copied();
        if let Some(of) = alike.find(|&other| same_run(traced, &processes[other])) {
            let covered = processes[of].spans.by_kind.map(|span| span.is_some());
            let wholly = keys().all(|(kind, _)| covered[kind]);
            twins[index] = Some(Twin { of, covered, wholly });
        } else {
            keys().for_each(|key| originals.entry(key).or_default().push(index));
        }
    }
    twins
}

fn same_run(one: &Traced, other: &Traced) -> bool {
    let (ours, theirs) = (&one.process, &other.process);
    one.file.path != other.file.path
        && (ours.pid == theirs.pid || ours.pid == 0 || theirs.pid == 0)
        && (ours.host == theirs.host || ours.host.is_none() || theirs.host.is_none())
        && one.spans.agrees_with(&other.spans)
}
