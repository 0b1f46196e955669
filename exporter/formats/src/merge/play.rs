//! Plays what was read through the correlator.

use std::collections::BTreeSet;
use std::mem::take;

use rocspan_collector::correlate::Correlator;
use rocspan_collector::record::{Anchor, Event, ProcessKey, RecordCounts};
use rocspan_collector::sink::{Sink, SinkError};

use super::job::{
    Job, {self},
};
use crate::import::importer::Traced;
use crate::import::order::Order;
use crate::import::{Progress, clock};
use crate::merge::dedup;

/// How many records go to the correlator between two offers to the sink.
const STRIDE: u64 = 1024;

/// Recordings that were read whole and found sound.
pub struct Recording {
    processes: Vec<Traced>,
    order: Order,
    notes: Vec<String>,
    start_unix_ns: Option<u64>,
}

/// What [`Recording::play`] did.
pub struct Played {
    /// What became of the records.
    pub account: RecordCounts,
    /// What was left out of the input, and why, as lines for the user.
    pub notes: Vec<String>,
}

impl Recording {
    pub(crate) fn new(processes: Vec<Traced>, order: Order, notes: Vec<String>) -> Self {
        Self { processes, order, notes, start_unix_ns: None }
    }

    /// Whether it has no record at all.
    pub fn is_empty(&self) -> bool {
        let mut preambles = self.processes.iter().flat_map(|traced| &traced.preamble);
        self.order.len() == 0 && !preambles.any(|e| matches!(e, Event::Loss(_)) || e.is_untimed())
    }

    /// Says when the first record was made, in nanoseconds since 1970. Without this, the time is
    /// the recording's own where it has one, and is else estimated from when its file was written.
    pub fn start_at(&mut self, unix_ns: u64) {
        self.start_unix_ns = Some(unix_ns);
    }

    /// Gives `sink` every record, correlated, one process after another in the order of
    /// their ranks. The sink is still to be finished.
    pub fn play(self, sink: &mut dyn Sink, progress: Progress<'_>) -> Result<Played, SinkError> {
        let Self { mut processes, order, mut notes, start_unix_ns } = self;
        job::assign_ranks(&mut processes);
        let (mut processes, places) = in_rank_order(processes);
        clock::settle(&mut processes, None);
        let twins = dedup::find(&processes);
        let mut job = Job::study(&mut processes, &twins);
        if let Some(unix_ns) = start_unix_ns {
            job.start_at(&mut processes, unix_ns);
        }
        job.start(&processes).into_iter().for_each(|start| sink.starts_at(start));
        notes.extend(twin_notes(&processes, &twins));

        let total = order.len().max(1) as f64;
        let mut ordered = order.finish_renumbered(|process| places[process as usize])?;
        let mut correlator = Correlator::recording();
        let mut done = 0;
        for (index, (mut traced, twin)) in processes.into_iter().zip(twins).enumerate() {
            let key = ProcessKey(index as u32);
            let shown = twin.is_none();
            let (mut anchors, end) = (take(&mut traced.later_anchors), take(&mut traced.end));
            anchors.retain(|_| shown && start_unix_ns.is_none());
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
    let Traced { mut process, mut preamble, anchor, spans, .. } = traced;
    process.start = spans.start_or(process.start);
    for event in &mut preamble {
        if let Event::Loss(loss) = event {
            loss.time = loss.time.max(process.start);
        }
    }
    let process = Event::Process(Box::new(process));
    [process].into_iter().chain(anchor.map(Event::Clock)).chain(preamble)
}

fn twin_notes(processes: &[Traced], twins: &[Option<dedup::Twin>]) -> BTreeSet<String> {
    let note = |(traced, twin): (&Traced, &Option<dedup::Twin>)| {
        Some(dedup::note(traced, &processes[twin.as_ref()?.of]))
    };
    processes.iter().zip(twins).filter_map(note).collect()
}
