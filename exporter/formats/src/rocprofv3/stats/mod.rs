//! rocprofv3's statistics of one process: its `*_stats.csv` files, the `summary` of its JSON, and
//! the text that `-S` prints.

mod csv;
mod tally;
mod text;

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use regex::Regex;
use rocspan_collector::record::Text;
use serde_json::{Value, json};
use tally::Tally;

use super::files::with_ending;
use super::rows::Row;
use super::tables::Table;
use super::vocabulary;

/// Which statistics to write. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// `NAME_kernel_stats.csv` and its like.
    pub files: bool,
    /// In the text, a table of all domains together.
    pub summary: bool,
    /// In the text, a table for each domain.
    pub per_domain: bool,
    /// In the text, a table for the domains whose whole names each of these matches.
    pub groups: Vec<Regex>,
    /// What the text's times count.
    pub unit: TimeUnit,
    /// The text goes to `NAME_this.txt`, and not to the sink's [printer](super::Rocprofv3Sink::printing).
    pub text_file: Option<String>,
}

/// A unit of the times in a summary.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TimeUnit {
    /// `sec`.
    Seconds,
    /// `msec`.
    Milliseconds,
    /// `usec`.
    Microseconds,
    /// `nsec`.
    #[default]
    Nanoseconds,
}

impl TimeUnit {
    /// Its word, and how many nanoseconds it has.
    fn facts(self) -> (&'static str, u32) {
        match self {
            Self::Seconds => ("sec", 1_000_000_000),
            Self::Milliseconds => ("msec", 1_000_000),
            Self::Microseconds => ("usec", 1000),
            Self::Nanoseconds => ("nsec", 1),
        }
    }
}

impl Statistics {
    /// Whether any is asked for.
    pub fn is_on(&self) -> bool {
        self.files || self.has_text()
    }

    /// Whether a summary is asked for.
    pub fn has_text(&self) -> bool {
        self.summary || self.per_domain || !self.groups.is_empty()
    }

    /// Whether any goes to a file.
    pub fn has_files(&self) -> bool {
        self.files || self.has_text() && self.text_file.is_some()
    }

    /// The file of the text, if it has one.
    pub(super) fn text_path(&self, prefix: &Path) -> Option<PathBuf> {
        let name = self.text_file.as_ref().filter(|_| self.has_text())?;
        let ending = if name.ends_with(".txt") { "" } else { ".txt" };
        Some(with_ending(prefix, &format!("{name}{ending}")))
    }

    /// Its part of a JSON file's `metadata.config`.
    pub(super) fn config(&self) -> Value {
        let groups: Vec<_> = self.groups.iter().map(Regex::as_str).collect();
        json!({
            "stats": self.files, "summary": self.summary, "summary_per_domain": self.per_domain,
            "summary_groups": groups, "summary_unit": self.unit.facts().0,
            "summary_file": self.text_file.as_deref().unwrap_or("stderr"),
        })
    }
}

/// Each table that has statistics, in rocprofv3's order, with its domain and its file.
const DOMAINS: [(Table, &str, &str); 10] = [
    (Table::Hsa, "HSA_API", "hsa_api_stats.csv"),
    (Table::Hip, "HIP_API", "hip_api_stats.csv"),
    (Table::Markers, "MARKER_API", "marker_api_stats.csv"),
    (Table::Kernels, "KERNEL_DISPATCH", "kernel_stats.csv"),
    (Table::Copies, "MEMORY_COPY", "memory_copy_stats.csv"),
    (Table::Scratch, "SCRATCH_MEMORY", "scratch_memory_stats.csv"),
    (Table::Rccl, "RCCL_API", "rccl_api_stats.csv"),
    (Table::Allocations, "MEMORY_ALLOCATION", "memory_allocation_stats.csv"),
    (Table::Rocdecode, "ROCDECODE_API", "rocdecode_api_stats.csv"),
    (Table::Rocjpeg, "ROCJPEG_API", "rocjpeg_api_stats.csv"),
];
const DOMAINS_FILE: &str = "domain_stats.csv";

/// A program may give each range a text of its own. Once a domain's names take this many bytes,
/// new ones share the row [`OTHER_NAMES`].
const NAME_BYTES: usize = 16 << 20;
const OTHER_NAMES: &str = "(other names)";

