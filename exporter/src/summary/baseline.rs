//! What got slower or faster since another trace.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::model::{OTHER_NAMES, Summary};
use crate::range_name::without_numbers;
use crate::record::Process;

/// The row for the kernels together, which shows what a renamed kernel would hide.
const ALL_KERNELS: &str = "(all kernels)";

/// What a comparison needs of a summary. It can be read from a summary's JSON.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Baseline {
    kernels: Vec<Entry>,
    ranges: Vec<Entry>,
    trust: Caveats,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Caveats {
    doubts: Vec<String>,
    filters: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Entry {
    name: String,
    calls: u64,
    mean_ns: Option<f64>,
    #[serde(default)]
    gpu_ns: u64,
}

/// When a change counts as one.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Threshold {
    /// By how many percent the time for each call must differ.
    pub percent: f64,
    /// How many percent of all kernels' time, or of the longest range's, the name must take.
    pub min_share_percent: f64,
}

/// What is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// A kernel's duration.
    Kernel,
    /// A range's duration on the host.
    Range,
    /// The duration of the GPU work that a range launched.
    RangeGpu,
}

/// One name in two traces.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// What is compared.
    pub measure: Measure,
    /// The kernel or range.
    pub name: String,
    /// How often the baseline has it.
    pub old_calls: u64,
    /// How often the new trace has it.
    pub new_calls: u64,
    /// Its mean in the baseline, or 0.
    pub old_mean_ns: f64,
    /// Its mean in the new trace, or 0.
    pub new_mean_ns: f64,
    /// By how many percent the mean grew, if both traces have one.
    pub change_percent: Option<f64>,
}

/// Two traces side by side. Each list has the change that weighs most first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    /// What counted as a change.
    pub threshold: Threshold,
    /// What takes longer by more than the threshold.
    pub slower: Vec<Change>,
    /// What takes less time by more than the threshold.
    pub faster: Vec<Change>,
    /// What both traces have, and is neither.
    pub unchanged: Vec<Change>,
    /// What only the new trace has.
    pub added: Vec<Change>,
    /// What only the baseline has.
    pub removed: Vec<Change>,
}

/// Calls and nanoseconds, by name.
type Sums = BTreeMap<String, (u64, f64)>;

impl From<&Summary> for Baseline {
    fn from(summary: &Summary) -> Self {
        let entry = |it: &super::Timings, gpu_ns| Entry {
            name: it.name.clone(),
            calls: it.calls,
            mean_ns: it.mean_ns,
            gpu_ns,
        };
        Self {
            kernels: summary.kernels.iter().map(|kernel| entry(kernel, 0)).collect(),
            ranges: summary
                .ranges
                .iter()
                .map(|range| entry(&range.host, range.gpu_ns.unwrap_or(0)))
                .collect(),
            trust: Caveats {
                doubts: summary.trust.doubts.clone(),
                filters: summary.trust.filters.clone(),
            },
        }
    }
}

/// A trace and its baseline were filtered in different ways.
#[derive(Debug, thiserror::Error)]
#[error("the baseline keeps {baseline}, and the trace {trace}: give both the same filters")]
pub struct FilterMismatch {
    /// What the baseline keeps, in words.
    pub baseline: String,
    /// What the trace keeps.
    pub trace: String,
}

/// Each filter once, however often it was applied. A dump is a whole trace of a shorter time.
fn applied(filters: &BTreeSet<String>) -> BTreeSet<&str> {
    let each = filters.iter().flat_map(|filters| filters.split("; "));
    each.filter(|filter| !filter.starts_with(Process::DUMP_FILTER)).collect()
}

impl Baseline {
    /// What is wrong with its trace, in words.
    pub fn doubts(&self) -> &[String] {
        &self.trust.doubts
    }

    /// Fails if `new` was filtered in another way, which would look like a change of speed.
    pub fn check_filters(&self, new: &Summary) -> Result<(), FilterMismatch> {
        let filters = [&self.trust.filters, &new.trust.filters].map(applied);
        // A trace without records may have no process to say what was asked for.
        if filters[0] == filters[1] || new.trust.records == 0 {
            return Ok(());
        }
        let [old, new] = filters.map(|filters| match filters.is_empty() {
            true => "everything".into(),
            false => Vec::from_iter(filters).join("; "),
        });
        Err(FilterMismatch { baseline: old, trace: new })
    }

