//! What a comparison needs of a summary, as this release and earlier ones save it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::record::Process;
use crate::summary::{IdleCause, Steps, Summary, Timings};

/// What a comparison needs of a summary. It can be read from a summary's JSON.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Baseline {
    /// Earlier releases saved none.
    pub(super) steps: Option<Vec<Steps>>,
    pub(super) kernels: Vec<Entry>,
    pub(super) ranges: Vec<Range>,
    #[serde(default)]
    pub(super) gpus: Vec<Gpu>,
    #[serde(default)]
    pub(super) idle_gaps: Vec<Gap>,
    #[serde(default)]
    pub(super) copies: Vec<Entry>,
    #[serde(default)]
    pub(super) calls: Vec<Entry>,
    trust: Caveats,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Caveats {
    doubts: Vec<String>,
    filters: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Entry {
    pub name: String,
    pub calls: u64,
    #[serde(default)]
    pub total_ns: u64,
    pub mean_ns: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Range {
    #[serde(flatten)]
    pub host: Entry,
    pub kind: Option<String>,
    pub gpu_ns: Option<u64>,
    pub from_other_threads_ns: Option<u64>,
    #[serde(default)]
    pub nests: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Gpu {
    pub span_ns: u64,
    pub busy_ns: Option<u64>,
    pub idle_by_cause: Option<BTreeMap<IdleCause, u64>>,
    pub incomplete: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Gap {
    pub offset_ns: u64,
    pub duration_ns: u64,
    #[serde(default)]
    pub cause: IdleCause,
}

impl From<&Timings> for Entry {
    fn from(it: &Timings) -> Self {
        Self { name: it.name.clone(), calls: it.calls, total_ns: it.total_ns, mean_ns: it.mean_ns }
    }
}

impl From<&Summary> for Baseline {
    fn from(summary: &Summary) -> Self {
        let ranges = summary.ranges.iter().map(|it| Range {
            host: Entry::from(&it.host),
            kind: Some(it.kind.into()),
            gpu_ns: it.gpu_ns,
            from_other_threads_ns: it.from_other_threads_ns,
            nests: it.nests,
        });
        let gpus = summary.gpus.iter().map(|it| Gpu {
            span_ns: it.span_ns,
            busy_ns: it.busy_ns,
            idle_by_cause: it.idle_by_cause.clone(),
            incomplete: it.incomplete,
        });
        let gaps = summary.idle_gaps.iter().map(|it| Gap {
            offset_ns: it.offset_ns,
            duration_ns: it.duration_ns,
            cause: it.cause,
        });
        let copies = summary.copies.iter().map(|it| Entry {
            name: it.name.into(),
            calls: it.calls,
            total_ns: it.total_ns,
            mean_ns: None,
        });
        Self {
            steps: Some(summary.steps.clone()),
            kernels: summary.kernels.iter().map(Entry::from).collect(),
            ranges: ranges.collect(),
            gpus: gpus.collect(),
            idle_gaps: gaps.collect(),
            copies: copies.collect(),
            calls: summary.calls.iter().map(|it| Entry::from(&it.time)).collect(),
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

    /// Whether a release saved it that knew no steps, and no kinds of range.
    pub(super) fn is_early(&self) -> bool {
        self.steps.is_none()
    }

    /// The sum over the GPUs, if it is known of each.
    pub(super) fn busy_ns(&self) -> Option<u64> {
        // Early summaries give the copies' time where kernels were not traced.
        let is_unknown = self.gpus.is_empty() || self.is_early() && self.kernels.is_empty();
        let sum = self.gpus.iter().try_fold(0u64, |all, it| Some(all.saturating_add(it.busy_ns?)));
        sum.filter(|_| !is_unknown)
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.incomplete)
    }
}
