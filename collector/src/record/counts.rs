//! What became of the records: those in equal those out, plus those filtered, plus those lost.

use std::collections::{BTreeMap, BTreeSet};

use super::{Event, Nanos, Operation, Record, Text};

/// Records that were made and did not reach us, or that we could not use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loss {
    /// Why, in a few words: `ring full`.
    pub cause: Text,
    /// How many.
    pub count: u64,
    /// When it was noticed.
    pub time: Nanos,
}

/// Says that a trace is not whole, where nobody can count what it lacks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gap {
    /// What is missing and why, as a sentence: `app.pftrace is cut off`.
    pub cause: Text,
    /// When it was noticed.
    pub time: Nanos,
}

/// The count of a process's records, or of a whole trace's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordCounts {
    /// Calls. Each of the polls that were folded into one record counts.
    pub calls: u64,
    /// Ranges and marks.
    pub markers: u64,
    /// Kernels.
    pub kernels: u64,
    /// Copies and fills.
    pub copies: u64,
    /// Allocations, releases, code objects, host callbacks, barriers, counter readings, samples,
    /// and records without times.
    pub others: u64,
    /// The kernels and copies that were joined to the call that launched them.
    pub linked: u64,
    /// Operations that were launched and never reported.
    pub unreported: u64,
    /// Launches, work and ranges that a live correlator stopped waiting for, to bound its memory.
    pub evicted: u64,
    /// Records whose times cannot be true.
    pub damaged: u64,
    /// Records that were made, and left out because they were not asked for.
    pub filtered: u64,
    /// Records that were lost, by cause.
    pub lost: BTreeMap<String, u64>,
    /// The cause of each [`Gap`].
    pub gaps: BTreeSet<String>,
}

impl RecordCounts {
    /// Counts a correlated record that goes to the sinks.
    pub fn count(&mut self, record: &Record) {
        self.damaged += u64::from(record.links.damage.is_some());
        match &record.event {
            Event::Call(call) => self.calls += call.count(),
            event if event.is_replay() => {}
            Event::Range(_) | Event::Mark(_) => self.markers += 1,
            Event::Work(work) => {
                self.linked += u64::from(record.links.launch.is_some());
                match work.operation {
                    Operation::Kernel(_) => self.kernels += 1,
                    Operation::Transfer(_) => self.copies += 1,
                }
            }
            Event::Unreported(missing) => self.unreported += u64::from(missing.count),
            Event::Loss(loss) => self.lose(&loss.cause, loss.count),
            Event::Gap(gap) => _ = self.gaps.insert(gap.cause.to_string()),
            other => self.others += u64::from(other.interval().is_some() || other.is_untimed()),
        }
    }

    /// A file may claim any count.
    fn lose(&mut self, cause: &str, count: u64) {
        let lost = self.lost.entry(cause.into()).or_default();
        *lost = lost.saturating_add(count);
    }

    /// The records that were passed to the sinks.
    pub fn records_out(&self) -> u64 {
        self.calls + self.markers + self.operations() + self.others
    }

    /// The records that were lost on the way.
    pub fn records_lost(&self) -> u64 {
        self.lost.values().fold(0, |all, count| all.saturating_add(*count))
    }

    /// Kernels and copies.
    pub fn operations(&self) -> u64 {
        self.kernels + self.copies
    }

    /// The counts under the names that they have in outputs. Causes of loss are in `lost`.
    pub fn counts(&self) -> [(&'static str, u64); 13] {
        [
            (
                "records_in",
                (self.records_out() + self.filtered).saturating_add(self.records_lost()),
            ),
            ("records_out", self.records_out()),
            ("records_filtered", self.filtered),
            ("records_lost", self.records_lost()),
            ("calls", self.calls),
            ("markers", self.markers),
            ("kernels", self.kernels),
            ("copies", self.copies),
            ("others", self.others),
            ("linked", self.linked),
            ("unreported", self.unreported),
            ("evicted", self.evicted),
            ("damaged", self.damaged),
        ]
    }
}

impl std::ops::AddAssign<&RecordCounts> for RecordCounts {
    fn add_assign(&mut self, other: &RecordCounts) {
        self.calls += other.calls;
        self.markers += other.markers;
        self.kernels += other.kernels;
        self.copies += other.copies;
        self.others += other.others;
        self.linked += other.linked;
        self.unreported += other.unreported;
        self.evicted += other.evicted;
        self.damaged += other.damaged;
        self.filtered += other.filtered;
        self.gaps.extend(other.gaps.iter().cloned());
        for (cause, count) in &other.lost {
            self.lose(cause, *count);
        }
    }
}
