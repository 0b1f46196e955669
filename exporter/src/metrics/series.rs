//! The value of each metric under each set of labels.

use foldhash::HashMap;
use opentelemetry::{SpanId, TraceId};
use rocspan_collector::record::{Fields, Text};

use super::catalogue::{BOUNDS, Kind, Metric};

/// The most series that have a kernel's or range's name, over all ranks and GPUs.
const MAX_NAMED_SERIES: usize = 4096;
pub const BUCKETS: usize = BOUNDS.len() + 1;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub metric: Metric,
    /// The labels of the process: its host, job, rank and so on.
    pub owner: Fields,
    pub gpu: Option<u32>,
    /// The value of the metric's own label.
    pub name: Option<Text>,
}

impl Key {
    pub fn labels(&self) -> impl Iterator<Item = (&str, String)> {
        let gpu = self.gpu.map(|gpu| ("gpu_id", gpu.to_string()));
        let name = self.name.as_ref().map(|name| (self.metric.describe().label, name.to_string()));
        self.owner.iter().map(|(label, value)| (label, value.to_owned())).chain(gpu).chain(name)
    }

    fn is_named(&self) -> bool {
        use Metric::{KernelDuration, RangeDuration, RangeGpuTime};
        matches!(self.metric, KernelDuration | RangeDuration | RangeGpuTime)
    }
}

#[derive(Clone, Copy)]
pub struct Exemplar {
    pub value: u64,
    pub unix_ns: u64,
    pub trace: TraceId,
    pub span: SpanId,
    pub is_pushed: bool,
}

#[derive(Default)]
pub struct Value {
    /// The counter's or gauge's value, or the histogram's sum.
    pub total: u64,
    /// Only a histogram has any. They are not cumulative.
    pub buckets: Vec<Bucket>,
    pub is_pushed: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Bucket {
    pub count: u64,
    pub exemplar: Option<Exemplar>,
}

impl Value {
    #[inline]
    pub fn add(&mut self, amount: u64) {
        self.total = self.total.saturating_add(amount);
        if let Some(bucket) = self.bucket(amount) {
            bucket.count += 1;
        }
    }

    pub fn subtract(&mut self, amount: u64) -> &mut Self {
        self.total = self.total.saturating_sub(amount);
        self
    }

    pub fn bucket(&mut self, value: u64) -> Option<&mut Bucket> {
        self.buckets.get_mut(BOUNDS.partition_point(|bound| *bound < value))
    }
}

pub struct Series {
    values: HashMap<Key, Value>,
    named: usize,
    /// Stands for all names that have no series of their own.
    pub other: Text,
}

impl Default for Series {
    fn default() -> Self {
        Self { values: HashMap::default(), named: 0, other: "(other)".into() }
    }
}

impl Series {
    /// The value, which starts at zero. Past `MAX_NAMED_SERIES`, a new name counts as `(other)`.
    #[inline]
    pub fn at(&mut self, mut key: Key) -> &mut Value {
        if self.named >= MAX_NAMED_SERIES && key.is_named() && !self.values.contains_key(&key) {
            key.name = Some(self.other.clone());
        }
        self.values.entry(key).or_insert_with_key(|key| {
            self.named += usize::from(key.is_named());
            let count = if key.metric.describe().kind == Kind::Histogram { BUCKETS } else { 0 };
            Value { buckets: vec![Bucket::default(); count], ..Value::default() }
        })
    }

    pub fn existing(&mut self, key: &Key) -> Option<&mut Value> {
        self.values.get_mut(key)
    }

    /// All, or those of one owner, in an order that keeps each metric's together.
    pub fn sorted(&mut self, owner: Option<&Fields>) -> Vec<(&Key, &mut Value)> {
        let wanted = |(key, _): &(&Key, &mut Value)| owner.is_none_or(|owner| key.owner == *owner);
        let mut all: Vec<_> = self.values.iter_mut().filter(wanted).collect();
        all.sort_by_cached_key(|(key, _)| (key.metric, key.labels().collect::<Vec<_>>()));
        all
    }

    pub fn forget(&mut self, owner: &Fields) {
        self.values.retain(|key, _| key.owner != *owner);
        self.named = self.values.keys().filter(|key| key.is_named()).count();
    }
}
