//! The text that Prometheus scrapes.

use std::fmt::{self, Write};

use super::catalogue::{BOUNDS, Description, Kind, Unit};
use super::series::{Key, Series, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    /// Only this format has exemplars.
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

pub fn render(series: &mut Series, format: Format) -> String {
    let mut text = String::new();
    let _ = write_all(&mut text, series, format); // writing to a string cannot fail
    text
}

fn write_all(out: &mut String, series: &mut Series, format: Format) -> fmt::Result {
    for family in series.sorted(None).chunk_by(|one, next| one.0.metric == next.0.metric) {
        let Description { name, kind, unit, help, .. } = family[0].0.metric.describe();
        // Stores derive this name from the OTLP one, so one dashboard serves push and scrape.
        let name = name.replace('.', "_") + unit.names().1;
        let (word, ending) = match kind {
            Kind::Counter => ("counter", "_total"),
            Kind::Gauge => ("gauge", ""),
            Kind::Histogram => ("histogram", ""),
        };
        let in_header = if format == Format::Text { ending } else { "" };
        writeln!(out, "# HELP {name}{in_header} {help}\n# TYPE {name}{in_header} {word}")?;
        for (key, value) in family {
            match kind {
                Kind::Histogram => histogram(out, &name, &labels(key), value, format)?,
                _ => writeln!(out, "{name}{ending}{{{}}} {}", labels(key), unit.real(value.total))?,
            }
        }
    }
    out.write_str(if format == Format::OpenMetrics { "# EOF\n" } else { "" })
}

fn histogram(
    out: &mut String,
    name: &str,
    labels: &str,
    value: &Value,
    format: Format,
) -> fmt::Result {
    let seconds = |nanos| Unit::Seconds.real(nanos);
    let comma = if labels.is_empty() { "" } else { "," };
    let mut count = 0;
    for (index, bucket) in value.buckets.iter().enumerate() {
        count += bucket.count;
        let bound = BOUNDS.get(index).map_or("+Inf".into(), |bound| seconds(*bound).to_string());
        write!(out, "{name}_bucket{{{labels}{comma}le=\"{bound}\"}} {count}")?;
        if format == Format::OpenMetrics
            && let Some(it) = bucket.exemplar
        {
            let (trace, span, value, at) =
                (it.trace, it.span, seconds(it.value), seconds(it.unix_ns));
            write!(out, " # {{trace_id=\"{trace}\",span_id=\"{span}\"}} {value} {at:.3}")?;
        }
        out.push('\n');
    }
    writeln!(
        out,
        "{name}_sum{{{labels}}} {}\n{name}_count{{{labels}}} {count}",
        seconds(value.total)
    )
}

fn labels(key: &Key) -> String {
    let escaped =
        |text: String| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let pairs = key.labels().map(|(label, value)| format!("{label}=\"{}\"", escaped(value)));
    pairs.collect::<Vec<_>>().join(",")
}
