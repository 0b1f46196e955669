//! Steps, and where their time went.

use std::sync::{Arc, OnceLock};

use super::{Interval, RecordId, Text};

/// An annotation that may be a step. A step is the annotation that repeats at the top, so the first
/// of a family is known to be one only later. The correlator decides by the end of the process.
#[derive(Debug, PartialEq)]
pub struct Candidate {
    /// Its range.
    pub id: RecordId,
    /// Its text without traceparents.
    pub name: Text,
    /// Its kind of step: `step N` for `step 17`.
    pub family: Text,
    /// The candidate around it, which is the step if both repeat.
    pub(crate) outer: Option<Arc<Candidate>>,
    pub(crate) repeats: OnceLock<bool>,
    /// It was begun by start, and its name does not say that it is a step.
    pub(crate) may_be_request: bool,
}

/// The step that something is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// It is in this one.
    In(&'a Candidate),
    /// It is in none.
    None,
    /// That is not yet known. [`Undecided`] keeps things until it is.
    Undecided,
}

impl Candidate {
    /// It and the candidates around it, the innermost first.
    pub fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |inner| inner.outer.as_deref())
    }

    /// Which of those is the step.
    pub fn step(&self) -> Step<'_> {
        self.outwards().fold(Step::None, |inner, candidate| match candidate.repeats.get() {
            Some(true) => Step::In(candidate),
            Some(false) => inner,
            None => Step::Undecided,
        })
    }

    /// Whether it is this one.
    pub fn is(&self, step: Option<&Self>) -> bool {
        step.is_some_and(|step| step.id == self.id)
    }

    /// Whether it is a step itself, once that is known.
    pub fn is_step(&self) -> Option<bool> {
        match self.step() {
            _ if self.repeats.get() == Some(&false) => Some(false),
            Step::In(step) => Some(step.id == self.id),
            Step::None => Some(false),
            Step::Undecided => None,
        }
    }

    /// Its step, or else the likeliest: the outermost that is known to repeat.
    pub fn likely_step(&self) -> Option<&Self> {
        self.outwards().filter(|it| it.repeats.get() == Some(&true)).last()
    }
}

/// Keeps things until it is known which step they are in.
///
/// Beyond `MAX` of them, the older half goes with [`Candidate::likely_step`].
pub struct Undecided<T, const MAX: usize = { 1 << 16 }> {
    waiting: Vec<(Arc<Candidate>, T)>,
    /// How many were left after the last look at them.
    left: usize,
}

impl<T, const MAX: usize> Default for Undecided<T, MAX> {
    fn default() -> Self {
        Self { waiting: Vec::new(), left: 0 }
    }
}

impl<T, const MAX: usize> Undecided<T, MAX> {
    /// Takes something that is in `candidate`. `pass` gets it, now or in a later call, with that
    /// candidate and its step.
    pub fn push(
        &mut self,
        candidate: &Arc<Candidate>,
        item: T,
        mut pass: impl FnMut(T, &Candidate, Option<&Candidate>),
    ) {
        if candidate.step() != Step::Undecided {
            return pass(item, candidate, candidate.likely_step());
        }
        self.waiting.push((candidate.clone(), item));
        if self.waiting.len() > MAX.min(2 * self.left) {
            self.release(pass);
        }
    }

    /// Passes on all that has been decided. After a process's end, that is all of the process's.
    pub fn release(&mut self, mut pass: impl FnMut(T, &Candidate, Option<&Candidate>)) {
        let decided = self.waiting.extract_if(.., |(it, _)| it.step() != Step::Undecided);
        decided.for_each(|(candidate, item)| pass(item, &candidate, candidate.likely_step()));
        if self.waiting.len() > MAX - MAX / 4 {
            let oldest = self.waiting.drain(..MAX / 2);
            oldest.for_each(|(candidate, item)| pass(item, &candidate, candidate.likely_step()));
        }
        self.left = self.waiting.len();
    }
}

/// The time of a step.
#[derive(Clone, Debug, PartialEq)]
pub struct StepTime {
    /// It ends when both the range and its work are over. Its length leaves out the time in which
    /// the step only waited for earlier work, so steps that follow one another add up to the run.
    pub time: Interval,
    /// The mean over the GPUs that it used, which adds up to that length.
    pub split: Split,
    /// Some of its work is known to be missing, or may be.
    pub is_partial: bool,
}

/// A stretch of one GPU's time. Each nanosecond is in the first part that fits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split {
    /// A kernel that is no collective ran, or a fill.
    pub compute_ns: u64,
    /// A collective ran.
    pub exposed_collective_ns: u64,
    /// A copy ran.
    pub exposed_copy_ns: u64,
    /// Something may have run that is not in the trace.
    pub unknown_ns: u64,
    /// Nothing ran.
    pub idle_ns: u64,
}

impl Split {
    /// The parts, each under its name in outputs.
    pub fn parts(self) -> [(&'static str, u64); 5] {
        [
            ("compute_ns", self.compute_ns),
            ("exposed_collective_ns", self.exposed_collective_ns),
            ("exposed_copy_ns", self.exposed_copy_ns),
            ("idle_ns", self.idle_ns),
            ("unknown_ns", self.unknown_ns),
        ]
    }

    /// The time in which anything is known to have run.
    pub fn busy_ns(self) -> u64 {
        self.compute_ns + self.exposed_collective_ns + self.exposed_copy_ns
    }
}
