//! Chooses records by kind, name, range and time. It works on correlated records, so a choice
//! means the same for a live program and for a recording.
//!
//! ```
//! use rocspan_collector::filter::{Filter, Selection};
//! use rocspan_collector::live::Capture;
//! use rocspan_collector::record::Event;
//! use rocspan_collector::recording::Inputs;
//!
//! let selection = Selection { kinds: Some(Capture::COPIES), ..Selection::default() };
//! let mut filter = Filter::new(selection, Vec::new());
//! Inputs::find(&["../examples/recording"])?.read(&|_| {})?.play(&mut filter, &|_| {})?;
//! let records = filter.into_inner();
//! assert_eq!(records.iter().filter(|it| matches!(it.event, Event::Work(_))).count(), 48);
//! # Ok::<(), rocspan_collector::sink::SinkError>(())
//! ```

mod calls;
mod judge;
mod selection;

pub use calls::{CallNames, UnknownCall};
use judge::{Judge, Verdict};
pub use selection::{Patterns, Selection};

use crate::correlate::relink::Relinker;
use crate::record::{Event, Nanos, ProcessEnd, Record, RecordCounts};
use crate::sink::{Report, Sink, SinkError};

/// Gives a sink the records that a [`Selection`] asks for, as a sound stream.
pub struct Filter<S> {
    sink: S,
    /// `None` if every record is asked for.
    choosing: Option<(Judge, Relinker)>,
}

impl<S: Sink> Filter<S> {
    /// Stands in front of `sink`.
    pub fn new(selection: Selection, sink: S) -> Self {
        let excerpt = match selection.parts_work_from_launches() {
            true => Relinker::of_any_records(),
            false => Relinker::of_whole_launches(),
        };
        Self {
            sink,
            choosing: (!selection.is_everything()).then(|| (Judge::new(selection), excerpt)),
        }
    }

    /// Replaces the account of a stream that has ended by that of what was kept of it.
    pub fn amend(&self, account: &mut RecordCounts) {
        self.choosing.iter().for_each(|(_, excerpt)| account.clone_from(excerpt.account()));
    }

    /// The sink, which has every record once all processes have ended.
    pub fn into_inner(self) -> S {
        self.sink
    }
}

impl<S: Sink> Sink for Filter<S> {
    fn starts_at(&mut self, start: Nanos) {
        self.choosing.iter_mut().for_each(|(judge, _)| judge.origin = Some(start));
    }

    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        let Some((judge, excerpt)) = &mut self.choosing else { return self.sink.write(records) };
        for record in records {
            match (judge.verdict(record), &record.event) {
                (_, Event::Process(process)) => {
                    let (filter, start) = (judge.selection.to_string(), judge.window().start);
                    let event = Event::Process(Box::new(process.filtered(&filter, start)));
                    excerpt.keep(&Record { event, ..record.clone() });
                }
                (_, Event::ProcessEnd(end)) => {
                    let time = end.time.min(judge.window().end);
                    excerpt.end(record.process, &ProcessEnd { time, ..(**end).clone() });
                }
                (Verdict::Keep, _) => excerpt.keep(record),
                (Verdict::Skip, _) => excerpt.skip(record),
                (Verdict::Defer, _) => excerpt.defer(record),
            }
        }
        excerpt.drain(&mut self.sink)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        match &mut self.choosing {
            Some((_, excerpt)) => excerpt.flush(&mut self.sink),
            None => self.sink.flush(),
        }
    }

    fn stored(&self) -> Option<u64> {
        self.sink.stored()
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Box::new(self.sink).finish()
    }
}
