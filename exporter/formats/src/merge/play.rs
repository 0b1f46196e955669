//! Plays what was read through the correlator.

use std::collections::BTreeSet;
use std::io;
use std::mem::take;

use rocspan_collector::correlate::Correlator;
use rocspan_collector::record::{Anchor, Event, Gap, Loss, ProcessKey, RecordCounts};
use rocspan_collector::sink::{Sink, SinkError};

use super::job::{self, Job};
use super::{anchors, dedup};
use crate::import::Progress;
use crate::import::importer::{Imported, Traced};
use crate::import::order::Order;

/// How many records go to the correlator between two offers to the sink.
const STRIDE: u64 = 1024;

/// Recordings that were read whole and found sound.
pub struct Recording {
    processes: Vec<Traced>,
    order: Order,
    notes: Vec<String>,
    date: Option<anchors::Date>,
}

/// What [`Recording::play`] did.
pub struct Played {
    /// What became of the records.
    pub account: RecordCounts,
    /// What was left out of the input, and why, as lines for the user.
    pub notes: Vec<String>,
}

/// Why a [`Recording`] could not be played to its end.
#[derive(Debug, thiserror::Error)]
pub enum PlayError {
    /// The temporary files that hold the recording cannot be read or written.
    #[error(transparent)]
    TemporaryFile(#[from] io::Error),
    /// The sink cannot go on.
    #[error(transparent)]
    Sink(#[from] SinkError),
}

impl Recording {
    pub(super) fn new(mut imported: Imported) -> io::Result<Self> {
        let processes = &mut imported.processes;
        for traced in processes.iter_mut().filter(|traced| traced.anchor.is_none()) {
            traced.anchor = anchors::recorded(traced);
        }
        // A process with no times at all would start at 0, and stretch the timeline over days.
        let first = processes.iter().filter_map(|it| Some(it.coverage.whole()?.start)).min();
        for traced in processes.iter_mut().filter(|it| it.coverage.start_or(it.process.start) == 0)
        {
            traced.process.start = first.unwrap_or(0);
        }
        let Imported { processes, order, notes } = dedup::merge(imported)?;
        Ok(Self { processes, order, notes, date: None })
    }

    /// Whether it has no record at all.
    pub fn is_empty(&self) -> bool {
        let mut preambles = self.processes.iter().flat_map(|traced| &traced.preamble);
        self.order.len() == 0 && !preambles.any(|e| matches!(e, Event::Loss(_)) || e.is_untimed())
    }

    /// Says when the first record was made, in nanoseconds since 1970. Without this, the time is
    /// the recording's own where it has one, and is else estimated from when its file was written.
    pub fn start_at(&mut self, unix_ns: u64) {
        self.date = Some(anchors::Date::Start(unix_ns));
    }

    /// Says instead when the last record was over.
    pub fn end_at(&mut self, unix_ns: u64) {
        self.date = Some(anchors::Date::End(unix_ns));
    }

    /// Gives `sink` every record, correlated, one process after another in the order of
    /// their ranks. The sink is still to be finished.
    pub fn play(self, sink: &mut dyn Sink) -> Result<Played, PlayError> {
        self.play_with_progress(sink, &|_| {})
    }

    /// The same, for a caller who shows how far it has come.
    pub fn play_with_progress(
        self,
        sink: &mut dyn Sink,
        progress: Progress<'_>,
    ) -> Result<Played, PlayError> {
        let Self { mut processes, order, mut notes, date } = self;
        job::assign_ranks(&mut processes);
        let (mut processes, places) = in_rank_order(processes);
        anchors::settle(&mut processes, None);
        let duplicates = dedup::find(&processes);
        dedup::keep_gaps(&mut processes, &duplicates);
        let mut job = Job::study(&mut processes, &duplicates);
        if let Some(date) = date {
            job.date(&mut processes, date);
        }
        job.start(&processes).into_iter().for_each(|start| sink.starts_at(start));
        notes.extend(duplicate_notes(&processes, &duplicates));

        let total = order.len().max(1) as f64;
        let mut ordered = order.finish_renumbered(|process| places[process as usize])?;
        let mut correlator = Correlator::recording();
        let mut done = 0;
        for (index, (mut traced, duplicate)) in processes.into_iter().zip(duplicates).enumerate() {
            let key = ProcessKey(index as u32);
            let shown = duplicate.is_none();
            let (mut anchors, end) = (take(&mut traced.later_anchors), take(&mut traced.end));
            anchors.retain(|_| shown && date.is_none());
            if shown {
                introduction(traced).for_each(|event| correlator.push(job.record(key, event)));
            }
            while let Some(event) = ordered.next_of(key)? {
                let is_due = |anchor: &mut Anchor| {
                    event.interval().is_some_and(|it| it.start >= anchor.time)
                };
                // Work follows its call, and may start long after the records that come next.
                if !matches!(event, Event::Work(_))
                    && let Some(anchor) = anchors.pop_front_if(is_due)
                {
                    correlator.push(job.record(key, Event::Clock(anchor)));
                }
                if shown {
                    correlator.push(job.record(key, event));
                }
                done += 1;
                if done % STRIDE == 0 {
                    correlator.drain(sink)?;
                    progress(done as f64 / total);
                }
            }
            if shown {
                let last =
                    anchors.into_iter().map(Event::Clock).chain([Event::ProcessEnd(Box::new(end))]);
                last.for_each(|event| correlator.push(job.record(key, event)));
                correlator.drain(sink)?;
            }
        }
        if ordered.repeats > 0 {
            notes.push(format!("{} records stood twice, and count once", ordered.repeats));
        }
        notes.extend(job.notes());
        Ok(Played { account: correlator.finish(sink)?, notes })
    }
}

/// Also returns the new place of each.
fn in_rank_order(processes: Vec<Traced>) -> (Vec<Traced>, Vec<u64>) {
    let mut numbered: Vec<_> = processes.into_iter().enumerate().collect();
    numbered.sort_by_cached_key(|(_, traced)| traced.process.job.rank.map_or(u64::MAX, u64::from));
    let mut places = vec![0; numbered.len()];
    (0..).zip(&numbered).for_each(|(place, (index, _))| places[*index] = place);
    (numbered.into_iter().map(|(_, traced)| traced).collect(), places)
}

fn introduction(traced: Traced) -> impl Iterator<Item = Event> {
    let Traced { mut process, mut preamble, anchor, coverage, .. } = traced;
    process.start = coverage.start_or(process.start);
    for event in &mut preamble {
        if let Event::Loss(Loss { time, .. }) | Event::Gap(Gap { time, .. }) = event {
            *time = process.start.max(*time);
        }
    }
    let process = Event::Process(Box::new(process));
    [process].into_iter().chain(anchor.map(Event::Clock)).chain(preamble)
}

fn duplicate_notes(
    processes: &[Traced],
    duplicates: &[Option<dedup::Duplicate>],
) -> BTreeSet<String> {
    let note = |(traced, duplicate): (&Traced, &Option<dedup::Duplicate>)| {
        Some(dedup::note(traced, &processes[duplicate.as_ref()?.of]))
    };
    processes.iter().zip(duplicates).filter_map(note).collect()
}
