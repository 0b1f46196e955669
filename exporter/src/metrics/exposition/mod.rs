//! What Prometheus scrapes.

pub mod protobuf;
pub mod text;

use super::catalogue::Description;
use super::histogram::Buckets;
use super::series::Point;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    /// Its explicit buckets have exemplars.
    OpenMetrics,
    /// Only this format has exponential buckets.
    Protobuf,
}

impl Format {
    /// The one that an `Accept` header likes best.
    pub fn choose(accept: &str, buckets: Buckets) -> Self {
        let offer = |entry: &str| {
            let mut parts = entry.split(';').map(str::trim);
            let format = match parts.next()? {
                "text/plain" => Self::Text,
                "application/openmetrics-text" => Self::OpenMetrics,
                "application/vnd.google.protobuf"
                    if buckets == Buckets::Exponential && entry.contains("encoding=delimited") =>
                {
                    Self::Protobuf
                }
                _ => return None,
            };
            let quality = parts.find_map(|it| it.strip_prefix("q=")?.parse::<f32>().ok());
            Some((format, quality.unwrap_or(1.0))).filter(|(_, quality)| *quality > 0.0)
        };
        let best = accept.split(',').filter_map(offer).min_by(|one, next| next.1.total_cmp(&one.1));
        best.map_or(Self::Text, |(format, _)| format)
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; \
                 encoding=delimited"
            }
        }
    }
}

/// The series of one metric.
struct Family<'a> {
    /// Without `_total`. Stores derive it from the OTLP name, so one dashboard serves push and scrape.
    name: String,
    description: Description,
    points: Vec<&'a Point<'a>>,
}

fn families<'a>(points: &'a [Point<'a>]) -> impl Iterator<Item = Family<'a>> {
    points.chunk_by(|one, next| one.key.metric == next.key.metric).filter_map(|points| {
        let points: Vec<_> = points.iter().filter(|point| !point.value.is_stale).collect();
        let description = points.first()?.key.metric.describe();
        let name = description.name.replace('.', "_") + description.unit.names().1;
        Some(Family { name, description, points })
    })
}
