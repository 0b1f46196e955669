//! Chooses records by kind, name, range and time. It works on correlated records, so a choice
//! means the same for a live program and for a recording.
//!
//! ```
//! use rocspan_collector::filter::{Filter, Selection};
//! use rocspan_collector::live::Capture;
//! use rocspan_collector::record::{Event, Mark, Process, ProcessKey, Record};
//! use rocspan_collector::sink::Sink;
//!
//! let selection = Selection { kinds: Some(Capture::KERNELS), ..Selection::default() };
//! let mut filter = Filter::new(selection, Vec::new());
//! let events = [Event::Process(Box::<Process>::default()), Event::Mark(Mark::default())];
//! filter.write(&events.map(|event| Record::new(ProcessKey(0), event)))?;
//! assert!(matches!(filter.into_inner()[..], [Record { event: Event::Process(_), .. }]));
//! # Ok::<(), rocspan_collector::sink::SinkError>(())
//! ```

mod calls;
mod matcher;
mod selection;

pub use calls::{CallNames, UnknownCall};
use matcher::{Matcher, Verdict};
pub use selection::{Patterns, Selection, window_on_clock};

use crate::correlate::relink::Relinker;
use crate::record::{Event, Nanos, ProcessEnd, Record, RecordCounts};
use crate::sink::{Report, Sink, SinkError};

/// Gives a sink the records that a [`Selection`] asks for, with their links mended.
pub struct Filter<S> {
    sink: S,
    /// `None` if every record is asked for.
    stages: Option<(Matcher, Relinker)>,
}

impl<S: Sink> Filter<S> {
    /// Stands in front of `sink`.
    pub fn new(selection: Selection, sink: S) -> Self {
        let mut relinker = match selection.may_drop_work_of_kept_calls() {
            true => Relinker::of_any_records(),
            false => Relinker::of_whole_launches(),
        };
        relinker.keep_ids(selection.keeps_ids);
        Self {
            sink,
            stages: (!selection.is_everything()).then(|| (Matcher::new(selection), relinker)),
        }
    }

    /// Replaces the account of a stream that has ended by that of what was kept of it.
    pub fn amend(&self, account: &mut RecordCounts) {
        if let Some((_, relinker)) = &self.stages {
            account.clone_from(relinker.account());
        }
    }

    /// The sink, which has every record once all processes have ended.
    pub fn into_inner(self) -> S {
        self.sink
    }
}

impl<S: Sink> Sink for Filter<S> {
    fn starts_at(&mut self, start: Nanos) {
        let mut kept_from = start;
        if let Some((matcher, _)) = &mut self.stages {
            matcher.origin = Some(start);
            kept_from = start.max(matcher.window().start);
        }
        self.sink.starts_at(kept_from);
    }

    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        let Some((matcher, relinker)) = &mut self.stages else { return self.sink.write(records) };
        for record in records {
            match (matcher.verdict(record), &record.event) {
                (_, Event::Process(process)) => {
                    let (filter, start) = (matcher.selection.to_string(), matcher.window().start);
                    let event = Event::Process(Box::new(process.filtered(&filter, start)));
                    relinker.keep(&Record { event, ..record.clone() });
                }
                (_, Event::ProcessEnd(end)) => {
                    let time = end.time.min(matcher.window().end);
                    relinker.end(record.process, &ProcessEnd { time, ..(**end).clone() });
                }
                (Verdict::Keep, _) => relinker.keep(record),
                (Verdict::Skip, _) => relinker.skip(record),
                (Verdict::Defer, _) => relinker.defer(record),
            }
        }
        relinker.drain(&mut self.sink)
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        match &mut self.stages {
            Some((_, relinker)) => relinker.flush(&mut self.sink),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Interval;

    struct Start(Option<Nanos>);

    impl Sink for Start {
        fn starts_at(&mut self, start: Nanos) {
            self.0 = Some(start);
        }

        fn write(&mut self, _: &[Record]) -> Result<(), SinkError> {
            Ok(())
        }

        fn finish(self: Box<Self>) -> Result<Report, SinkError> {
            Ok(Report::default())
        }
    }

    #[test]
    fn the_sink_learns_where_the_kept_records_start() {
        for (window, expected) in [(None, 100), (Some(Interval::new(20, 50)), 120)] {
            let mut filter = Filter::new(Selection { window, ..Selection::default() }, Start(None));
            filter.starts_at(100);
            assert_eq!(filter.into_inner().0, Some(expected));
        }
    }
}
