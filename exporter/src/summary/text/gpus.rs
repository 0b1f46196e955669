//! The sections that say how busy the GPUs were, and why not more.

use std::cmp::Reverse;

use super::page::{Name, Page};
use super::places::who;
use super::units::{UNKNOWN, count, duration, optional, share};
use crate::summary::{Gpu, HostActivity, IdleCause, IdleGap, Straggler, Stuck, Summary};

const BAR: usize = 20;
/// The gaps get fewer rows than other tables, since the sixth longest seldom adds anything.
const GAP_SHARE_OF_ROWS: usize = 2;

impl Page {
    pub fn gpus(&mut self, gpus: &[Gpu]) {
        if gpus.is_empty() {
            return;
        }
        let mut shown: Vec<_> = gpus.iter().collect();
        let remark = if gpus.iter().all(|gpu| gpu.busy_ns.is_none()) {
            "busy time is unknown, since kernels were not traced".into()
        } else if gpus.len() > self.layout.rows {
            let busy = |gpu: &Gpu| gpu.busy_share().unwrap_or(f64::INFINITY);
            shown.sort_by(|a, b| busy(a).total_cmp(&busy(b)));
            let most = gpus.iter().filter_map(Gpu::busy_share).fold(0.0, f64::max) * 100.0;
            format!("the least busy first; the busiest is at {most:.1}%")
        } else {
            "busy time, from the first operation to the last".into()
        };
        self.section("GPUs", &remark);
        let any_collective = gpus.iter().any(|gpu| gpu.collective_ns > Some(0));
        let any_exposed =
            any_collective && gpus.iter().any(|gpu| gpu.exposed_collective_ns.is_some());
        let labels = self.labels(gpus.iter().map(|gpu| who(&gpu.place)));
        let width = if any_exposed { BAR / 2 } else { BAR };
        let rows = shown.into_iter().map(|gpu| {
            let of_span = |ns| share(ns, gpu.span_ns);
            let filled =
                gpu.busy_share().map(|it| ((it * width as f64).round() as usize).min(width));
            let at_least = if gpu.incomplete { "≥" } else { "" };
            let mut cells = vec![
                filled.map_or(String::new(), |filled| {
                    "█".repeat(filled) + &"░".repeat(width - filled)
                }),
                gpu.busy_ns.map_or(UNKNOWN.into(), |ns| format!("{at_least}{}", of_span(ns))),
                duration(gpu.span_ns),
            ];
            cells.extend(any_collective.then(|| optional(gpu.collective_ns, of_span)));
            cells.extend(any_exposed.then(|| optional(gpu.exposed_collective_ns, of_span)));
            let name = gpu.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            (cells, Name::Plain(labels.gpu(&gpu.place) + &name))
        });
        let more = [any_collective.then_some("Collectives"), any_exposed.then_some("Exposed")];
        let titles =
            ["", "Busy", "Of"].into_iter().chain(more.into_iter().flatten()).chain(["GPU"]);
        self.table(&titles.collect::<Vec<_>>(), rows);
    }

    pub fn stragglers(&mut self, stragglers: &[Straggler]) {
        if stragglers.is_empty() {
            return;
        }
        self.section("Stragglers", "who came last to collectives, and kept the others waiting");
        let titles = self.titles.clone();
        let rows = stragglers.iter().map(|it| {
            let last = format!("{} of {}", count(it.came_last), count(it.collectives));
            let name = titles.process((it.host.as_deref(), it.pid, it.rank));
            let name = it.host.iter().fold(name, |name, host| format!("{name} on {host}"));
            (vec![duration(it.late_ns), last], Name::Plain(name))
        });
        self.table(&["Late by", "Came last", "Process"], rows);
    }

    pub fn stuck(&mut self, waits: &[Stuck]) {
        if waits.is_empty() {
            return;
        }
        self.section("Stuck", "the long waits of processes that finished no GPU work");
        let titles = self.titles.clone();
        let rows = waits.iter().map(|it| {
            let process = titles.process((it.host.as_deref(), it.pid, it.rank));
            (vec![duration(it.waited_ns)], Name::Plain(format!("{process}: {}", it.name)))
        });
        self.table(&["At least", "Wait"], rows);
    }

    pub fn idle_by_cause(&mut self, gpus: &[Gpu]) {
        let of_all = |cause| {
            let each = gpus.iter().filter_map(|gpu| gpu.idle_by_cause.as_ref()?.get(&cause));
            (each.fold(0u64, |all, ns| all.saturating_add(*ns)), cause)
        };
        let mut causes: Vec<_> =
            IdleCause::ALL.map(of_all).into_iter().filter(|it| it.0 > 0).collect();
        causes.sort_by_key(|(ns, _)| Reverse(*ns));
        let Some(total_ns) = causes.iter().map(|(ns, _)| *ns).reduce(u64::saturating_add) else {
            return;
        };
        let over = if gpus.len() > 1 {
            format!(", summed over {} GPUs", count(gpus.len() as u64))
        } else {
            String::new()
        };
        let at_most = if gpus.iter().any(|gpu| gpu.incomplete) { "at most " } else { "" };
        self.section("Idle time", &format!("{at_most}{}{over}", duration(total_ns)));
        let rows = causes.iter().map(|(ns, cause)| {
            (vec![share(*ns, total_ns), duration(*ns)], Name::Plain(cause.label().into()))
        });
        self.table(&["Share", "Idle", "Cause"], rows);
    }

    pub fn idle_gaps(&mut self, Summary { idle_gaps, gpus, .. }: &Summary) {
        if idle_gaps.is_empty() {
            return;
        }
        let remark = match gpus.iter().any(|gpu| gpu.incomplete) {
            true => "work that is missing or filtered out may have run in them",
            false => "and what the thread that ended each was doing",
        };
        self.section("Longest idle gaps", remark);
        let labels = self.labels(gpus.iter().map(|gpu| who(&gpu.place)));
        let shown = idle_gaps.iter().take(self.layout.rows.div_ceil(GAP_SHARE_OF_ROWS));
        let rows = shown.map(|gap| {
            let at = format!("{:.3}s", gap.offset_ns as f64 / 1e9);
            (vec![duration(gap.duration_ns), at, labels.gpu(&gap.place)], Name::Plain(host(gap)))
        });
        self.table(&["Idle", "At", "GPU", "Host"], rows);
    }
}

fn host(gap: &IdleGap) -> String {
    let doing = match &gap.host {
        HostActivity::NotTraced => "calls not traced".into(),
        HostActivity::Ahead if gap.cause == IdleCause::EventWait => {
            "ahead: waiting for an event".into()
        }
        HostActivity::Ahead if gap.cause != IdleCause::HostCallback => {
            "ahead: work was queued".into()
        }
        HostActivity::Ahead | HostActivity::HostCallback => "waiting for a host callback".into(),
        HostActivity::NoLongCall => "no long call".into(),
        HostActivity::InCall { call, call_ns } => {
            let loading = if gap.cause == IdleCause::CodeLoading { ", loading code" } else { "" };
            format!("{call} ({:.0}%){loading}", *call_ns as f64 * 100.0 / gap.duration_ns as f64)
        }
    };
    gap.range.iter().fold(doing, |doing, range| format!("{doing}, in {range}"))
}
