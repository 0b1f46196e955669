//! Gives each process to the sink of the file that its name asks for.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use rocspan_collector::record::{Event, Process, ProcessKey, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::{Placing, Template};
use crate::output_file::{OutputFile, numbered};

/// So many files stay open after their processes have ended, in case another has their name.
const MAX_IDLE: usize = 16;

type Open = dyn Fn(OutputFile) -> Result<Box<dyn Sink>, SinkError> + Send;

/// One sink for each file. Processes for which the template gives one name share a file.
pub struct ByName {
    template: Template,
    placing: Placing,
    open: Box<Open>,
    /// The oldest first, each under the name that the template gave.
    sinks: Vec<(PathBuf, Box<dyn Sink>)>,
    running: BTreeMap<ProcessKey, PathBuf>,
    /// How many files each name has had.
    uses: BTreeMap<PathBuf, u32>,
    report: Report,
    /// What the files that are closed hold, if their sinks say.
    stored: Option<u64>,
}

impl ByName {
    /// `open` makes the sink of one file.
    pub fn new(
        template: Template,
        placing: Placing,
        open: impl Fn(OutputFile) -> Result<Box<dyn Sink>, SinkError> + Send + 'static,
    ) -> io::Result<Self> {
        template.scratch_file()?;
        let (sinks, running, uses, report) = Default::default();
        Ok(Self {
            template,
            placing,
            open: Box::new(open),
            sinks,
            running,
            uses,
            report,
            stored: Some(0),
        })
    }

    fn sink_of(&mut self, first: &Record) -> Result<&mut dyn Sink, SinkError> {
        let name = self.running.entry(first.process).or_insert_with(|| match &first.event {
            Event::Process(process) => self.template.fill(process),
            _ => self.template.fill(&Process::default()),
        });
        let index = match self.sinks.iter().position(|(known, _)| known == name) {
            Some(index) => index,
            None => {
                let uses = self.uses.entry(name.clone()).or_default();
                *uses += 1;
                let file = self.placing.open(&numbered(name, *uses))?;
                self.sinks.push((name.clone(), (self.open)(file)?));
                self.sinks.len() - 1
            }
        };
        Ok(&mut *self.sinks[index].1)
    }

    fn close_idle(&mut self, keep: usize) -> Result<(), SinkError> {
        while self.sinks.len() > self.running.len() + keep {
            let is_idle = |(name, _): &(PathBuf, _)| !self.running.values().any(|it| it == name);
            let Some(oldest) = self.sinks.iter().position(is_idle) else { break };
            self.sinks[oldest].1.flush()?;
            let (_, sink) = self.sinks.remove(oldest);
            self.stored = [self.stored, sink.stored()].into_iter().sum();
            self.report += sink.finish()?;
        }
        Ok(())
    }
}

impl Sink for ByName {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        for run in records.chunk_by(|one, next| one.process == next.process) {
            self.sink_of(&run[0])?.write(run)?;
            if let Some(Record { event: Event::ProcessEnd(_), process, .. }) = run.last() {
                self.running.remove(process);
                self.close_idle(MAX_IDLE)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), SinkError> {
        self.sinks.iter_mut().try_for_each(|(_, sink)| sink.flush())
    }

    fn stored(&self) -> Option<u64> {
        self.sinks.iter().map(|(_, sink)| sink.stored()).chain([self.stored]).sum()
    }

    fn finish(mut self: Box<Self>) -> Result<Report, SinkError> {
        self.running.clear();
        self.close_idle(0)?;
        if let [first, _, _, _, ..] = &self.report.written[..] {
            let more = self.report.written.len() - 1;
            self.report.written = vec![format!("{first} and {more} more like it")];
        }
        Ok(self.report)
    }
}
