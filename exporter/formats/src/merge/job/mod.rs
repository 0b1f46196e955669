//! Makes one timeline of the processes of a job: puts their clocks together, matches their
//! collectives, and says who came last and who never finished.

mod clocks;
mod collectives;
mod fit;
mod hangs;
mod names;
mod progress;
mod wording;

use std::collections::BTreeMap;
use std::mem::replace;

use collectives::Collectives;
use fit::Shift;
use hangs::Hangs;
pub use names::{assign_ranks, rank_in};
use progress::Progress;
use rocspan_collector::record::{Event, Interval, Nanos, ProcessKey, Record};
use wording::Member;

use crate::import::importer::Traced;
use crate::merge::anchors;
use crate::merge::dedup::Duplicate;

const MAX_HANG_LINES: usize = 12;

/// What is known of all processes together. They are in the order in which they are played.
pub struct Job {
    shifts: Vec<Shift>,
    members: Vec<Member>,
    collectives: Collectives,
    progress: Progress,
    hangs: Hangs,
    /// The process that those two watch, and what they have seen of the others.
    watched: usize,
    paused: BTreeMap<usize, (progress::Watched, hangs::Watched)>,
    notes: Vec<String>,
}

impl Job {
    /// Moves the processes' anchors to the common clock, and says so in their properties.
    pub fn study(processes: &mut [Traced], duplicates: &[Option<Duplicate>]) -> Self {
        for (traced, duplicate) in processes.iter_mut().zip(duplicates) {
            traced.collectives.settle(duplicate.is_none());
        }
        let members = Member::all(processes);
        let clocks::Alignment { shifts, errors, mut notes } = clocks::align(processes, duplicates);
        let collectives = Collectives::find(processes, &members, &shifts, &errors);
        notes.extend(collectives.notes());
        let (progress, hangs, watched, paused) = Default::default();
        Self { shifts, members, collectives, progress, hangs, watched, paused, notes }
    }

    /// Dates the first record or the last. Hosts that were aligned stay so.
    pub fn date(&self, processes: &mut [Traced], date: anchors::Date) {
        anchors::settle(processes, Some(date));
        let aligned = processes.iter_mut().zip(&self.shifts);
        let aligned: Vec<_> =
            aligned.filter(|(it, _)| it.process.properties.get(clocks::BASIS).is_some()).collect();
        let times = aligned.iter().filter_map(|(it, shift)| {
            let Interval { start, end } = it.coverage.whole()?;
            Some(Interval::new(shift.apply(start), shift.apply(end.max(it.end.time))))
        });
        let anchor = times.reduce(Interval::hull).map(|whole| date.anchor(whole));
        aligned.into_iter().for_each(|(traced, _)| traced.anchor = anchor);
    }

    /// The record of an event, on the common clock.
    #[inline]
    pub fn record(&mut self, key: ProcessKey, mut event: Event) -> Record {
        let index = key.0 as usize;
        if index != self.watched {
            self.turn_to(index);
        }
        self.progress.watch(&event, self.members[index]);
        self.hangs.watch(&event, self.members[index]);
        let shift = self.shifts[index];
        if shift != Shift::default() {
            event.move_times(|time| shift.apply(time));
        }
        let mut record = Record::new(key, event);
        record.links.collective = self.collectives.of(index, &record.event).map(Box::new);
        record
    }

    fn turn_to(&mut self, index: usize) {
        let (progress, hangs) = self.paused.remove(&index).unwrap_or_default();
        let seen = (
            replace(&mut self.progress.current, progress),
            replace(&mut self.hangs.current, hangs),
        );
        self.paused.insert(replace(&mut self.watched, index), seen);
    }

    pub fn moves_clocks(&self) -> bool {
        self.shifts.iter().any(|shift| *shift != Shift::default())
    }

    /// The earliest start, on the job's clock.
    pub fn start(&self, processes: &[Traced]) -> Option<Nanos> {
        let starts = processes.iter().map(|traced| traced.coverage.start_or(traced.process.start));
        let known = starts.zip(&self.shifts).filter(|(start, _)| *start != 0);
        known.map(|(start, shift)| shift.apply(start)).min()
    }

    /// Lines for the user, once everything is played. An excerpt cannot tell who never finished.
    pub fn notes(mut self, is_excerpt: bool) -> Vec<String> {
        if is_excerpt {
            return self.notes;
        }
        let known = self.progress.notes();
        let hangs = if known.is_empty() { self.hangs.notes() } else { known };
        let more = hangs.len().saturating_sub(MAX_HANG_LINES);
        self.notes.extend(hangs.into_iter().take(MAX_HANG_LINES));
        self.notes.extend((more > 0).then(|| format!("{more} more such lines are left out")));
        self.notes
    }
}
