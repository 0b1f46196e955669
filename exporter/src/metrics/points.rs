//! The series of one metric as OTLP's data points.

use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::common::v1::KeyValue as Attribute;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    self as otlp, AggregationTemporality, DataPointFlags, ExponentialHistogramDataPoint,
    HistogramDataPoint, NumberDataPoint, exemplar, exponential_histogram_data_point,
    number_data_point,
};

use super::catalogue::{Description, Kind, Unit};
use super::histogram::{BOUNDS, Buckets, Counts, Histogram, SCALE};
use super::series::{Point, Pushed};

/// In nanoseconds since 1970.
#[derive(Clone, Copy)]
pub struct Times {
    /// When values were last pushed, or the counting began.
    pub previous: u64,
    /// The start of the series that are new since then.
    pub new: u64,
    pub now: u64,
}

/// One data point of any kind.
#[derive(Default)]
struct Reading {
    attributes: Vec<Attribute>,
    start: u64,
    time: u64,
    total: f64,
    counts: Counts,
    exemplars: Vec<otlp::Exemplar>,
    is_stale: bool,
}

pub fn attribute(pair: KeyValue) -> Attribute {
    Attribute { key: pair.key.into(), value: Some(pair.value.into()), ..Default::default() }
}

/// `None` if there is nothing to say. Only counters and histograms can have `deltas`.
pub fn metric(family: &mut [Point<'_>], times: Times, deltas: bool) -> Option<otlp::Metric> {
    let Description { name, kind, unit, help, .. } = family[0].key.metric.describe();
    let buckets = family[0].value.histogram.as_ref().map(|it| it.buckets);
    let only_grows = matches!(kind, Kind::Counter | Kind::Histogram);
    let is_delta = deltas && only_grows;
    let mut readings = Vec::new();
    for point in family {
        let is_new = point.value.pushed.is_none();
        let Some(reading) = read(point, unit, times, is_delta) else { continue };
        // A new series first gets a zero, or `increase` would miss all that it has counted so far.
        if is_new && only_grows && !is_delta {
            let attributes = reading.attributes.clone();
            let (start, time) = (times.new, times.new);
            readings.push(Reading { attributes, start, time, ..Reading::default() });
        }
        readings.push(reading);
    }
    let mut all = readings.into_iter().peekable();
    all.peek()?;
    let aggregation_temporality = i32::from(match is_delta {
        true => AggregationTemporality::Delta,
        false => AggregationTemporality::Cumulative,
    });
    let data = Some(match buckets {
        Some(Buckets::Exponential) => Data::ExponentialHistogram(otlp::ExponentialHistogram {
            data_points: all.map(exponential).collect(),
            aggregation_temporality,
        }),
        Some(Buckets::Explicit) => Data::Histogram(otlp::Histogram {
            data_points: all.map(explicit).collect(),
            aggregation_temporality,
        }),
        None if kind == Kind::Gauge => {
            Data::Gauge(otlp::Gauge { data_points: all.map(number).collect() })
        }
        None => Data::Sum(otlp::Sum {
            data_points: all.map(number).collect(),
            aggregation_temporality,
            is_monotonic: only_grows,
        }),
    });
    let (name, description, unit) = (name.into(), help.into(), unit.names().0.into());
    Some(otlp::Metric { name, description, unit, data, ..Default::default() })
}

/// Takes a series's value, and notes that it was pushed. A delta of nothing is left out.
fn read(point: &mut Point<'_>, unit: Unit, times: Times, is_delta: bool) -> Option<Reading> {
    let value = &mut *point.value;
    let is_new = value.pushed.is_none();
    let new = || Box::new(Pushed { start: times.new, ..Pushed::default() });
    let pushed = value.pushed.get_or_insert_with(new);
    let (mut start, mut total) = (pushed.start, value.total);
    let mut counts = value.histogram.as_ref().map(|it| it.counts.clone()).unwrap_or_default();
    if is_delta {
        let earlier = std::mem::replace(&mut pushed.counts, counts);
        counts = pushed.counts.since(&earlier);
        total -= std::mem::replace(&mut pushed.total, value.total);
        start = times.previous;
        if !is_new && total == 0 && counts.total() == 0 {
            return None;
        }
    }
    let exemplars = value.histogram.as_deref_mut().map(fresh_exemplars).unwrap_or_default();
    let is_stale = value.is_stale;
    value.pushed.take_if(|_| is_stale);
    let labels = point.labels().into_iter().map(|(label, text)| KeyValue::new(label, text));
    let (attributes, total) = (labels.map(attribute).collect(), unit.real(total));
    Some(Reading { attributes, start, time: times.now, total, counts, exemplars, is_stale })
}

/// Each is sent once, and in the order of time, as Prometheus wants.
fn fresh_exemplars(histogram: &mut Histogram) -> Vec<otlp::Exemplar> {
    let fresh = histogram.exemplars.iter_mut().filter(|it| !it.is_pushed).map(|it| {
        it.is_pushed = true;
        otlp::Exemplar {
            time_unix_nano: it.unix_ns,
            trace_id: it.trace.to_bytes().into(),
            span_id: it.span.to_bytes().into(),
            value: Some(exemplar::Value::AsDouble(Unit::Seconds.real(it.value))),
            ..Default::default()
        }
    });
    fresh.collect()
}

fn number(it: Reading) -> NumberDataPoint {
    NumberDataPoint {
        attributes: it.attributes,
        start_time_unix_nano: it.start,
        time_unix_nano: it.time,
        value: Some(number_data_point::Value::AsDouble(it.total)),
        flags: if it.is_stale { DataPointFlags::NoRecordedValueMask as u32 } else { 0 },
        ..Default::default()
    }
}

fn explicit(it: Reading) -> HistogramDataPoint {
    HistogramDataPoint {
        attributes: it.attributes,
        start_time_unix_nano: it.start,
        time_unix_nano: it.time,
        count: it.counts.total(),
        sum: Some(it.total),
        bucket_counts: it.counts.explicit().collect(),
        explicit_bounds: BOUNDS.map(|bound| Unit::Seconds.real(bound)).into(),
        exemplars: it.exemplars,
        ..Default::default()
    }
}

fn exponential(it: Reading) -> ExponentialHistogramDataPoint {
    ExponentialHistogramDataPoint {
        attributes: it.attributes,
        start_time_unix_nano: it.start,
        time_unix_nano: it.time,
        count: it.counts.total(),
        sum: Some(it.total),
        scale: SCALE,
        zero_count: it.counts.zeros,
        // OpenTelemetry numbers a bucket by its lower bound.
        positive: Some(exponential_histogram_data_point::Buckets {
            offset: it.counts.first - 1,
            bucket_counts: it.counts.buckets,
        }),
        exemplars: it.exemplars,
        ..Default::default()
    }
}
