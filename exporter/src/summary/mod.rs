//! The first answers about a trace: where the time went, and whether the trace can be trusted.
//!
//! ```
//! use rocspan::summary::{Layout, SummarySink};
//! use rocspan::recording::Recording;
//!
//! let mut sink = SummarySink::default();
//! Recording::open(&["../examples/recording"])?.play(&mut sink)?;
//! let summary = sink.into_summary();
//! assert_eq!(summary.kernels.iter().map(|kernel| kernel.calls).sum::<u64>(), 36);
//! assert!(summary.trust.doubts.is_empty());
//! println!("{}", summary.text(Layout::default()));
//! # Ok::<(), rocspan::sink::SinkError>(())
//! ```

mod baseline;
mod calls;
mod collectives;
mod copies;
mod counters;
mod durations;
mod gaps;
mod graphs;
mod host_log;
mod idle;
mod model;
mod operators;
mod process;
mod ranges;
mod samples;
mod source_lines;
mod steps;
mod stuck;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod thread_traces;
mod trust;
mod usage;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use baseline::*;
use calls::Calls;
use collectives::CollectiveTable;
use copies::Copies;
use counters::Counters;
pub use model::*;
use operators::Operators;
use process::ProcessState;
use ranges::Ranges;
use rocspan_collector::classify::is_synchronisation;
use rocspan_collector::record::{Event, Kernel, Operation, ProcessKey, RangeKind, Record};
use rocspan_collector::sink::{Report, Sink, SinkError};
use samples::SampleCounts;
use source_lines::LineTable;
use table::{Nothing, Table};
pub use text::{Layout, harmless};
use thread_traces::Waves;

use crate::kernel_name::KernelName;

/// How many idle gaps a summary lists.
const GAPS: usize = 100;

/// Sums records up as they come, in bounded memory.
#[derive(Default)]
pub struct SummarySink {
    kernels: Table,
    waits: Table,
    calls: Calls,
    ranges: Ranges,
    operators: Operators,
    collectives: CollectiveTable,
    lines: LineTable,
    copies: Copies,
    counters: Counters,
    waves: Waves,
    samples: SampleCounts,
    processes: BTreeMap<ProcessKey, ProcessState>,
    /// What is known of the processes that have ended.
    ended: Summary,
    /// One of those has ranges whose work cannot be known.
    has_unknown_ranges: bool,
    is_brief: bool,
    has_frames: bool,
}

impl SummarySink {
    /// One for a run that may last for days. It gathers only what [`Summary::brief`] prints.
    pub fn live() -> Self {
        Self { is_brief: true, ..Self::default() }
    }

    /// One that lists Python frames among the ranges too.
    pub fn with_frames() -> Self {
        Self { has_frames: true, ..Self::default() }
    }

    /// The summary of all that was written. Processes are counted once they have ended, as all
    /// have when the correlator is finished.
    pub fn into_summary(mut self) -> Summary {
        self.ended.trust.list_doubts();
        self.ended.stuck.sort_by_key(|it| Reverse(it.waited_ns));
        self.ended.gpus.sort_by_key(|gpu| gpu.place.rank);
        self.ended.steps.sort_by_key(|steps| steps.rank);
        self.ended.graphs.sort_by_key(|graph| Reverse(graph.time.total_ns));
        self.ended.stragglers.sort_by_key(|it| Reverse(it.late_ns));
        // One kernel may have been recorded both mangled and not.
        let kernels = self.kernels.renamed(|name| KernelName::new(name).full);
        let errors = [&kernels, &self.waits].map(Table::percentile_error);
        let more_errors = [self.ranges.percentile_error(), self.calls.0.percentile_error()];
        Summary {
            percentile_error: errors.into_iter().chain(more_errors).fold(0.0, f64::max),
            kernels: kernels.rows(|timings, _| timings),
            calls: self.calls.rows(),
            ranges: self.ranges.rows(!self.has_unknown_ranges),
            operators: self.operators.rows(!self.has_unknown_ranges),
            synchronisation: self.waits.rows(|timings, _| timings),
            collectives: self.collectives.rows(),
            without_source_line: self.lines.without_line(),
            source_lines: self.lines.rows(),
            copies: self.copies.rows(),
            counters: self.counters.rows(),
            thread_traces: self.waves.into_totals(),
            samples: self.samples.into_samples(),
            ..self.ended
        }
    }

    fn take(&mut self, record: &Record) {
        match &record.event {
            Event::Work(work) | Event::UntimedKernel(work) => {
                if let Operation::Kernel(kernel) = &work.operation {
                    self.kernels.add(&kernel.name, work.time.usable_duration(), Nothing);
                }
            }
            Event::ProcessEnd(end) => {
                let state = self.processes.remove(&record.process).unwrap_or_default();
                self.has_unknown_ranges |= !state.knows_work_of_ranges(&end.account);
                state.end(&end.account, &mut self.ended);
                self.ended.idle_gaps.sort_by_key(|gap| Reverse(gap.duration_ns));
                return self.ended.idle_gaps.truncate(GAPS);
            }
            _ => {}
        }
        if !self.is_brief {
            self.take_details(record);
        }
        let new = if self.is_brief { ProcessState::brief } else { ProcessState::default };
        self.processes.entry(record.process).or_insert_with(new).take(record);
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn take_details(&mut self, Record { process, event, links }: &Record) {
        match event {
            Event::Work(work) | Event::UntimedKernel(work) => {
                self.operators.work(*process, work, links);
                self.collectives.add(work, links);
                self.lines.add(work);
                match &work.operation {
                    Operation::Kernel(Kernel { name, counters, .. }) => {
                        counters.iter().for_each(|it| self.counters.add(it, Some(name)));
                    }
                    Operation::Transfer(copy) => self.copies.add(copy, work.time.usable_duration()),
                }
            }
            Event::Call(call) => {
                self.calls.add(call);
                if is_synchronisation(call, links) {
                    self.waits.add(&call.name, call.time.usable_duration(), Nothing);
                }
            }
            Event::RangeSummary(range) => {
                if range.kind() == RangeKind::Operator {
                    self.operators.end(*process, range);
                }
                match range.kind() {
                    RangeKind::Frame if !self.has_frames => {}
                    RangeKind::Replay => {}
                    RangeKind::Annotation | RangeKind::Operator | RangeKind::Frame => {
                        self.ranges.add(range)
                    }
                }
            }
            Event::Counter(counter) => self.counters.add(&counter.reading, None),
            Event::ThreadTrace(trace) => self.waves.add(trace),
            Event::Sample(sample) => self.samples.add(sample),
            Event::Process(_)
            | Event::Thread(_)
            | Event::Agent(_)
            | Event::Clock(_)
            | Event::Range(_)
            | Event::RangeEnd(_)
            | Event::Mark(_)
            | Event::HostCallback(_)
            | Event::Barrier(_)
            | Event::Memory(_)
            | Event::CodeObject(_)
            | Event::SideFile(_)
            | Event::Pause(_)
            | Event::Loss(_)
            | Event::Gap(_)
            | Event::Wait(_)
            | Event::Pending(_)
            | Event::ThreadEnd(_)
            | Event::Unreported(_)
            | Event::ProcessEnd(_) => {}
        }
    }
}

impl Sink for SummarySink {
    fn write(&mut self, records: &[Record]) -> Result<(), SinkError> {
        records.iter().for_each(|record| self.take(record));
        Ok(())
    }

    /// The report's notes are the lines of the summary's short form.
    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        let text = self.into_summary().brief(Layout::default());
        Ok(Report { notes: text.lines().map(Into::into).collect(), ..Report::default() })
    }
}
