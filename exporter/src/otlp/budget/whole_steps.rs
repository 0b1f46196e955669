//! Keeps a live run within a number of spans a second, a whole step at a time.
//!
//! A step is an outermost range. One that begins while there is room passes as it comes. Any other
//! is held until it is over, and then passes whole if it was slow, or else as its range alone. A
//! range that proves too long for a step, such as an epoch, passes, and its children are the steps.

use std::num::NonZeroU32;

use foldhash::HashMap;
use indicatif::HumanCount;
use rocspan_collector::correlate::{self, MAX_STEP_NS};
use rocspan_collector::record::{Event, Interval, ProcessKey, Record, RecordId};

use super::allowance::{Allowance, cost};
use super::steps::{Step, Steps};
use super::{Gate, Pass, Verdict};
use crate::otlp::Detail;
use crate::otlp::range_text::RangeText;

const MAX_STEP_RECORDS: usize = correlate::MAX_STEP_RECORDS as usize;
/// How many records all steps may hold. Beyond that, the largest is kept even if it is not slow.
const MAX_HELD: usize = 400_000;

#[derive(Default)]
struct Counts {
    whole: u64,
    slow: u64,
    reduced: u64,
    /// Calls and work outside steps.
    left_out: u64,
}

pub struct WholeSteps {
    detail: Detail,
    allowance: Allowance,
    processes: HashMap<ProcessKey, Steps>,
    held: usize,
    counts: Counts,
}

impl Gate for WholeSteps {
    fn push(&mut self, record: &Record, pass: Pass) {
        self.allowance.follow(record);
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

    fn note(&self) -> Option<String> {
        let Counts { whole, slow, reduced, left_out } = self.counts;
        (slow + reduced + left_out > 0).then(|| {
            let counts = [self.allowance.per_second(), whole, slow, reduced, left_out];
            let [rate, whole, slow, reduced, left_out] = counts.map(HumanCount);
            format!(
                "over the budget of {rate} spans a second: steps kept whole: {whole}, kept as slow: \
                 {slow}, reduced to their totals: {reduced}; spans outside steps left out: {left_out}"
            )
        })
    }
}

impl WholeSteps {
    pub fn new(per_second: Option<NonZeroU32>, detail: Detail) -> Self {
        Self {
            detail,
            allowance: Allowance::new(per_second),
            processes: HashMap::default(),
            held: 0,
            counts: Counts::default(),
        }
    }

    fn route(&mut self, record: &Record, pass: Pass) {
        let makes_no_span =
            matches!(&record.event, Event::Call(call) if !self.detail.shows(call, &record.links));
        let steps = self.processes.entry(record.process).or_default();
        let Some((id, step)) = steps.enter(record, !self.allowance.is_open(record.process)) else {
            return self.route_outside_steps(record, pass);
        };
        if let Event::RangeSummary(summary) = &record.event
            && record.links.range == Some(id)
        {
            let Some(Step { kind, held, .. }) = steps.remove(id) else { return };
            let on_gpus = summary.extents.iter().map(|it| it.time);
            let whole = on_gpus.fold(summary.time.forward(), Interval::hull);
            let slow = steps.durations.is_slow(kind, whole.duration());
            return self.end_step(held, slow, record, pass);
        }
        if makes_no_span {
            return pass(record, Verdict::LeftOut);
        }
        step.records += 1;
        // Only a range that goes on after a child is known to have steps in it.
        let is_long = matches!(record.event, Event::RangeSummary(_))
            && self.allowance.now(record.process).saturating_sub(step.start) > MAX_STEP_NS;
        let (long_kind, is_large) =
            (is_long.then(|| step.kind.clone()), step.records > MAX_STEP_RECORDS);
        let is_held = step.held.as_mut().map(|held| held.push(record.clone())).is_some();
        let is_no_step = is_large || long_kind.is_some_and(|kind| !steps.durations.knows(&kind));
        if is_held {
            self.held += 1;
        } else {
            self.keep(record, pass);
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
        let (links, open) = (&record.links, self.allowance.is_open(record.process));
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
        self.counts.left_out += cost(record, self.detail);
        pass(record, Verdict::LeftOut);
    }

    fn keep(&mut self, record: &Record, pass: Pass) {
        self.allowance.spend(record.process, cost(record, self.detail));
        pass(record, Verdict::Kept);
    }
}
