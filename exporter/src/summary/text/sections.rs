//! The sections that say where the time went.

use console::Style;

use super::page::{Name, Page};
use super::units::{bytes, count, duration, mean, optional, share};
use crate::summary::{
    CopyTotals, Gpu, HostActivity, IdleGap, Place, RangeTimings, Samples, Summary, Timings,
};

const BAR: usize = 20;
/// The gaps get fewer rows than other tables, since the sixth longest seldom adds anything.
const GAP_SHARE_OF_ROWS: usize = 2;

impl Page {
    fn section(&mut self, title: &str, remark: &str) {
        self.heading(title, Style::new(), remark);
    }

    pub fn kernels(&mut self, kernels: &[Timings]) {
        if kernels.is_empty() {
            return;
        }
        let (calls, total_ns) = sums(kernels);
        self.section("Kernels", &format!("{} in {}", count(calls), duration(total_ns)));
        let rows = kernels.iter().map(|kernel| {
            let mut cells = vec![share(kernel.total_ns, total_ns)];
            cells.extend(figures(kernel));
            (cells, Name::Kernel(kernel.name.clone()))
        });
        self.table(&["Share", "Total", "Calls", "Mean", "p50", "p99", "Name"], rows);
    }

    pub fn gpus(&mut self, gpus: &[Gpu]) {
        if gpus.is_empty() {
            return;
        }
        let mut shown: Vec<_> = gpus.iter().collect();
        let remark = if gpus.len() > self.layout.rows {
            shown.sort_by(|a, b| a.busy_share().total_cmp(&b.busy_share()));
            let most = shown.last().map_or(0.0, |gpu| gpu.busy_share() * 100.0);
            format!("the least busy first; the busiest is at {most:.1}%")
        } else {
            "busy time, from the first operation to the last".into()
        };
        self.section("GPUs", &remark);
        let any_collective = gpus.iter().any(|gpu| gpu.collective_ns > 0);
        let labels = Labels::of(gpus);
        let rows = shown.into_iter().map(|gpu| {
            let filled = ((gpu.busy_share() * BAR as f64).round() as usize).min(BAR);
            let at_least = if gpu.incomplete { "≥" } else { "" };
            let mut cells = vec![
                "█".repeat(filled) + &"░".repeat(BAR - filled),
                format!("{at_least}{}", share(gpu.busy_ns, gpu.span_ns)),
                duration(gpu.span_ns),
            ];
            cells.extend(any_collective.then(|| share(gpu.collective_ns, gpu.span_ns)));
            let name = gpu.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            (cells, Name::Plain(labels.label(&gpu.place) + &name))
        });
        let collectives = any_collective.then_some("Collectives");
        let titles = ["", "Busy", "Of"].into_iter().chain(collectives).chain(["GPU"]);
        self.table(&titles.collect::<Vec<_>>(), rows);
    }

    pub fn idle_gaps(&mut self, Summary { idle_gaps, gpus, .. }: &Summary) {
        if idle_gaps.is_empty() {
            return;
        }
        let remark = match gpus.iter().any(|gpu| gpu.incomplete) {
            true => "work that is missing from the trace may have run in them",
            false => "and what the thread that ended each was doing",
        };
        self.section("Longest idle gaps", remark);
        let labels = Labels::of(gpus);
        let shown = idle_gaps.iter().take(self.layout.rows.div_ceil(GAP_SHARE_OF_ROWS));
        let rows = shown.map(|gap| {
            let at = format!("{:.3}s", gap.offset_ns as f64 / 1e9);
            (vec![duration(gap.duration_ns), at, labels.label(&gap.place)], Name::Plain(host(gap)))
        });
        self.table(&["Idle", "At", "GPU", "Host"], rows);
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

    pub fn ranges(&mut self, ranges: &[RangeTimings]) {
        if ranges.is_empty() {
            return;
        }
        self.section("Ranges", "time on the host, and of the GPU work that they launched");
        let rows = ranges.iter().map(|range| {
            let mut cells = Vec::from(figures(&range.host));
            cells.push(duration(range.gpu_ns));
            (cells, Name::Plain(range.host.name.clone()))
        });
        self.table(&["Total", "Calls", "Mean", "p50", "p99", "GPU", "Name"], rows);
    }

    pub fn samples(&mut self, samples: &Samples) {
        let (all, issued) = (count(samples.count), share(samples.issued, samples.count));
        let stalls = format!("of {all} samples, {issued} issued their instruction");
        for (title, remark, column, rows) in [
            ("Stall reasons", stalls, "Reason", &samples.stall_reasons),
            (
                "Sampled instructions",
                format!("{all} samples"),
                "Instruction",
                &samples.instructions,
            ),
        ] {
            if !rows.is_empty() {
                self.section(title, &remark);
                let rows = rows.iter().map(|it| {
                    let cells = vec![share(it.samples, samples.count), count(it.samples)];
                    (cells, Name::Plain(it.name.clone()))
                });
                self.table(&["Share", "Samples", column], rows);
            }
        }
    }
}

fn sums(rows: &[Timings]) -> (u64, u64) {
    rows.iter()
        .fold((0, 0), |(calls, ns), row| (calls + row.calls, ns.saturating_add(row.total_ns)))
}

fn figures(it: &Timings) -> [String; 5] {
    let [p50, p99] = [it.p50_ns, it.p99_ns].map(|ns| optional(ns, duration));
    [duration(it.total_ns), count(it.calls), optional(it.mean_ns, mean), p50, p99]
}

fn host(gap: &IdleGap) -> String {
    let doing = match &gap.host {
        HostActivity::NotTraced => "calls not traced".into(),
        HostActivity::Ahead => "ahead: work was queued".into(),
        HostActivity::NoLongCall => "no long call".into(),
        HostActivity::InCall { call, call_ns } => {
            format!("{call} ({:.0}%)", *call_ns as f64 * 100.0 / gap.duration_ns as f64)
        }
    };
    gap.range.iter().fold(doing, |doing, range| format!("{doing}, in {range}"))
}

/// Labels a GPU with just those of host, rank and process that tell it from the others.
struct Labels {
    hosts_differ: bool,
    processes_differ: bool,
}

impl Labels {
    fn of(gpus: &[Gpu]) -> Self {
        let pairs = || gpus.windows(2).map(|pair| (&pair[0].place, &pair[1].place));
        Self {
            hosts_differ: pairs().any(|(a, b)| a.host != b.host),
            processes_differ: pairs().any(|(a, b)| (a.pid, a.rank) != (b.pid, b.rank)),
        }
    }

    fn label(&self, Place { host, pid, rank, gpu }: &Place) -> String {
        let process = rank.map_or_else(|| format!("pid {pid}"), |rank| format!("rank {rank}"));
        let host = host.as_deref().filter(|_| self.hosts_differ && rank.is_none());
        let parts = [host, self.processes_differ.then_some(&*process), Some(gpu)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}
