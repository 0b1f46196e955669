//! The level `steps`: a span for each step, and all that is in it only if it was slow.
//!
//! Steps are the correlator's, as in the summary and the metrics. One is held until its work is
//! done, and the first of a kind until the second shows that it was a step. The range of a request
//! passes wherever it is, so that the request's trace gets its totals.

use std::num::NonZeroU32;

use foldhash::{HashMap, HashSet};
use indicatif::HumanCount;
use rocspan_collector::record::{
    Event, ProcessKey, RangeKind, RangeSummary, Record, RecordId, Undecided,
};

use super::allowance::{Allowance, cost};
use super::durations::StepDurations;
use super::{Gate, Pass, Verdict};
use crate::otlp::Detail;
use crate::otlp::range_text::RangeText;

/// How many records the steps of all processes may hold. Beyond that, the largest gives them up.
const MAX_HELD: usize = 1 << 17;
/// How many ranges of one process may wait to be known as steps.
const MAX_UNDECIDED: usize = 1024;

/// A range that may be a step.
struct Step {
    range: Record,
    /// Its end, if that is a record, and its summary.
    ending: Vec<Record>,
    /// What is in it. `None` for the first of a kind, which cannot be slow, and once given up.
    content: Option<Vec<Record>>,
    is_slow: bool,
}

#[derive(Default)]
struct Process {
    open: HashMap<RecordId, Step>,
    /// The step of each range that is in a step's `content`.
    step_of: HashMap<RecordId, RecordId>,
    undecided: Undecided<Step, MAX_UNDECIDED>,
    durations: StepDurations,
    /// How many ranges that may be steps have ended.
    ended: u64,
}

/// Passes records on, and keeps the counts.
struct Exit {
    allowance: Allowance,
    /// Slow steps have their own, so that they and the others never crowd each other out.
    allowance_of_slow: Allowance,
    /// The ranges of requests that have passed, and whose summary has not.
    requests: HashSet<(ProcessKey, RecordId)>,
    /// The records in the `content` of all steps.
    held: usize,
    slow_but_reduced: u64,
    left_out: u64,
}

pub struct StepsOnly {
    processes: HashMap<ProcessKey, Process>,
    exit: Exit,
}

impl StepsOnly {
    pub fn new(per_second: Option<NonZeroU32>) -> Self {
        let exit = Exit {
            allowance: Allowance::new(per_second),
            allowance_of_slow: Allowance::new(per_second),
            requests: HashSet::default(),
            held: 0,
            slow_but_reduced: 0,
            left_out: 0,
        };
        Self { processes: HashMap::default(), exit }
    }

    fn give_up_largest(&mut self, pass: Pass) {
        let steps = self.processes.values_mut().flat_map(|process| process.open.values_mut());
        if let Some(largest) = steps.max_by_key(|step| step.content.as_ref().map(Vec::len)) {
            self.exit.reduce(largest, pass);
        }
    }
}

impl Gate for StepsOnly {
    fn push(&mut self, record: &Record, pass: Pass) {
        self.exit.allowance.follow(record);
        self.exit.allowance_of_slow.follow(record);
        if matches!(record.event, Event::ProcessEnd(_)) {
            if let Some(mut process) = self.processes.remove(&record.process) {
                process.release(&mut self.exit, pass);
            }
            return pass(record, Verdict::Kept);
        }
        self.processes.entry(record.process).or_default().push(record, &mut self.exit, pass);
        if self.exit.held > MAX_HELD {
            self.give_up_largest(pass);
        }
    }

    fn flush(&mut self, pass: Pass) {
        self.processes.values_mut().for_each(|process| process.release(&mut self.exit, pass));
    }

    fn note(&self) -> Option<String> {
        let Exit { slow_but_reduced, left_out, .. } = self.exit;
        (slow_but_reduced + left_out > 0).then(|| {
            let [reduced, left_out] = [slow_but_reduced, left_out].map(HumanCount);
            format!(
                "over the span budget, or too large to hold: slow steps reduced to their totals: \
                 {reduced}; steps and requests left out: {left_out}"
            )
        })
    }
}

