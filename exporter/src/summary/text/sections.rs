//! The sections that list times by name.

use console::Style;
use rocspan_collector::record::RangeKind;

use super::page::{Name, Page};
use super::units::{UNKNOWN, bytes, count, duration, mean, optional, share};
use crate::summary::{CallTimings, CopyTotals, Operator, RangeTimings, Timings};

impl Page {
    pub fn section(&mut self, title: &str, remark: &str) {
        self.heading(title, Style::new(), remark);
    }

    pub fn kernels(&mut self, kernels: &[Timings]) {
        if kernels.is_empty() {
            return;
        }
        let (calls, total_ns) = sums(kernels);
        let time = match kernels.iter().any(|it| it.mean_ns.is_some()) {
            true => format!(" in {}", duration(total_ns)),
            false => ", whose times are not known".into(),
        };
        self.section("Kernels", &(count(calls) + &time));
        let rows = kernels.iter().map(|kernel| {
            let mut cells = vec![optional(kernel.mean_ns, |_| share(kernel.total_ns, total_ns))];
            cells.extend(figures(kernel));
            (cells, Name::Kernel(kernel.name.clone()))
        });
        self.table(&["Share", "Total", "Calls", "Mean", "p50", "p99", "Name"], rows);
    }

    pub fn copies(&mut self, copies: &[CopyTotals]) {
        if copies.is_empty() {
            return;
        }
        let remark = match copies.iter().any(|copies| copies.bytes.is_some()) {
            true => "bandwidth is bytes over the time that they took",
            false => "the recording has no sizes, and so no bandwidth",
        };
        self.section("Copies", remark);
        let rows = copies.iter().map(|it| {
            let size = optional(it.bytes, |size| bytes(size as f64));
            let rate = optional(it.bytes_per_second, |rate| bytes(rate) + "/s");
            (vec![duration(it.total_ns), count(it.calls), size, rate], Name::Plain(it.name.into()))
        });
        self.table(&["Total", "Calls", "Bytes", "Bandwidth", "Direction"], rows);
    }

    pub fn synchronisation(&mut self, waits: &[Timings]) {
        if waits.is_empty() {
            return;
        }
        let remark = format!("threads were blocked for {} in all", duration(sums(waits).1));
        self.section("Synchronisation", &remark);
        let rows = waits.iter().map(|it| (figures(it).into(), Name::Plain(it.name.clone())));
        self.table(&["Total", "Calls", "Mean", "p50", "p99", "Function"], rows);
    }

    pub fn calls(&mut self, calls: &[CallTimings]) {
        if calls.is_empty() {
            return;
        }
        let (all, total_ns) = sums(calls.iter().map(|it| &it.time));
        let failed = calls.iter().filter_map(|it| it.failed).reduce(u64::saturating_add);
        let failed = failed
            .map_or("their results were not recorded".into(), |it| format!("{} failed", count(it)));
        self.section("HIP calls", &format!("{} in {}; {failed}", count(all), duration(total_ns)));
        // A function that failed is shown however little time it took.
        let mut shown: Vec<_> = calls.iter().collect();
        shown.sort_by_key(|it| it.failed.unwrap_or(0) == 0);
        let rows = shown.into_iter().map(|it| {
            let mut cells = Vec::from(figures(&it.time));
            cells.push(optional(it.failed, count));
            (cells, Name::Plain(it.time.name.clone()))
        });
        self.table(&["Total", "Calls", "Mean", "p50", "p99", "Failed", "Function"], rows);
    }

    pub fn operators(&mut self, operators: &[Operator]) {
        let mut shapes: Vec<_> = operators
            .iter()
            .flat_map(|it| it.shapes.iter().map(move |shape| (it, shape)))
            .collect();
        if shapes.is_empty() {
            return;
        }
        let total_ns = shapes.iter().fold(0u64, |all, (_, it)| all.saturating_add(it.gpu_ns));
        let cells = |ns, calls| vec![share(ns, total_ns), duration(ns), count(calls)];
        self.section(
            "Operators",
            &format!("the {} of GPU work that they launched themselves", duration(total_ns)),
        );
        let working: Vec<_> = operators.iter().filter(|it| !it.shapes.is_empty()).collect();
        let rows = working
            .iter()
            .map(|it| (cells(it.gpu_ns.unwrap_or(0), it.calls), Name::Plain(it.name.clone())));
        self.table(&["Share", "GPU", "Calls", "Name"], rows);
        shapes.retain(|(_, shape)| shape.input_dims.is_some());
        shapes.sort_by_key(|(_, shape)| std::cmp::Reverse(shape.gpu_ns));
        if !shapes.is_empty() {
            self.section("Shapes", "the same by the sizes of the inputs");
            let rows = shapes.iter().map(|(operator, shape)| {
                // An input that is no tensor has no sizes.
                let dims = shape.input_dims.as_deref().unwrap_or_default().replace(",[]", "");
                let types = shape.input_types.as_deref().and_then(|all| all.split('"').nth(1));
                let name = format!("{} {dims} {}", operator.name, types.unwrap_or_default());
                (cells(shape.gpu_ns, shape.calls), Name::Plain(name.trim_end().into()))
            });
            self.table(&["Share", "GPU", "Calls", "Operator, sizes and type"], rows);
        }
    }

    pub fn ranges(&mut self, ranges: &[RangeTimings]) {
        for (kind, title) in
            [(RangeKind::Annotation, "Ranges"), (RangeKind::Frame, "Python frames")]
        {
            let ranges: Vec<_> = ranges.iter().filter(|it| it.kind == kind.as_str()).collect();
            if ranges.is_empty() {
                continue;
            }
            let remark = match ranges.iter().any(|range| range.gpu_ns.is_some()) {
                true => "time on the host, and of the GPU work that they launched",
                false => "time on the host; their GPU work is unknown",
            };
            self.section(title, remark);
            let rows = ranges.iter().map(|range| {
                let mut cells = Vec::from(figures(&range.host));
                cells.push(range.gpu_ns.map_or(UNKNOWN.into(), duration));
                (cells, Name::Plain(range.host.name.clone()))
            });
            self.table(&["Total", "Calls", "Mean", "p50", "p99", "GPU", "Name"], rows);
        }
    }
}

fn sums<'a>(rows: impl IntoIterator<Item = &'a Timings>) -> (u64, u64) {
    rows.into_iter()
        .fold((0, 0), |(calls, ns), row| (calls + row.calls, ns.saturating_add(row.total_ns)))
}

fn figures(it: &Timings) -> [String; 5] {
    let [p50, p99] = [it.p50_ns, it.p99_ns].map(|ns| optional(ns, duration));
    [
        optional(it.mean_ns, |_| duration(it.total_ns)),
        count(it.calls),
        optional(it.mean_ns, mean),
        p50,
        p99,
    ]
}
