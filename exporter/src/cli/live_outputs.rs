//! The outputs of a live trace.

use console::Term;
use rocspan::filter::Filter;
use rocspan::live::Outcome;
use rocspan::record::Record;
use rocspan::sink::{FanOut, Report, Sink, SinkError};
use rocspan::summary::{Layout, SummarySink};

use super::new_files::NewFiles;
use super::outputs::{Mode, Outputs};
use super::{closing, terminal};

/// Says at once when an output fails, since a job may run for days. It never fails itself, so the
/// records that have nowhere to go are still counted.
pub struct LiveOutputs {
    sinks: FanOut,
    failures_said: usize,
    summary: Option<SummarySink>,
}

impl LiveOutputs {
    pub fn open(
        outputs: &Outputs,
        stem: &str,
        has_summary: bool,
        new_files: &mut NewFiles,
    ) -> anyhow::Result<Self> {
        let summary = has_summary.then(SummarySink::live);
        Ok(Self { sinks: outputs.open(Mode::Live, stem, new_files)?, failures_said: 0, summary })
    }

    /// Finishes the outputs, and says how the tracing went. Returns whether none failed.
    pub fn close(filter: Filter<Self>, mut outcome: Outcome) -> bool {
        filter.amend(&mut outcome.account);
        let mut outputs = Box::new(filter.into_inner());
        if let Some(summary) = outputs.summary.take() {
            say_summary(summary);
        }
        outcome.notes.iter().for_each(closing::say);
        let failed = |error: String| Report { failures: vec![error], ..Report::default() };
        let mut report = outputs.finish().unwrap_or_else(|error| failed(error.to_string()));
        report.failures.append(&mut outcome.refusals);
        closing::report(&outcome.account, &report)
    }

    fn say_new_failures(&mut self) -> Result<(), SinkError> {
        let all = self.sinks.failures();
        for failure in &all[std::mem::replace(&mut self.failures_said, all.len())..] {
            closing::say(format_args!("{failure}; that output ends here, and the program goes on"));
        }
        Ok(())
    }
}

fn say_summary(summary: SummarySink) {
    let width = terminal::layout(&Term::stderr()).width - closing::PREFIX.len();
    let text = summary.into_summary().brief(Layout { width, ..Layout::default() });
    text.lines().filter(|line| !line.is_empty()).for_each(closing::say);
}

impl Sink for LiveOutputs {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        _ = self.sinks.write(records);
        if let Some(summary) = &mut self.summary {
            _ = summary.write(records);
        }
        self.say_new_failures()
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        _ = self.sinks.flush();
        self.say_new_failures()
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Box::new(self.sinks).finish()
    }
}