impl Process {
    fn push(&mut self, record: &Record, exit: &mut Exit, pass: Pass) {
        let Record { event, links, .. } = record;
        match event {
            Event::Range(range) if range.kind == RangeKind::Frame => {
                return pass(record, Verdict::LeftOut);
            }
            Event::Range(_) => {
                let own = links.owners.innermost().and_then(|owner| owner.candidate.as_ref());
                if let Some(candidate) = own.filter(|it| it.id == links.id) {
                    let content = candidate.is(candidate.likely_step()).then(Vec::new);
                    let (range, ending) = (record.clone(), Vec::new());
                    self.open.insert(links.id, Step { range, ending, content, is_slow: false });
                    return;
                }
            }
            Event::RangeEnd(_) => {
                if let Some(step) = links.range.and_then(|id| self.open.get_mut(&id)) {
                    return step.ending.push(record.clone());
                }
            }
            Event::RangeSummary(summary) => {
                if let Some(mut step) = links.range.and_then(|id| self.open.remove(&id)) {
                    step.ending.push(record.clone());
                    return self.end(step, summary, exit, pass);
                }
            }
            Event::Call(call) if !Detail::Steps.shows(call, links) => {
                return pass(record, Verdict::LeftOut);
            }
            Event::Process(_)
            | Event::Thread(_)
            | Event::Agent(_)
            | Event::Clock(_)
            | Event::Pause(_)
            | Event::Loss(_)
            | Event::Gap(_)
            | Event::Wait(_) => return pass(record, Verdict::Kept),
            _ => {}
        }
        let step = links.range.map(|range| match event {
            Event::RangeSummary(_) => self.step_of.remove(&range).unwrap_or(range),
            _ => self.step_of.get(&range).copied().unwrap_or(range),
        });
        let content = step.and_then(|id| Some((id, self.open.get_mut(&id)?.content.as_mut()?)));
        let Some((step, content)) = content else { return exit.outside_steps(record, pass) };
        if matches!(event, Event::Range(_)) {
            self.step_of.insert(links.id, step);
        }
        content.push(record.clone());
        exit.held += 1;
    }

    fn end(&mut self, mut step: Step, summary: &RangeSummary, exit: &mut Exit, pass: Pass) {
        let Some(candidate) = &summary.owner.candidate else { return exit.send(step, false, pass) };
        if let Some(own) = &summary.step {
            step.is_slow = self.durations.is_slow(candidate.family.clone(), own.time.duration());
        }
        if is_request(&step.range) || candidate.is_step() == Some(true) {
            exit.send(step, true, pass);
        } else {
            // What waits here cannot be given up later, so it must leave room for the open steps.
            if !step.is_slow || exit.held > MAX_HELD / 2 {
                exit.reduce(&mut step, pass);
            }
            self.undecided.push(candidate, step, |step, own, found| {
                exit.send(step, own.is(found), pass);
            });
        }
        // A recording is never flushed.
        self.ended += 1;
        if self.ended.is_power_of_two() {
            self.release(exit, pass);
        }
    }

    fn release(&mut self, exit: &mut Exit, pass: Pass) {
        self.undecided.release(|step, own, found| exit.send(step, own.is(found), pass));
    }
}

impl Exit {
    fn send(&mut self, mut step: Step, is_step: bool, pass: Pass) {
        let process = step.range.process;
        let in_full = is_step && step.is_slow && self.allowance_of_slow.is_open(process);
        let verdict = if let Some(content) = step.content.take_if(|_| in_full) {
            self.held -= content.len();
            for record in [&step.range].into_iter().chain(&content) {
                self.allowance_of_slow.spend(process, cost(record, Detail::Steps));
                pass(record, Verdict::Kept);
            }
            Verdict::Slow
        } else if is_step && self.allowance.is_open(process) {
            self.keep(&step.range, pass);
            self.slow_but_reduced += u64::from(step.is_slow);
            if step.is_slow { Verdict::Reduced } else { Verdict::Kept }
        } else {
            self.left_out += u64::from(is_step);
            pass(&step.range, Verdict::LeftOut);
            Verdict::LeftOut
        };
        self.reduce(&mut step, pass);
        step.ending.iter().for_each(|record| pass(record, verdict));
    }

    fn reduce(&mut self, step: &mut Step, pass: Pass) {
        let content = step.content.take().unwrap_or_default();
        self.held -= content.len();
        content.iter().for_each(|record| self.outside_steps(record, pass));
    }

    fn outside_steps(&mut self, record: &Record, pass: Pass) {
        let Record { process, event, links } = record;
        let is_kept = match (event, links.range) {
            (Event::Range(_), _) if is_request(record) => {
                let has_room = self.allowance.is_open(*process);
                self.left_out += u64::from(!has_room);
                has_room && self.requests.insert((*process, links.id))
            }
            (Event::RangeEnd(_), Some(range)) => self.requests.contains(&(*process, range)),
            (Event::RangeSummary(_), Some(range)) => self.requests.remove(&(*process, range)),
            _ => false,
        };
        if is_kept { self.keep(record, pass) } else { pass(record, Verdict::LeftOut) }
    }

    fn keep(&mut self, record: &Record, pass: Pass) {
        self.allowance.spend(record.process, cost(record, Detail::Steps));
        pass(record, Verdict::Kept);
    }
}

/// Whether a range names a request that is sampled.
fn is_request(range: &Record) -> bool {
    let owner = range.links.owners.innermost();
    owner.is_some_and(|it| it.text != it.name && !RangeText::new(&it.text).requests.is_empty())
}
