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
mod copies;
mod durations;
mod gaps;
mod host_log;
mod model;
mod process;
mod ranges;
mod samples;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod trust;
mod usage;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use baseline::{Baseline, Change, Comparison, FilterMismatch, Measure, Threshold};
use copies::Copies;
pub use model::*;
use process::ProcessState;
use ranges::Ranges;
use rocspan_collector::classify::is_synchronisation;
use rocspan_collector::record::{Event, GpuTotals, Operation, ProcessKey, Record, Text};
use rocspan_collector::sink::{Report, Sink, SinkError};
use samples::SampleCounts;
use table::Table;
pub use text::{Layout, harmless};

use crate::kernel_name::KernelName;

/// How many idle gaps a summary lists.
const GAPS: usize = 100;

/// Sums records up as they come, in bounded memory.
#[derive(Default)]
pub struct SummarySink {
    kernels: Table,
    waits: Table,
    ranges: Ranges,
    copies: Copies,
    samples: SampleCounts,
    processes: BTreeMap<ProcessKey, ProcessState>,
    /// What is known of the processes that have ended.
    ended: Summary,
    live: bool,
}

impl SummarySink {
    /// One for a run that may last for days, which remembers less.
    pub fn live() -> Self {
        Self { ranges: Ranges::live(), live: true, ..Self::default() }
    }

    /// The summary of all that was written. Processes are counted once they have ended, as all
    /// have when the correlator is finished.
    pub fn into_summary(mut self) -> Summary {
        self.ended.trust.list_doubts();
        self.ended.gpus.sort_by_key(|gpu| gpu.place.rank);
        // One kernel may have been recorded both mangled and not.
        let kernels = self.kernels.renamed(|name| KernelName::new(name).full);
        let ranges = self.ranges.into_table();
        let errors = [&kernels, &ranges, &self.waits].map(Table::percentile_error);
        Summary {
            percentile_error: errors.into_iter().fold(0.0, f64::max),
            kernels: kernels.rows(|timings, _| timings),
            ranges: ranges.rows(ranges::row),
            synchronisation: self.waits.rows(|timings, _| timings),
            copies: self.copies.rows(),
            samples: self.samples.into_samples(),
            ..self.ended
        }
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn take(&mut self, record: &Record) {
        let mut kernel = |name: &Text, ns| self.kernels.add(name, ns, GpuTotals::default());
        match &record.event {
            Event::Work(work) => match &work.operation {
                Operation::Kernel(found) => kernel(&found.name, work.time.usable_duration()),
                Operation::Transfer(transfer) => {
                    self.copies.add(transfer, work.time.usable_duration())
                }
            },
            Event::UntimedKernel(work) => {
                if let Operation::Kernel(found) = &work.operation {
                    kernel(&found.name, None);
                }
            }
            Event::Call(call) if is_synchronisation(call, &record.links) => {
                self.waits.add(&call.name, call.time.usable_duration(), GpuTotals::default());
            }
            Event::RangeSummary(range) => self.ranges.add(range),
            Event::Sample(sample) => self.samples.add(sample),
            Event::ProcessEnd(end) => {
                let state = self.processes.remove(&record.process).unwrap_or_default();
                state.end(&end.account, &mut self.ended);
                self.ended.idle_gaps.sort_by_key(|gap| Reverse(gap.duration_ns));
                return self.ended.idle_gaps.truncate(GAPS);
            }
            Event::Process(_)
            | Event::Thread(_)
            | Event::Agent(_)
            | Event::Clock(_)
            | Event::Call(_)
            | Event::Range(_)
            | Event::RangeEnd(_)
            | Event::Mark(_)
            | Event::Memory(_)
            | Event::CodeObject(_)
            | Event::Counter(_)
            | Event::ThreadTrace(_)
            | Event::SideFile(_)
            | Event::Pause(_)
            | Event::Loss(_)
            | Event::Gap(_)
            | Event::Wait(_)
            | Event::Unreported(_) => {}
        }
        let new = if self.live { ProcessState::live } else { ProcessState::default };
        self.processes.entry(record.process).or_insert_with(new).take(record);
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
