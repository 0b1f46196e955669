//! The sections that say how a run's totals changed, and which kernels made them.

use console::Style;

use super::{WORSE, before_and_now, percent};
use crate::summary::text::page::{Name, Page};
use crate::summary::text::units::{NOTHING, count, difference, duration};
use crate::summary::{
    Comparison, IdleCause, KernelChange, KernelTime, LaunchCalls, Length, LengthBasis, Total,
    TotalChange,
};

impl Page {
    pub(super) fn totals(&mut self, comparison: &Comparison) {
        let Comparison { totals, length, threshold, .. } = comparison;
        if totals.is_empty() {
            return;
        }
        let launch_calls = comparison.launch_calls.filter(|it| it.old != it.new);
        let any_worse = totals.iter().any(|it| it.worse) || launch_calls.is_some_and(|it| it.worse);
        let (style, remark) = match any_worse {
            true => (
                Style::new().red(),
                format!("{WORSE} is worse by more than {}%", threshold.percent),
            ),
            false => (Style::new(), "summed over the GPUs".into()),
        };
        self.heading("Totals", style, &remark);
        let is_scaled = length.ratio != 1.0;
        let rows = totals.iter().map(|it| {
            let more_ns = it.new_ns.wrapping_sub(it.expected_ns).cast_signed();
            let mut cells =
                vec![percent(it.change_percent, it.worse), change(more_ns), duration(it.old_ns)];
            cells.extend(is_scaled.then(|| duration(it.expected_ns)));
            cells.push(duration(it.new_ns));
            (cells, Name::Plain(label(it)))
        });
        let titles = ["Change", "By", "Before"].into_iter().chain(is_scaled.then_some("Scaled"));
        let titles: Vec<_> = titles.chain(["Now", "Total"]).collect();
        let top = std::mem::replace(&mut self.layout.rows, totals.len());
        self.table(&titles, rows);
        self.layout.rows = top;
        self.fact("Length of the run", &assumption(*length));
        if let Some(LaunchCalls { old, new, worse }) = launch_calls {
            let name = if worse { format!("{WORSE} Launch calls") } else { "Launch calls".into() };
            self.fact(&name, &format!("{} before, and {} now", count(old), count(new)));
        }
    }

    pub(super) fn kernel_time(&mut self, KernelTime { all, kernels }: &KernelTime, min_share: f64) {
        let noise_ns = all.new_ns.max(all.expected_ns()) as f64 * min_share / 100.0;
        let weighs = |it: &&KernelChange| {
            let parts = [it.time.from_calls_ns, it.time.from_duration_ns];
            parts.iter().any(|ns| ns.unsigned_abs() as f64 > noise_ns)
        };
        let shown: Vec<_> = kernels.iter().filter(weighs).collect();
        let parts = [
            (all.from_length_ns, "length"),
            (all.from_calls_ns, "counts"),
            (all.from_duration_ns, "durations"),
        ];
        let parts = parts.iter().filter(|(ns, _)| *ns != 0);
        let parts: Vec<_> =
            parts.map(|(ns, why)| format!("{} from {why}", difference(*ns))).collect();
        let remark = if parts.is_empty() { "the same".into() } else { parts.join(", ") };
        self.section("Kernel time", &remark);
        if shown.is_empty() {
            return;
        }
        let rows = shown.into_iter().map(|KernelChange { name, time }| {
            let calls = match (time.old_calls, time.new_calls) {
                (0, new) => format!("{} added", count(new)),
                (old, 0) => format!("{} removed", count(old)),
                (old, new) => before_and_now(old, new),
            };
            let parts = [time.unexplained_ns(), time.from_calls_ns, time.from_duration_ns];
            (parts.map(change).into_iter().chain([calls]).collect(), Name::Kernel(name.clone()))
        });
        self.table(&["By", "Count", "Duration", "Calls", "Name"], rows);
    }
}

fn change(ns: i64) -> String {
    if ns == 0 { NOTHING.into() } else { difference(ns) }
}

/// Indented below what it is a part of.
fn label(it: &TotalChange) -> String {
    let depth = match it.total {
        Total::Span | Total::Kernels => 0,
        Total::StartUp | Total::Running => 1,
        Total::Busy | Total::Idle => 2,
        Total::IdleCause => 3,
    };
    "  ".repeat(depth) + it.cause.map_or(it.total.label(), IdleCause::label)
}

fn assumption(Length { ratio, basis }: Length) -> String {
    let times =
        if ratio == 1.0 { "the same".into() } else { format!("{ratio:.2} times the baseline's") };
    match basis {
        LengthBasis::Steps => format!("{times}, by the count of steps"),
        LengthBasis::MixedSteps => {
            format!("{times} by the main kind of step, but not by others: totals are not judged")
        }
        LengthBasis::Kernels => format!("{times}, by the kernels' counts"),
        LengthBasis::Assumed => {
            "taken to be the same: no steps are in common, and the kernels' counts do not scale together"
                .into()
        }
    }
}
