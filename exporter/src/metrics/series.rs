//! The value of each metric under one owner's labels.

use foldhash::HashMap;
use rocspan_collector::record::{Fields, Text};

use super::catalogue::{Kind, Label, Metric};
use super::histogram::{Buckets, Counts, Histogram};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub metric: Metric,
    pub gpu: Option<u32>,
    /// The value of the metric's own label.
    pub name: Option<Text>,
}

impl Key {
    pub fn new(metric: Metric, gpu: Option<u32>, name: Option<Text>) -> Self {
        Self { metric, gpu, name }
    }
}

#[derive(Default)]
pub struct Value {
    /// The counter's or gauge's value, or the histogram's sum.
    pub total: u64,
    pub histogram: Option<Box<Histogram>>,
    pub pushed: Option<Box<Pushed>>,
    /// It is gone, and stays only until the next push has said so.
    pub is_stale: bool,
}

/// What a receiver has been told of a series.
#[derive(Default)]
pub struct Pushed {
    /// When the series began, in nanoseconds since 1970.
    pub start: u64,
    /// The values that the next delta is counted from.
    pub total: u64,
    pub counts: Counts,
}

impl Value {
    #[inline]
    pub fn add(&mut self, amount: u64) {
        self.total = self.total.saturating_add(amount);
        if let Some(histogram) = &mut self.histogram {
            histogram.add(amount);
        }
    }

    pub fn subtract(&mut self, amount: u64) -> &mut Self {
        self.total = self.total.saturating_sub(amount);
        self
    }

    pub fn set(&mut self, total: u64) {
        (self.total, self.is_stale) = (total, false);
    }
}

/// One series, on its way out.
pub struct Point<'a> {
    owner: &'a Fields,
    pub key: &'a Key,
    pub value: &'a mut Value,
}

impl Point<'_> {
    pub fn labels(&self) -> Vec<(String, String)> {
        let Key { metric, gpu, name } = self.key;
        let own = match (metric.describe().label, name) {
            (Some(Label::Stuck), _) => Fields::from_joined(name.clone()),
            (Some(label), Some(name)) => Fields::from_iter([(label.as_str(), name)]),
            _ => Fields::default(),
        };
        let owned = |(label, value): (&str, &str)| (label.to_owned(), value.to_owned());
        let gpu = gpu.map(|gpu| ("gpu_id".to_owned(), gpu.to_string()));
        self.owner.iter().map(owned).chain(gpu).chain(own.iter().map(owned)).collect()
    }
}

/// Puts them in an order that keeps each metric's together.
pub fn sorted<'a>(points: impl Iterator<Item = Point<'a>>) -> Vec<Point<'a>> {
    let mut all: Vec<_> = points.collect();
    all.sort_unstable_by_key(|&Point { owner, key, .. }| {
        (key.metric, owner.as_joined().as_deref(), key.gpu, key.name.as_deref())
    });
    all
}

pub struct Series {
    values: HashMap<Key, Value>,
    buckets: Buckets,
}

impl Series {
    pub fn new(buckets: Buckets) -> Self {
        Self { values: HashMap::default(), buckets }
    }

    /// The value, which starts at zero.
    #[inline]
    pub fn at(&mut self, key: Key) -> &mut Value {
        self.values.entry(key).or_insert_with_key(|key| {
            let is_histogram = key.metric.describe().kind == Kind::Histogram;
            let histogram = is_histogram.then(|| Box::new(Histogram::new(self.buckets)));
            Value { histogram, ..Value::default() }
        })
    }

    pub fn existing(&mut self, key: &Key) -> Option<&mut Value> {
        self.values.get_mut(key)
    }

    pub fn points<'a>(&'a mut self, owner: &'a Fields) -> impl Iterator<Item = Point<'a>> {
        self.values.iter_mut().map(move |(key, value)| Point { owner, key, value })
    }

    /// Ends the gauges that are not [`set`](Value::set) again. A store would show their last values
    /// for minutes, so those that it has stay for one more push.
    pub fn end_gauges(&mut self) {
        self.values.retain(|key, value| {
            if key.metric.describe().kind == Kind::Gauge {
                (value.total, value.is_stale) = (0, true);
            }
            !value.is_stale || value.pushed.is_some()
        });
    }

    pub fn forget_name(&mut self, label: Label, name: &Text) {
        self.values.retain(|key, _| {
            key.name.as_ref() != Some(name) || key.metric.describe().label != Some(label)
        });
    }
}
