//! Plays what was read through the correlator.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::mem::take;

use rocspan_collector::correlate::Correlator;
use rocspan_collector::filter::window_on_clock;
use rocspan_collector::record::{
    Anchor, Event, Gap, Interval, Loss, ProcessEnd, ProcessKey, RecordCounts, Text,
};
use rocspan_collector::sink::{Sink, SinkError};

use super::job::{self, Job};
use super::timeline::Timeline;
use super::{anchors, dedup};
use crate::import::importer::{Imported, Traced};
use crate::import::order::Order;
use crate::import::{InputError, Progress};
use crate::pftrace::read::Sections;

/// How many records go to the correlator between two offers to the sink.
const STRIDE: u64 = 1024;

/// What a caller has said of the records that it needs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Needs {
    pub window: Option<Interval>,
    pub may_stream: bool,
}

/// Recordings that were read and found sound.
pub struct Recording {
    processes: Vec<Traced>,
    order: Order,
    /// In place of `order`, a file whose records are still to be read.
    sections: Option<Sections>,
    needs: Needs,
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
    /// A file that is read while it is played is damaged.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The sink cannot go on.
    #[error(transparent)]
    Sink(#[from] SinkError),
}

impl Recording {
    pub(super) fn new(
        mut imported: Imported,
        sections: Option<Sections>,
        needs: Needs,
    ) -> io::Result<Self> {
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
        Ok(Self { processes, order, sections, needs, notes, date: None })
    }

    /// Whether it has no record at all.
    pub fn is_empty(&self) -> bool {
        let mut preambles = self.processes.iter().flat_map(|traced| &traced.preamble);
        records(&self.order, self.sections.as_ref()) == 0
            && !preambles.any(|e| matches!(e, Event::Loss(_) | Event::Wait(_)) || e.is_untimed())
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
        let Self { mut processes, order, mut sections, needs, mut notes, date } = self;
        job::assign_ranks(&mut processes);
        let (mut processes, places) = in_rank_order(processes);
        anchors::settle(&mut processes, None);
        let duplicates = dedup::find(&processes);
        dedup::keep_gaps(&mut processes, &duplicates);
        let job = Job::study(&mut processes, &duplicates);
        if let Some(date) = date {
            job.date(&mut processes, date);
        }
        let origin = job.start(&processes);
        origin.into_iter().for_each(|start| sink.starts_at(start));
        notes.extend(duplicate_notes(&processes, &duplicates));

        let mut playing: Vec<_> = processes.into_iter().zip(duplicates).map(Playing::new).collect();
        if date.is_some() {
            playing.iter_mut().for_each(|process| process.anchors.clear());
        }
        let mut is_excerpt = false;
        if let (Some(sections), Some(window)) = (&mut sections, needs.window)
            && !job.moves_clocks()
        {
            is_excerpt = narrow(sections, window_on_clock(window, origin), &mut playing, &places);
        }
        let total = records(&order, sections.as_ref()).max(1) as f64;
        let mut timeline = match sections {
            Some(sections) => Timeline::streamed(sections, &places),
            None => Timeline::sorted(order, &places)?,
        };
        if !needs.may_stream {
            timeline.sort_rest()?;
        }

        let mut player =
            Player { job, correlator: Correlator::recording(), playing, introduced: 0 };
        let mut done = 0;
        for process in (0..places.len() as u32).map(ProcessKey) {
            while let Some((key, event)) = timeline.next(process)? {
                player.push(key, event);
                done += 1;
                if done % STRIDE == 0 {
                    player.correlator.drain(sink)?;
                    progress(done as f64 / total);
                }
            }
            player.end(process);
            player.correlator.drain(sink)?;
        }
        if let repeats @ 1.. = timeline.repeats() {
            notes.push(format!("{repeats} records stood twice, and count once"));
        }
        notes.extend(player.job.notes(is_excerpt));
        Ok(Played { account: player.correlator.finish(sink)?, notes })
    }
}

fn records(order: &Order, sections: Option<&Sections>) -> u64 {
    sections.map_or(order.len(), Sections::records)
}

/// Leaves out the sections that a window does not need, and says whether there were any.
fn narrow(
    sections: &mut Sections,
    window: Interval,
    playing: &mut [Playing],
    places: &[u64],
) -> bool {
    let place = |key: ProcessKey| places[key.0 as usize] as usize;
    let left_out = sections.narrow(window);
    for &(key, count) in &left_out {
        let filtered = &mut playing[place(key)].end.account.filtered;
        *filtered = filtered.saturating_add(count);
    }
    for (key, family, is_step) in sections.families().filter(|_| !left_out.is_empty()) {
        playing[place(key)].families.push((family, is_step));
    }
    !left_out.is_empty()
}

/// What goes before, among and after the events of a process.
struct Playing {
    /// Until it has been introduced.
    traced: Option<Traced>,
    /// It repeats no other.
    is_shown: bool,
    /// What the whole trace has shown of its steps, where only a part is played.
    families: Vec<(Text, bool)>,
    anchors: VecDeque<Anchor>,
    end: ProcessEnd,
}

impl Playing {
    fn new((mut traced, duplicate): (Traced, Option<dedup::Duplicate>)) -> Self {
        let (anchors, end) = (take(&mut traced.later_anchors), take(&mut traced.end));
        let is_shown = duplicate.is_none();
        Self { traced: is_shown.then_some(traced), is_shown, families: Vec::new(), anchors, end }
    }
}

struct Player {
    job: Job,
    correlator: Correlator,
    playing: Vec<Playing>,
    /// How many processes have been.
    introduced: u32,
}

impl Player {
    #[inline]
    fn push(&mut self, key: ProcessKey, event: Event) {
        self.introduce_up_to(key);
        let Playing { is_shown: true, anchors, .. } = &mut self.playing[key.0 as usize] else {
            return;
        };
        let is_due =
            |anchor: &mut Anchor| event.interval().is_some_and(|it| it.start >= anchor.time);
        // Work follows its call, and may start long after the records that come next.
        if !matches!(event, Event::Work(_))
            && let Some(anchor) = anchors.pop_front_if(is_due)
        {
            self.correlator.push(self.job.record(key, Event::Clock(anchor)));
        }
        self.correlator.push(self.job.record(key, event));
    }

    fn end(&mut self, key: ProcessKey) {
        self.introduce_up_to(key);
        let Playing { is_shown: true, anchors, end, .. } = &mut self.playing[key.0 as usize] else {
            return;
        };
        let last = anchors.drain(..).map(Event::Clock).chain([Event::ProcessEnd(take(end).into())]);
        last.for_each(|event| self.correlator.push(self.job.record(key, event)));
    }

    #[inline]
    fn introduce_up_to(&mut self, last: ProcessKey) {
        while self.introduced <= last.0 {
            let key = ProcessKey(self.introduced);
            self.introduced += 1;
            let Playing { traced, families, .. } = &mut self.playing[key.0 as usize];
            for event in traced.take().into_iter().flat_map(introduction) {
                self.correlator.push(self.job.record(key, event));
            }
            self.correlator.know_steps(key, take(families));
        }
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
