//! The values as OTLP requests. They are built here, since the SDK cannot date them in the past.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{self as otlp, ResourceMetrics, ScopeMetrics};
use opentelemetry_proto::tonic::resource::v1::Resource;
use rocspan_collector::record::Process;
use rocspan_collector::sink::Report;

use super::Buckets;
use super::points::{self, Times, attribute};
use super::series::Point;
use crate::otlp::resource::sorted;
use crate::otlp::settings::{Setting, or_ignored};
use crate::otlp::{Delivery, DeliveryError, EncodedRequest, Resources, Signal};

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
        scopes.flat_map(|scope| &scope.metrics).map(point_count).sum()
    }

    fn retain(&mut self, mut keep: impl FnMut() -> bool) {
        for scope in self.resource_metrics.iter_mut().flat_map(|group| &mut group.scope_metrics) {
            scope.metrics.retain_mut(|metric| {
                match &mut metric.data {
                    Some(Data::Sum(sum)) => sum.data_points.retain(|_| keep()),
                    Some(Data::Gauge(gauge)) => gauge.data_points.retain(|_| keep()),
                    Some(Data::Histogram(it)) => it.data_points.retain(|_| keep()),
                    Some(Data::ExponentialHistogram(it)) => it.data_points.retain(|_| keep()),
                    _ => {}
                }
                point_count(metric) > 0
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

fn point_count(metric: &otlp::Metric) -> u64 {
    match &metric.data {
        Some(Data::Sum(sum)) => sum.data_points.len() as u64,
        Some(Data::Gauge(gauge)) => gauge.data_points.len() as u64,
        Some(Data::Histogram(it)) => it.data_points.len() as u64,
        Some(Data::ExponentialHistogram(it)) => it.data_points.len() as u64,
        _ => 0,
    }
}

/// The value of a variable that takes one of some words, in any case.
fn word<T: Copy>(name: &str, words: &[(&str, T)], expected: &'static str) -> Option<T> {
    let setting = Setting::from_environment(name)?;
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&setting.value));
    or_ignored(found.map(|(_, value)| *value).ok_or_else(|| setting.invalid(expected)))
}

impl Buckets {
    /// Those that `OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION` asks for.
    pub fn from_environment() -> Option<Self> {
        word(
            "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION",
            &[
                ("base2_exponential_bucket_histogram", Self::Exponential),
                ("explicit_bucket_histogram", Self::Explicit),
            ],
            "base2_exponential_bucket_histogram or explicit_bucket_histogram",
        )
    }
}

/// Sends the values at intervals.
pub struct Pusher {
    delivery: Delivery<MetricsRequest>,
    resource: Resource,
    /// Counters and histograms go as what was added since the last push.
    deltas: bool,
    pub(super) interval: Duration,
}

impl Pusher {
    /// Reads the interval, the temporality and the resource from the environment. Several `live` tracers may count
    /// on one GPU, so each gets a random `service.instance.id`.
    pub fn new(delivery: Delivery<MetricsRequest>, live: bool) -> Self {
        let parse = |setting: Setting| match setting.value.parse::<u32>() {
            Ok(millis @ 1..) => Ok(Duration::from_millis(millis.into())),
            _ => Err(setting.invalid("a number of milliseconds")),
        };
        let deltas = word(
            "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE",
            &[("cumulative", false), ("delta", true), ("lowmemory", true)],
            "cumulative, delta or lowmemory",
        );
        let interval = Setting::from_environment("OTEL_METRIC_EXPORT_INTERVAL").map(parse);
        let interval = interval.and_then(or_ignored).unwrap_or(DEFAULT_INTERVAL);
        let instance = live.then(|| ("service.instance.id", format!("{:016x}", fastrand::u64(..))));
        let tracer = Process { properties: instance.into_iter().collect(), ..Process::default() };
        let described = Resources::from_environment().of(&tracer);
        let attributes = sorted(&described).into_iter().filter(|it| !it.value.as_str().is_empty());
        let resource =
            Resource { attributes: attributes.map(attribute).collect(), ..Default::default() };
        Self { delivery, resource, deltas: deltas.unwrap_or(false), interval }
    }

    /// Encodes the series. The caller sends them after unlocking the meter, since a send may block.
    pub(super) fn encode(&self, mut series: Vec<Point<'_>>, times: Times) -> Vec<EncodedRequest> {
        let request = |series: &mut [Point<'_>]| {
            let families = series.chunk_by_mut(|one, next| one.key.metric == next.key.metric);
            let (name, version) = ("rocspan".into(), env!("CARGO_PKG_VERSION").into());
            let scope = Some(InstrumentationScope { name, version, ..Default::default() });
            let metrics: Vec<_> =
                families.filter_map(|family| points::metric(family, times, self.deltas)).collect();
            if metrics.is_empty() {
                return None;
            }
            let scope_metrics = vec![ScopeMetrics { scope, metrics, ..Default::default() }];
            let resource = Some(self.resource.clone());
            let group = ResourceMetrics { resource, scope_metrics, ..Default::default() };
            Some(EncodedRequest::of(&MetricsRequest { resource_metrics: vec![group] }))
        };
        series.chunks_mut(MAX_SERIES_PER_REQUEST).filter_map(request).collect()
    }

    pub(super) fn send(&self, requests: Vec<EncodedRequest>) {
        requests.into_iter().for_each(|request| self.delivery.send(request));
    }

    pub(super) fn finish(self) -> Result<Report, DeliveryError> {
        self.delivery.finish()
    }
}