    fn range_names(&self) -> BTreeSet<&str> {
        self.ranges.iter().map(|range| range.name.as_str()).collect()
    }

    /// The ranges that match a pattern in `folded`, such as `step N`, count under that.
    fn sums(&self, measure: Measure, folded: &BTreeSet<String>) -> Sums {
        let mut sums = Sums::new();
        let entries = if measure == Measure::Kernel { &self.kernels } else { &self.ranges };
        for Entry { name, calls, mean_ns, gpu_ns } in entries {
            let family = Some(without_numbers(name))
                .filter(|it| measure != Measure::Kernel && folded.contains(it.as_str()));
            let ns = match measure {
                Measure::RangeGpu => *gpu_ns as f64,
                _ => mean_ns.unwrap_or(0.0) * *calls as f64,
            };
            let sum = sums.entry(family.unwrap_or_else(|| name.clone())).or_default();
            *sum = (sum.0.saturating_add(*calls), sum.1 + ns);
        }
        sums.retain(|_, (calls, ns)| *calls > 0 && *ns > 0.0);
        sums
    }
}

impl Comparison {
    /// Compares the time for each call, so that runs of different lengths can be compared.
    pub fn new(old: &Baseline, new: &Summary, threshold: Threshold) -> Self {
        let new = Baseline::from(new);
        // Steps 9 to 11 of one run are compared with steps 20 to 25 of another.
        let unmatched = &old.range_names() ^ &new.range_names();
        let folded = unmatched.into_iter().map(without_numbers).collect();
        let mut all = Self { threshold, ..Self::default() };
        for measure in [Measure::Kernel, Measure::Range, Measure::RangeGpu] {
            all.add(measure, old.sums(measure, &folded), new.sums(measure, &folded));
        }
        let weight = |it: &Change| {
            (it.new_mean_ns - it.old_mean_ns).abs() * it.new_calls.max(it.old_calls) as f64
        };
        let Self { slower, faster, unchanged, added, removed, .. } = &mut all;
        for list in [slower, faster, unchanged, added, removed] {
            list.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        }
        all
    }

    /// How many measures both traces have.
    pub fn compared(&self) -> usize {
        self.slower.len() + self.faster.len() + self.unchanged.len()
    }

    fn add(&mut self, measure: Measure, mut old: Sums, mut new: Sums) {
        let sum = |sums: &Sums| {
            sums.values().fold((0u64, 0.0), |all, it| (all.0.saturating_add(it.0), all.1 + it.1))
        };
        let (old_all, new_all) = (sum(&old), sum(&new));
        // Ranges nest, so their sum means nothing.
        let whole = match measure {
            Measure::Kernel => old_all.1.max(new_all.1),
            _ => old.values().chain(new.values()).map(|(_, ns)| *ns).fold(0.0, f64::max),
        };
        let is_same_job = old_all.0 == new_all.0 && old_all.0 > 0;
        if measure == Measure::Kernel && is_same_job && !old.keys().eq(new.keys()) {
            old.insert(ALL_KERNELS.into(), old_all);
            new.insert(ALL_KERNELS.into(), new_all);
        }
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for name in names.into_iter().filter(|name| *name != OTHER_NAMES) {
            let [(old_calls, old_ns), (new_calls, new_ns)] =
                [&old, &new].map(|sums| sums.get(name).copied().unwrap_or_default());
            let old_mean_ns = old_ns / old_calls.max(1) as f64;
            let new_mean_ns = new_ns / new_calls.max(1) as f64;
            let change_percent = (old_calls > 0 && new_calls > 0)
                .then(|| (new_mean_ns - old_mean_ns) * 100.0 / old_mean_ns);
            let matters = old_ns.max(new_ns) * 100.0 >= whole * self.threshold.min_share_percent;
            let list = match change_percent {
                None if old_calls == 0 => &mut self.added,
                None => &mut self.removed,
                Some(by) if matters && by > self.threshold.percent => &mut self.slower,
                Some(by) if matters && by < -self.threshold.percent => &mut self.faster,
                Some(_) => &mut self.unchanged,
            };
            list.push(Change {
                measure,
                name: name.clone(),
                old_calls,
                new_calls,
                old_mean_ns,
                new_mean_ns,
                change_percent,
            });
        }
    }
}
