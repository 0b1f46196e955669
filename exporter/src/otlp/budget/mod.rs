//! Keeps a live run within a number of spans a second, a whole step at a time.
//!
//! A step is an outermost range. One that begins while there is room passes as it comes. Any other
//! is held until it is over, and then passes whole if it was slow, or else as its range alone. A
//! range that proves too long for a step, such as an epoch, passes, and its children are the steps.

mod durations;
mod steps;
mod token_bucket;

use durations::StepDurations;
use foldhash::HashMap;
use indicatif::HumanCount;
use rocspan_collector::correlate::{self, MAX_STEP_NS};
use rocspan_collector::record::{Event, Links, ProcessKey, Record, RecordId};
use steps::{Step, Steps};
use token_bucket::TokenBucket;

use super::Detail;
use crate::otlp::range_text::RangeText;

const MAX_STEP_RECORDS: usize = correlate::MAX_STEP_RECORDS as usize;
/// How many records all steps may hold. Beyond that, the largest is kept even if it is not slow.
const MAX_HELD: usize = 400_000;

/// What the budget made of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Kept,
    /// It is the summary of a step that was kept because it was slow.
    Slow,
    /// It is the summary of a range whose content was left out.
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
    tokens: TokenBucket,
    durations: StepDurations,
    processes: HashMap<ProcessKey, Steps>,
    held: usize,
    counts: Counts,
}

impl Budget {
    pub fn new(per_second: u32, detail: Detail) -> Self {
        Self {
            detail,
            per_second,
            tokens: TokenBucket::new(per_second),
            durations: StepDurations::default(),
            processes: HashMap::default(),
            held: 0,
            counts: Counts::default(),
        }
    }

    /// Each record goes to `pass` once, after those that it is linked to.
    pub fn push(&mut self, record: &Record, pass: Pass) {
        // Only host times move the bucket's clock. One wrong GPU time far ahead would stop its refill.
        let on_host = record.links.launch.is_none() && record.links.damage.is_none();
        if on_host && let Some(time) = record.event.interval() {
            self.tokens.advance(time.start);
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

    /// A line for the report, if the budget has changed anything.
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
        let Some((id, step)) = steps.enter(record, !self.tokens.is_open()) else {
            return self.route_outside_steps(record, pass);
        };
        if let Event::RangeSummary(summary) = &record.event
            && record.links.range == Some(id)
        {
            let Some(Step { kind, held, .. }) = steps.remove(id) else { return };
            let slow = self.durations.is_slow(kind, summary);
            return self.end_step(held, slow, record, pass);
        }
        if makes_no_span {
            return pass(record, Verdict::LeftOut);
        }
        step.records += 1;
        // Only a range that goes on after a child is known to have steps in it.
        let outlasts = matches!(record.event, Event::RangeSummary(_))
            && self.tokens.now().saturating_sub(step.start) > MAX_STEP_NS
            && !self.durations.knows(&step.kind);
        let is_no_step = outlasts || step.records > MAX_STEP_RECORDS;
        match &mut step.held {
            Some(held) => {
                held.push(record.clone());
                self.held += 1;
            }
            None => self.keep(record, pass),
        }
        if is_no_step {
            self.split_into_steps(record.process, id, pass);
        }
    }

    fn end_step(&mut self, held: Option<Vec<Record>>, slow: bool, summary: &Record, pass: Pass) {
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

    /// Passes only the step's range and those of requests, so that a request still gets its totals.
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

    /// For a range that proved too large to be a step: passes it, and makes its children the steps.
    fn split_into_steps(&mut self, process: ProcessKey, id: RecordId, pass: Pass) {
        let steps = self.processes.entry(process).or_default();
        let Some(Step { held, inner, .. }) = steps.remove(id) else { return };
        let Some(held) = held else {
            for range in inner.values() {
                steps.enter(range, false);
            }
            return steps.keep_from(id, true);
        };
        self.held -= held.len();
        for (index, record) in held.iter().enumerate() {
            // Ranges that are never popped would otherwise be split one at a time.
            let is_nearly_as_large = held.len() - index > MAX_STEP_RECORDS / 2;
            if index == 0 || (is_nearly_as_large && inner.contains_key(&record.links.id)) {
                self.keep(record, pass);
            } else {
                self.route(record, pass);
            }
        }
    }

    /// Outside steps, work is kept if its launch was.
    fn route_outside_steps(&mut self, record: &Record, pass: Pass) {
        let (links, open) = (&record.links, self.tokens.is_open());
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
        self.tokens.spend(self.cost(record));
        pass(record, Verdict::Kept);
    }

    /// How many spans a record is charged for. A launch is charged for its work too, since that
    /// must be kept with it however late it comes.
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
