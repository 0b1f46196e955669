//! Keeps a live run within a number of spans a second, a whole step at a time.
//!
//! A step is an outermost range. One that begins while there is room passes as it comes. Any other
//! is held until it is over, and then passes whole if it was slow, or else as its range alone. A
//! range that proves too long for a step, such as an epoch, passes, and its children are the steps.

mod allowance;
mod pace;
mod steps;

use allowance::Allowance;
use foldhash::HashMap;
use indicatif::HumanCount;
use pace::Pace;
use rocspan_collector::record::{Event, Links, Nanos, ProcessKey, Record, RecordId};
use steps::{Step, Steps};

use super::Detail;
use crate::range_text::RangeText;

/// A range with more records than this is no step.
const LARGEST_STEP: usize = 100_000;
/// Nor is one that lasts longer than this, unless others of its kind were.
const LONGEST_STEP_NS: Nanos = 5_000_000_000;
/// How many records all steps may hold. Beyond that, the largest is kept whatever its pace.
const MAX_HELD: usize = 400_000;

/// What the budget made of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Kept,
    /// It sums up a step that was kept because it was slow.
    Slow,
    /// It sums up a range whose content was left out.
    Reduced,
    LeftOut,
}

impl Verdict {
    pub fn word(self) -> Option<&'static str> {
        match self {
            Self::Slow => Some("slow"),
            Self::Reduced => Some("reduced"),
            Self::Kept | Self::LeftOut => None,
        }
    }
}

type Pass<'a> = &'a mut dyn FnMut(&Record, Verdict);

#[derive(Default)]
struct Counts {
    whole: u64,
    slow: u64,
    reduced: u64,
    /// Calls and work outside steps.
    left_out: u64,
}

pub struct Budget {
    detail: Detail,
    per_second: u32,
    allowance: Allowance,
    pace: Pace,
    processes: HashMap<ProcessKey, Steps>,
    held: usize,
    counts: Counts,
}

impl Budget {
    pub fn new(per_second: u32, detail: Detail) -> Self {
        let (pace, processes, held, counts) = Default::default();
        Self {
            detail,
            per_second,
            allowance: Allowance::new(per_second),
            pace,
            processes,
            held,
            counts,
        }
    }

    /// Each record goes to `pass` once, after those that it is linked to.
    pub fn push(&mut self, record: &Record, pass: Pass) {
        // A GPU's clock can go wrong, and one time far ahead would stop ours.
        let on_host = record.links.launch.is_none() && record.links.damage.is_none();
        if let Some(time) = record.event.interval().filter(|_| on_host) {
            self.allowance.advance(time.start);
        }
        if matches!(record.event, Event::ProcessEnd(_)) {
            self.processes.remove(&record.process);
            return pass(record, Verdict::Kept);
        }
        self.route(record, pass);
        if self.held > MAX_HELD {
            let steps = self.processes.values_mut().flat_map(|it| it.open.values_mut());
            let largest = steps.max_by_key(|step| step.held.as_ref().map(Vec::len));
            let held = largest.and_then(|step| step.held.take()).unwrap_or_default();
            self.held -= held.len();
            held.iter().for_each(|record| self.keep(record, pass));
        }
    }

    /// What the budget has cost, if anything.
    pub fn note(&self) -> Option<String> {
        let Counts { whole, slow, reduced, left_out } = self.counts;
        (slow + reduced + left_out > 0).then(|| {
            let counts = [self.per_second.into(), whole, slow, reduced, left_out];
            let [rate, whole, slow, reduced, left_out] = counts.map(HumanCount);
            format!(
                "over the budget of {rate} spans a second: steps kept whole: {whole}, kept as slow: \
                 {slow}, reduced to their totals: {reduced}; spans outside steps left out: {left_out}"
            )
        })
    }

