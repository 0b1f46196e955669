//! The values as OTLP requests. They are built here, since the SDK cannot date them in the past.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{InstrumentationScope, KeyValue as Attribute};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    self as otlp, AggregationTemporality, HistogramDataPoint, NumberDataPoint, ResourceMetrics,
    ScopeMetrics, exemplar, number_data_point,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use rocspan_collector::record::Process;
use rocspan_collector::sink::Report;

use super::catalogue::{BOUNDS, Description, Kind, Unit};
use super::series::{BUCKETS, Key, Value};
use crate::otlp::settings::Setting;
use crate::otlp::{Delivery, DeliveryError, EncodedRequest, Resources, SettingError, Signal};

const MAX_SERIES_PER_REQUEST: usize = 500;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);

/// A request with metrics.
pub type MetricsRequest = ExportMetricsServiceRequest;

impl Signal for MetricsRequest {
    const NAME: &str = "metrics";
    const ITEM: &str = "data point";
    const GRPC_PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

    fn items(&self) -> u64 {
        let scopes = self.resource_metrics.iter().flat_map(|group| &group.scope_metrics);
        scopes.flat_map(|scope| &scope.metrics).map(points).sum()
    }

    fn retain(&mut self, mut keep: impl FnMut() -> bool) {
        for scope in self.resource_metrics.iter_mut().flat_map(|group| &mut group.scope_metrics) {
            scope.metrics.retain_mut(|metric| {
                match &mut metric.data {
                    Some(Data::Sum(sum)) => sum.data_points.retain(|_| keep()),
                    Some(Data::Histogram(histogram)) => histogram.data_points.retain(|_| keep()),
                    _ => {}
                }
                points(metric) > 0
            });
        }
    }

    /// Leaves out the `null` that serde writes for an absent minimum, which the Collector refuses.
    fn json(&self) -> serde_json::Result<Vec<u8>> {
        let mut json = serde_json::to_value(self)?;
        drop_nulls(&mut json);
        serde_json::to_vec(&json)
    }
}

fn drop_nulls(json: &mut serde_json::Value) {
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
    if let Some(items) = json.as_array_mut() {
        items.iter_mut().for_each(drop_nulls);
    }
}

fn points(metric: &otlp::Metric) -> u64 {
    match &metric.data {
        Some(Data::Sum(sum)) => sum.data_points.len() as u64,
        Some(Data::Histogram(histogram)) => histogram.data_points.len() as u64,
        _ => 0,
    }
}

/// In nanoseconds since 1970.
#[derive(Clone, Copy)]
pub(super) struct Times {
    /// When the counting began.
    pub start: u64,
    /// When values were last pushed, or the counting began.
    pub previous: u64,
    pub now: u64,
}

/// Sends cumulative values at intervals.
pub struct Pusher {
    delivery: Delivery<MetricsRequest>,
    resource: Resource,
    pub(super) interval: Duration,
}

impl Pusher {
    /// Reads the interval and the resource from the environment. Several `live` tracers may count
    /// on one GPU, so each gets a random `service.instance.id`.
    pub fn new(delivery: Delivery<MetricsRequest>, live: bool) -> Result<Self, SettingError> {
        let interval = match Setting::from_environment("OTEL_METRIC_EXPORT_INTERVAL") {
            None => DEFAULT_INTERVAL,
            Some(setting) => match setting.value.parse::<u32>() {
                Ok(millis @ 1..) => Duration::from_millis(millis.into()),
                _ => return Err(setting.invalid("a number of milliseconds")),
            },
        };
        let instance = live.then(|| ("service.instance.id", format!("{:016x}", fastrand::u64(..))));
        let tracer = Process { properties: instance.into_iter().collect(), ..Process::default() };
        let described = Resources::from_environment()?.of(&tracer);
        let attributes = described.iter().filter(|(_, value)| !value.as_str().is_empty());
        let attributes = attributes.map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        let resource =
            Resource { attributes: attributes.map(attribute).collect(), ..Default::default() };
        Ok(Self { delivery, resource, interval })
    }

