//! What the spans of all processes have in common.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use opentelemetry::trace::SpanContext;
use opentelemetry::{InstrumentationScope, SpanId, TraceId};
use rocspan_collector::record::Record;

use super::Detail;
use super::draft::Size;
use super::ids::Seed;
use crate::kernel_name::KernelNames;

/// Is shown each [`Work`](crate::record::Work) and
/// [`RangeSummary`](crate::record::RangeSummary) record with the IDs of its span.
pub type Observer = Box<dyn FnMut(&Record, TraceId, SpanId) + Send>;

/// How many trace IDs are printed. Links lead from those traces to the rest.
const MAX_LISTED: usize = 20;

#[derive(Default)]
pub struct Shared {
    pub detail: Detail,
    /// The span that the whole run is under.
    pub parent: Option<SpanContext>,
    pub observer: Option<Observer>,
    /// How long a live run has been going. For a recording it stays zero.
    pub age: Duration,
    /// How many records with an interval get no span or event, by the detail or the budget.
    pub omitted: u64,
    pub(super) scope: InstrumentationScope,
    pub(super) kernel_names: KernelNames,
    pub(super) remote_traces: RemoteTraces,
    /// `None` in a live run, whose processes all differ and may go on coming for months.
    seeds: Option<HashSet<Seed>>,
    listed: Vec<TraceId>,
    traces: u64,
}

impl Shared {
    pub fn new(detail: Detail, parent: Option<SpanContext>, live: bool) -> Self {
        let scope =
            InstrumentationScope::builder("rocspan").with_version(env!("CARGO_PKG_VERSION"));
        let seeds = (!live).then(HashSet::default);
        Self { detail, parent, seeds, scope: scope.build(), ..Self::default() }
    }

    /// Two recordings that name no process and start alike must still not share IDs.
    pub(super) fn unique(&mut self, mut seed: Seed) -> Seed {
        while self.seeds.as_mut().is_some_and(|seeds| !seeds.insert(seed)) {
            seed = seed.with("again");
        }
        seed
    }

    /// Counts a trace that has got its first span from us.
    pub(super) fn count_trace(&mut self, trace: TraceId) {
        self.traces += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push(trace);
        }
    }

    /// The traces that have our spans, for the user to look up.
    pub fn pointers(&self) -> Vec<String> {
        let more = self.traces - self.listed.len() as u64;
        let more = (more > 0).then(|| format!("and {} more traces", indicatif::HumanCount(more)));
        self.listed.iter().map(|trace| format!("trace {trace}")).chain(more).collect()
    }
}

/// How much has been put into each trace that another program started. Two generations bound the
/// memory: a cache that cleared itself would forget the traces that are being filled.
#[derive(Default)]
pub struct RemoteTraces {
    newer: HashMap<TraceId, Size>,
    older: HashMap<TraceId, Size>,
}

impl RemoteTraces {
    const GENERATION: usize = 1 << 14;

    pub fn size(&self, trace: TraceId) -> Size {
        self.newer.get(&trace).or_else(|| self.older.get(&trace)).copied().unwrap_or_default()
    }

    pub fn add(&mut self, trace: TraceId, more: Size) {
        self.newer.insert(trace, self.size(trace) + more);
        if self.newer.len() >= Self::GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
    }
}