    fn route(&mut self, record: &Record, pass: Pass) {
        let makes_no_span = matches!(record.event, Event::Call(_)) && self.cost(record) == 0;
        let steps = self.processes.entry(record.process).or_default();
        let Some((id, step)) = steps.enter(record, !self.allowance.is_open()) else {
            return self.route_loose(record, pass);
        };
        if let Event::RangeSummary(summary) = &record.event
            && record.links.range == Some(id)
        {
            let Some(Step { kind, held, .. }) = steps.remove(id) else { return };
            let slow = self.pace.is_slow(kind, summary);
            return self.judge(held, slow, record, pass);
        }
        if makes_no_span {
            return pass(record, Verdict::LeftOut);
        }
        step.records += 1;
        // Only a range that goes on after a child is known to have steps in it.
        let outlasts = matches!(record.event, Event::RangeSummary(_))
            && self.allowance.now().saturating_sub(step.start) > LONGEST_STEP_NS
            && !self.pace.knows(&step.kind);
        let is_no_step = outlasts || step.records > LARGEST_STEP;
        match &mut step.held {
            Some(held) => {
                held.push(record.clone());
                self.held += 1;
            }
            None => self.keep(record, pass),
        }
        if is_no_step {
            self.dissolve(record.process, id, pass);
        }
    }

    fn judge(&mut self, held: Option<Vec<Record>>, slow: bool, summary: &Record, pass: Pass) {
        self.held -= held.as_ref().map_or(0, Vec::len);
        let verdict = match held {
            None => {
                self.counts.whole += 1;
                Verdict::Kept
            }
            Some(held) if slow => {
                self.counts.slow += 1;
                held.iter().for_each(|record| self.keep(record, pass));
                Verdict::Slow
            }
            Some(held) => {
                self.counts.reduced += 1;
                self.reduce(&held, pass);
                Verdict::Reduced
            }
        };
        pass(summary, verdict);
    }

    /// The step's range stays, and so do those of requests, which thus learn what they cost.
    fn reduce(&mut self, held: &[Record], pass: Pass) {
        let mut staying = Vec::new();
        for record in held {
            let stays = record.links.range.is_some_and(|it| staying.binary_search(&it).is_ok());
            match &record.event {
                Event::Range(it)
                    if staying.is_empty() || !RangeText::new(&it.name).requests.is_empty() =>
                {
                    staying.push(record.links.id);
                    self.keep(record, pass);
                }
                Event::RangeEnd(_) if stays => pass(record, Verdict::Kept),
                Event::RangeSummary(_) if stays => pass(record, Verdict::Reduced),
                _ => pass(record, Verdict::LeftOut),
            }
        }
    }

    /// Takes a range for no step after all, and finds the steps inside it.
    fn dissolve(&mut self, process: ProcessKey, id: RecordId, pass: Pass) {
        let steps = self.processes.entry(process).or_default();
        let Some(Step { held, inner, .. }) = steps.remove(id) else { return };
        let Some(held) = held else {
            inner.values().for_each(|range| _ = steps.enter(range, false));
            return steps.keep_from(id, true);
        };
        self.held -= held.len();
        for (index, record) in held.iter().enumerate() {
            // Ranges that are never popped would otherwise be dissolved one at a time.
            let is_nearly_as_large = held.len() - index > LARGEST_STEP / 2;
            if index == 0 || (is_nearly_as_large && inner.contains_key(&record.links.id)) {
                self.keep(record, pass);
            } else {
                self.route(record, pass);
            }
        }
    }

    /// Outside steps, work shares the fate of its launch.
    fn route_loose(&mut self, record: &Record, pass: Pass) {
        let (links, open) = (&record.links, self.allowance.is_open());
        let steps = self.processes.entry(record.process).or_default();
        let earlier_call = links.launch.as_ref().map(|launch| launch.call).or(links.caller);
        let kept = match (&record.event, earlier_call) {
            (_, Some(call)) => steps.was_kept(call),
            (Event::Call(_), _) => {
                steps.keep_from(links.id, open);
                open
            }
            (Event::Work(_) | Event::Mark(_) | Event::Memory(_), _) => open,
            _ => true,
        };
        if kept {
            return self.keep(record, pass);
        }
        self.counts.left_out += self.cost(record);
        pass(record, Verdict::LeftOut);
    }

    fn keep(&mut self, record: &Record, pass: Pass) {
        self.allowance.spend(self.cost(record));
        pass(record, Verdict::Kept);
    }

    /// A call pays for its work, which comes too late to be refused.
    fn cost(&self, record: &Record) -> u64 {
        let Links { expected_work, launch, .. } = &record.links;
        match &record.event {
            Event::Range(_) => 1,
            _ if self.detail == Detail::Ranges => 0,
            Event::Call(_) if self.detail == Detail::All || *expected_work > 0 => {
                1 + u64::from(*expected_work)
            }
            Event::Work(_) => launch.as_ref().is_none_or(|it| it.flow.is_none()).into(),
            _ => 0,
        }
    }
}