/// All the CSV files that a set may have.
pub fn paths(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    let endings = DOMAINS.into_iter().map(|(.., file)| file).chain([DOMAINS_FILE]);
    endings.map(move |ending| with_ending(prefix, ending))
}

#[derive(Default)]
pub struct Stats {
    domains: [Domain; DOMAINS.len()],
    /// The rows that are not counted, since their times are not known or cannot be true.
    pub damaged: u64,
}

#[derive(Default)]
struct Domain {
    total: Tally,
    by_name: HashMap<Text, Tally>,
    name_bytes: usize,
}

impl Stats {
    pub fn add(&mut self, row: &Row<'_>) {
        let (name, time) = match row {
            Row::Call { head, call, .. } => (call.name.clone(), head.time),
            Row::Marker { head, message, .. } => (message.clone(), head.time),
            Row::Dispatch(dispatch) => (dispatch.shown.text.clone(), dispatch.head.time),
            Row::Copy { head, copy, .. } => {
                (vocabulary::direction(copy.direction).into(), head.time)
            }
            Row::Memory { head, memory } => (vocabulary::memory(memory).1.into(), head.time),
            _ => return,
        };
        let Some(index) = DOMAINS.iter().position(|(table, ..)| Some(*table) == row.table()) else {
            return;
        };
        let tally = match row {
            Row::Call { call, .. } if call.count() > 1 => {
                Some(Tally::of(call.count(), call.folded.ns.into()))
            }
            _ => time.end.checked_sub(time.start).map(|duration| Tally::of(1, duration)),
        };
        match tally.filter(|_| time.start != 0) {
            Some(tally) => self.domains[index].add(name, &tally),
            None => self.damaged += 1,
        }
    }

    /// Those that have rows, each with its name and its file's.
    fn domains(&self) -> impl Iterator<Item = (&'static str, &'static str, &Domain)> {
        let all = DOMAINS.into_iter().zip(&self.domains);
        all.filter(|(_, it)| it.total.count > 0).map(|((_, name, file), it)| (name, file, it))
    }

    /// A JSON file's `summary`.
    pub fn to_json(&self) -> Value {
        let domains = self.domains().map(|(name, _, domain)| {
            let mut names: Vec<_> = domain.rows().collect();
            names.sort_unstable_by_key(|(name, _)| *name);
            let names = names.iter().map(|(name, it)| json!({"key": name, "value": it.to_json()}));
            let mut stats = domain.total.to_json();
            stats["operations"] = names.collect();
            json!({"domain": name, "stats": stats})
        });
        domains.collect()
    }
}

impl Domain {
    fn add(&mut self, mut name: Text, tally: &Tally) {
        if !self.by_name.contains_key(&name) {
            if self.name_bytes > NAME_BYTES {
                name = OTHER_NAMES.into();
            } else {
                self.name_bytes += name.len() + size_of::<(Text, Tally)>();
            }
        }
        self.by_name.entry(name).or_default().join(tally);
        self.total.join(tally);
    }

    fn rows(&self) -> impl Iterator<Item = (&str, &Tally)> {
        self.by_name.iter().map(|(name, tally)| (name.as_str(), tally))
    }
}

/// The rows, the longest total first, each with its percentage of them all.
fn ranked<'a, N: Ord>(rows: impl Iterator<Item = (N, &'a Tally)>) -> Vec<(N, &'a Tally, f64)> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable_by(|(a, of_a), (b, of_b)| of_b.sum.cmp(&of_a.sum).then_with(|| a.cmp(b)));
    let whole = rows.iter().map(|(_, tally)| tally.sum as f64).sum::<f64>().max(1.0);
    rows.into_iter().map(|(name, it)| (name, it, it.sum as f64 / whole * 100.0)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_without_end_share_a_row() {
        let mut domain = Domain::default();
        (0..40).for_each(|n| {
            domain.add(format!("{n}{}", "x".repeat(1 << 20)).as_str().into(), &Tally::of(1, 5))
        });
        assert_eq!(domain.by_name.len(), 17);
        assert_eq!((domain.total.sum, domain.by_name[&OTHER_NAMES.into()].count), (200, 24));
    }
}