    /// Encodes the series. The caller sends them after unlocking the meter, since a send may block.
    pub(super) fn encode(
        &self,
        mut series: Vec<(&Key, &mut Value)>,
        times: Times,
    ) -> Vec<EncodedRequest> {
        let request = |series: &mut [(&Key, &mut Value)]| {
            let families = series.chunk_by_mut(|one, next| one.0.metric == next.0.metric);
            let (name, version) = ("rocspan".into(), env!("CARGO_PKG_VERSION").into());
            let scope = Some(InstrumentationScope { name, version, ..Default::default() });
            let metrics = families.map(|family| metric(family, times)).collect();
            let scope_metrics = vec![ScopeMetrics { scope, metrics, ..Default::default() }];
            let resource = Some(self.resource.clone());
            let group = ResourceMetrics { resource, scope_metrics, ..Default::default() };
            EncodedRequest::of(&MetricsRequest { resource_metrics: vec![group] })
        };
        series.chunks_mut(MAX_SERIES_PER_REQUEST).map(request).collect()
    }

    pub(super) fn send(&self, requests: Vec<EncodedRequest>) {
        requests.into_iter().for_each(|request| self.delivery.send(request));
    }

    pub(super) fn finish(self) -> Result<Report, DeliveryError> {
        self.delivery.finish()
    }
}

fn attribute(pair: KeyValue) -> Attribute {
    Attribute { key: pair.key.into(), value: Some(pair.value.into()), ..Default::default() }
}

fn metric(family: &mut [(&Key, &mut Value)], times: Times) -> otlp::Metric {
    let Description { name, kind, unit, help, .. } = family[0].0.metric.describe();
    let (mut numbers, mut histograms) = (Vec::new(), Vec::new());
    for (key, value) in family {
        let labels = key.labels().map(|(label, text)| KeyValue::new(label.to_owned(), text));
        let attributes: Vec<_> = labels.map(attribute).collect();
        // A new series first gets a zero, or `increase` would miss all that it has counted so far.
        let is_new = !std::mem::replace(&mut value.is_pushed, true) && kind != Kind::Gauge;
        let mut zero = Value::default();
        let zero = is_new.then_some((times.previous, &mut zero));
        for (time_unix_nano, value) in zero.into_iter().chain([(times.now, &mut **value)]) {
            let (attributes, start_time_unix_nano) = (attributes.clone(), times.start);
            if kind == Kind::Histogram {
                let values = histogram(value);
                histograms.push(HistogramDataPoint {
                    attributes,
                    start_time_unix_nano,
                    time_unix_nano,
                    ..values
                });
            } else {
                let value = Some(number_data_point::Value::AsDouble(unit.real(value.total)));
                numbers.push(NumberDataPoint {
                    attributes,
                    start_time_unix_nano,
                    time_unix_nano,
                    value,
                    ..Default::default()
                });
            }
        }
    }
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let is_monotonic = kind == Kind::Counter;
    let data = Some(match kind {
        Kind::Histogram => {
            Data::Histogram(otlp::Histogram { data_points: histograms, aggregation_temporality })
        }
        _ => Data::Sum(otlp::Sum { data_points: numbers, aggregation_temporality, is_monotonic }),
    });
    let (name, description, unit) = (name.into(), help.into(), unit.names().0.into());
    otlp::Metric { name, description, unit, data, ..Default::default() }
}

/// Each exemplar is sent once, and in the order of time, as Prometheus wants.
fn histogram(value: &mut Value) -> HistogramDataPoint {
    let seconds = |nanos| Unit::Seconds.real(nanos);
    let mut bucket_counts: Vec<_> = value.buckets.iter().map(|bucket| bucket.count).collect();
    bucket_counts.resize(BUCKETS, 0);
    let all = value.buckets.iter_mut().filter_map(|bucket| bucket.exemplar.as_mut());
    let fresh = all.filter(|it| !it.is_pushed).map(|it| {
        it.is_pushed = true;
        otlp::Exemplar {
            time_unix_nano: it.unix_ns,
            trace_id: it.trace.to_bytes().into(),
            span_id: it.span.to_bytes().into(),
            value: Some(exemplar::Value::AsDouble(seconds(it.value))),
            ..Default::default()
        }
    });
    let mut exemplars: Vec<_> = fresh.collect();
    exemplars.sort_by_key(|exemplar| exemplar.time_unix_nano);
    HistogramDataPoint {
        count: bucket_counts.iter().sum(),
        sum: Some(seconds(value.total)),
        bucket_counts,
        explicit_bounds: BOUNDS.map(seconds).into(),
        exemplars,
        ..Default::default()
    }
}
