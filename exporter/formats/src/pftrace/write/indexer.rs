//! Gathers a file's index while its records are written.

use std::mem::take;
use std::sync::Arc;

use foldhash::HashMap;
use rocspan_collector::classify::{Activities, Activity};
use rocspan_collector::record::{
    Candidate, Domain, Event, Interval, Links, Nanos, Record, Text, Work,
};

use crate::pftrace::index::{End, Family, Hull, Index, MAX_ENTRIES, Section, Share};

/// A section has about so many bytes of packets. Each interns its strings again, so it goes on
/// until those are a small part of it.
const SECTION_BYTES: std::ops::Range<usize> = 2 << 20..8 << 20;
const BYTES_PER_INTERNED: usize = 64;
const MAX_FAMILIES: usize = 4096;

/// Where a record was noted: its section, and its share in that.
#[derive(Clone, Copy, Default)]
pub struct Noted(usize, usize);

#[derive(Default)]
pub struct Indexer {
    earlier: Vec<Section>,
    section: Section,
    /// The latest record's share in `section`.
    share: usize,
    entries: usize,
    /// By process and name: the latest, and whether an earlier one was a step.
    families: HashMap<(u64, Text), (Arc<Candidate>, bool)>,
    activities: Activities,
    /// Each piece of work has been brought to its call, if there is one.
    pub is_export: bool,
    has_calls: bool,
    /// Some work has an ID and no launch. A live trace may have that call in any section.
    has_strays: bool,
    /// The file gets no index.
    has_given_up: bool,
}

impl Indexer {
    /// Takes a record that is about to be written. `process` is its process's track.
    #[inline]
    pub fn note(&mut self, process: u64, Record { event, links, .. }: &Record) {
        match event {
            _ if self.has_given_up => {}
            Event::Work(work) => self.work(process, work, links),
            Event::Unreported(missing) => {
                let start = launched(links).unwrap_or(missing.until);
                Hull::widen(&mut self.share(process).work, Interval::new(start, missing.until));
            }
            // These are held back, or have no place in time.
            Event::Sample(_) | Event::ThreadTrace(_) | Event::UntimedKernel(_) => {
                self.has_given_up = true;
            }
            Event::RangeEnd(_)
            | Event::RangeSummary(_)
            | Event::Pending(_)
            | Event::ThreadEnd(_) => {}
            // A live source has one with each flush, and few of those are written.
            Event::Clock(_) => {}
            _ if let Some(time) = event.interval() => {
                let share = self.share(process);
                share.records = share.records.saturating_add(event.count());
                Hull::widen(&mut share.host, time);
                match event {
                    Event::Call(call) => {
                        self.has_calls = true;
                        self.section.has_collectives |= call.domain == Domain::Rccl;
                    }
                    Event::Memory(_) => self.section.has_memory = true,
                    Event::Range(_) => self.range(process, links),
                    _ => {}
                }
            }
            _ => self.section.describes |= !event.is_replay(),
        }
    }

    /// Takes an anchor that is written.
    pub fn note_clock(&mut self) {
        self.section.describes = true;
    }

    pub fn latest(&self) -> Noted {
        Noted(self.earlier.len(), self.share)
    }

    /// Takes the end of a range that was begun open.
    pub fn end(&mut self, Noted(begun_in, share): Noted, end: End) {
        let is_later = begun_in < self.earlier.len() && !self.has_given_up;
        let section = self.earlier.get_mut(begun_in).unwrap_or(&mut self.section);
        if let Some(share) = section.shares.get_mut(share) {
            Hull::widen(&mut share.host, Interval::at(end.time));
        }
        section.later_ends.extend(is_later.then_some(end));
        self.entries += usize::from(is_later);
    }

    /// Whether a section with so many bytes, and so many of interned strings, should end.
    pub fn is_due(&self, bytes: usize, interned: usize) -> bool {
        let wanted = (interned * BYTES_PER_INTERNED).clamp(SECTION_BYTES.start, SECTION_BYTES.end);
        bytes >= wanted && !self.has_given_up
    }

    pub fn end_section(&mut self, describes_tracks: bool) {
        self.section.describes |= describes_tracks;
        self.entries += 1 + self.section.shares.len();
        self.has_given_up |= self.entries > MAX_ENTRIES;
        self.earlier.push(take(&mut self.section));
    }

    /// `offsets` are where the sections after the first start.
    pub fn finish(mut self, offsets: &[u64]) -> Option<Index> {
        self.end_section(true);
        self.earlier[1..].iter_mut().zip(offsets).for_each(|(it, offset)| it.offset = *offset);
        let family = |((process, name), (latest, was_step)): ((u64, Text), (Arc<Candidate>, _))| {
            Family { process, name: name.to_string(), is_step: was_step || is_step(&latest) }
        };
        let mut families: Vec<_> = self.families.into_iter().map(family).collect();
        families.sort_by(|one, other| (one.process, &one.name).cmp(&(other.process, &other.name)));
        let may_mislead = self.has_strays && self.has_calls && !self.is_export;
        (!self.has_given_up && !may_mislead).then_some(Index { sections: self.earlier, families })
    }

    #[inline]
    fn work(&mut self, process: u64, work: &Work, links: &Links) {
        self.section.has_collectives |= work.context.collectives.is_some()
            || self.activities.of(&work.operation) == Activity::Collective;
        let launched = launched(links);
        self.has_strays |= launched.is_none() && work.correlation != 0;
        let share = self.share(process);
        share.records = share.records.saturating_add(1);
        let launch = Interval::at(launched.unwrap_or(work.time.start));
        Hull::widen(&mut share.work, work.time.forward().hull(launch));
    }

    fn range(&mut self, process: u64, links: &Links) {
        let Some(candidate) = links.owners.innermost().and_then(|it| it.candidate.as_ref()) else {
            return;
        };
        let key = (process, candidate.family.clone());
        if let Some((latest, was_step)) = self.families.get_mut(&key) {
            *was_step |= is_step(latest);
            *latest = candidate.clone();
        } else if self.families.len() < MAX_FAMILIES {
            self.families.insert(key, (candidate.clone(), false));
        }
    }

    #[inline]
    fn share(&mut self, process: u64) -> &mut Share {
        let shares = &mut self.section.shares;
        if shares.get(self.share).is_none_or(|it| it.process != process) {
            self.share = shares.iter().position(|it| it.process == process).unwrap_or_else(|| {
                shares.push(Share { process, ..Share::default() });
                shares.len() - 1
            });
        }
        &mut shares[self.share]
    }
}

fn is_step(candidate: &Candidate) -> bool {
    candidate.is_step() == Some(true)
}

/// The start of the call that work has come from, or else of the range that may have its ID.
#[inline]
fn launched(links: &Links) -> Option<Nanos> {
    let range = || links.owners.iter().find(|owner| Some(owner.id) == links.range);
    links.launch.as_ref().map(|launch| launch.time.start).or_else(|| Some(range()?.start))
}
