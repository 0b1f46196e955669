//! Prometheus's protobuf format, in which exponential histograms are native ones.
//!
//! The messages are those of `io.prometheus.client`, with just the fields that are written.

use prost::Message;

use super::{Family, families};
use crate::metrics::catalogue::{Kind, Unit};
use crate::metrics::histogram::{self, SCALE};
use crate::metrics::series::Point;

/// The values of `MetricType`.
const COUNTER: i32 = 0;
const GAUGE: i32 = 1;
const HISTOGRAM: i32 = 4;

#[derive(Message)]
struct MetricFamily {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    help: String,
    #[prost(int32, required, tag = "3")]
    kind: i32,
    #[prost(message, repeated, tag = "4")]
    metrics: Vec<Metric>,
}

#[derive(Message)]
struct Metric {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, optional, tag = "2")]
    gauge: Option<Number>,
    #[prost(message, optional, tag = "3")]
    counter: Option<Number>,
    #[prost(message, optional, tag = "7")]
    histogram: Option<Histogram>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

/// `Gauge` and `Counter`.
#[derive(Message)]
struct Number {
    #[prost(double, required, tag = "1")]
    value: f64,
}

#[derive(Message)]
struct Histogram {
    #[prost(uint64, required, tag = "1")]
    sample_count: u64,
    #[prost(double, required, tag = "2")]
    sample_sum: f64,
    #[prost(sint32, required, tag = "5")]
    schema: i32,
    #[prost(uint64, required, tag = "7")]
    zero_count: u64,
    #[prost(message, repeated, tag = "12")]
    positive_spans: Vec<BucketSpan>,
    /// Each bucket's count, less that of the one before.
    #[prost(sint64, repeated, packed = "false", tag = "13")]
    positive_deltas: Vec<i64>,
    #[prost(message, repeated, tag = "16")]
    exemplars: Vec<Exemplar>,
}

/// Buckets that follow one another.
#[derive(Message)]
struct BucketSpan {
    /// The first span's index, or how many buckets lie between it and the span before.
    #[prost(sint32, required, tag = "1")]
    offset: i32,
    #[prost(uint32, required, tag = "2")]
    length: u32,
}

#[derive(Message)]
struct Exemplar {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(double, required, tag = "2")]
    value: f64,
    #[prost(message, required, tag = "3")]
    timestamp: Timestamp,
}

#[derive(Message)]
struct Timestamp {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint64, tag = "2")]
    nanos: u64,
}

pub fn render(points: &[Point<'_>]) -> Vec<u8> {
    let has_exemplars = |point: &Point<'_>| {
        point.value.histogram.as_ref().is_some_and(|it| !it.exemplars.is_empty())
    };
    let mut bytes = Vec::new();
    for family in families(points) {
        // Prometheus 3.5 skips as many of a series's exemplars as it has read in the message so far.
        for points in family.points.split_inclusive(|point| has_exemplars(point)) {
            bytes.extend(message(&family, points).encode_length_delimited_to_vec());
        }
    }
    bytes
}

/// Of some of a family's series.
fn message(Family { name, description, .. }: &Family<'_>, points: &[&Point<'_>]) -> MetricFamily {
    let (kind, name) = match description.kind {
        Kind::Counter => (COUNTER, format!("{name}_total")),
        Kind::UpDown | Kind::Gauge => (GAUGE, name.clone()),
        Kind::Histogram => (HISTOGRAM, name.clone()),
    };
    let metric = |point: &&Point<'_>| {
        let value = description.unit.real(point.value.total);
        Metric {
            labels: point.labels().into_iter().map(label).collect(),
            gauge: (kind == GAUGE).then_some(Number { value }),
            counter: (kind == COUNTER).then_some(Number { value }),
            histogram: point.value.histogram.as_ref().map(|it| native(it, value)),
        }
    };
    let metrics = points.iter().map(metric).collect();
    MetricFamily { name, help: description.help.into(), kind, metrics }
}

fn label((name, value): (String, String)) -> LabelPair {
    LabelPair { name, value }
}

fn native(histogram: &histogram::Histogram, sum: f64) -> Histogram {
    let counts = &histogram.counts;
    let (mut spans, mut deltas) = (Vec::<BucketSpan>::new(), Vec::new());
    let (mut next, mut before) = (0, 0);
    for (index, &count) in (counts.first..).zip(&counts.buckets).filter(|(_, count)| **count > 0) {
        match spans.last_mut() {
            Some(span) if index == next => span.length += 1,
            _ => spans.push(BucketSpan { offset: index - next, length: 1 }),
        }
        deltas.push(count.wrapping_sub(before).cast_signed());
        (next, before) = (index + 1, count);
    }
    Histogram {
        sample_count: counts.total(),
        sample_sum: sum,
        schema: SCALE,
        zero_count: counts.zeros,
        positive_spans: spans,
        positive_deltas: deltas,
        exemplars: histogram.exemplars.iter().map(exemplar).collect(),
    }
}

fn exemplar(it: &histogram::Exemplar) -> Exemplar {
    const SECOND: u64 = 1_000_000_000;
    let ids = [("trace_id", it.trace.to_string()), ("span_id", it.span.to_string())];
    Exemplar {
        labels: ids.map(|(name, id)| label((name.into(), id))).into(),
        value: Unit::Seconds.real(it.value),
        timestamp: Timestamp { seconds: it.unix_ns / SECOND, nanos: it.unix_ns % SECOND },
    }
}
