//! Chooses the records that become spans, a whole step at a time.
//!
//! `steps_only` does so for the level `steps`, and `whole_steps` for a budget at any other. Both
//! draw on the `allowance` of spans a second.

mod allowance;
mod durations;
mod steps;
mod steps_only;
mod token_bucket;
mod whole_steps;

use std::num::NonZeroU32;

use rocspan_collector::record::Record;
use steps_only::StepsOnly;
use whole_steps::WholeSteps;

use super::Detail;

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

/// Stands between the records and the spans.
pub trait Gate: Send {
    /// Each record goes to `pass` once, after those that it is linked to and that are kept.
    fn push(&mut self, record: &Record, pass: Pass);

    /// Passes what need not be held any longer.
    fn flush(&mut self, _: Pass) {}

    /// A line for the report, if the budget has changed anything.
    fn note(&self) -> Option<String>;
}

/// `None` if every record passes.
pub fn gate(detail: Detail, per_second: Option<NonZeroU32>) -> Option<Box<dyn Gate>> {
    match detail {
        Detail::Steps => Some(Box::new(StepsOnly::new(per_second))),
        _ if per_second.is_some() => Some(Box::new(WholeSteps::new(per_second, detail))),
        _ => None,
    }
}
