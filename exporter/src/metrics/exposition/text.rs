//! Prometheus's text format, and OpenMetrics.
//!
//! Neither has exponential buckets, so such a histogram is a summary here: its sum and its count.

use std::fmt::{self, Write};

use super::{Family, Format, families};
use crate::metrics::catalogue::{Description, Kind, Unit};
use crate::metrics::histogram::{BOUNDS, Buckets, Histogram};
use crate::metrics::series::Point;

pub fn render(points: &[Point<'_>], format: Format) -> String {
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = families(points).try_for_each(|family| write_family(&mut text, &family, format));
    text + if format == Format::OpenMetrics { "# EOF\n" } else { "" }
}

fn write_family(out: &mut String, family: &Family<'_>, format: Format) -> fmt::Result {
    let Family { name, description: Description { kind, unit, help, .. }, points } = family;
    let has_buckets = |it: &Histogram| it.buckets == Buckets::Explicit;
    let (word, ending) = match kind {
        Kind::Counter => ("counter", "_total"),
        Kind::UpDown | Kind::Gauge => ("gauge", ""),
        _ if points[0].value.histogram.as_deref().is_some_and(has_buckets) => ("histogram", ""),
        Kind::Histogram => ("summary", ""),
    };
    let in_header = if format == Format::Text { ending } else { "" };
    writeln!(out, "# HELP {name}{in_header} {help}\n# TYPE {name}{in_header} {word}")?;
    for point in points {
        let (labels, total) = (labels(point), unit.real(point.value.total));
        let Some(histogram) = &point.value.histogram else {
            writeln!(out, "{name}{ending}{{{labels}}} {total}")?;
            continue;
        };
        if has_buckets(histogram) {
            write_buckets(out, name, &labels, histogram, format)?;
        }
        let count = histogram.counts.total();
        writeln!(out, "{name}_sum{{{labels}}} {total}\n{name}_count{{{labels}}} {count}")?;
    }
    Ok(())
}

fn write_buckets(
    out: &mut String,
    name: &str,
    labels: &str,
    histogram: &Histogram,
    format: Format,
) -> fmt::Result {
    let seconds = |nanos| Unit::Seconds.real(nanos);
    let comma = if labels.is_empty() { "" } else { "," };
    let mut count = 0;
    for (index, in_bucket) in histogram.counts.explicit().enumerate() {
        count += in_bucket;
        let bound = BOUNDS.get(index).map_or("+Inf".into(), |bound| seconds(*bound).to_string());
        write!(out, "{name}_bucket{{{labels}{comma}le=\"{bound}\"}} {count}")?;
        if format == Format::OpenMetrics
            && let Some(it) = histogram.exemplar_of(index)
        {
            let (trace, span, value, at) =
                (it.trace, it.span, seconds(it.value), seconds(it.unix_ns));
            write!(out, " # {{trace_id=\"{trace}\",span_id=\"{span}\"}} {value} {at:.3}")?;
        }
        out.push('\n');
    }
    Ok(())
}

fn labels(point: &Point<'_>) -> String {
    let escaped =
        |text: String| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let pair = |(label, value)| format!("{label}=\"{}\"", escaped(value));
    point.labels().into_iter().map(pair).collect::<Vec<_>>().join(",")
}
