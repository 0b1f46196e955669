//! The sections that say where the steps' time went.

use std::cmp::Reverse;

use super::page::{Name, Page};
use super::places::{Labels, Who};
use super::units::{UNKNOWN, count, difference, duration, optional, share};
use crate::summary::{SlowStep, Steps};

/// A step is listed as slow if it took longer than the usual one by this fraction: a fiftieth.
const NOTICEABLE: i64 = 50;

fn who(steps: &Steps) -> Who<'_> {
    (steps.host.as_deref(), steps.pid, steps.rank)
}

impl Page {
    pub fn steps(&mut self, all: &[Steps]) {
        if all.is_empty() {
            return;
        }
        let labels = self.labels(all.iter().map(who));
        self.section(
            "Steps",
            "the usual one, and the time of all; what compute hides is not counted",
        );
        let mut shown: Vec<_> = all.iter().collect();
        if all.len() > self.layout.rows {
            shown.sort_by_key(|steps| Reverse(steps.total.duration_ns));
        }
        let any_unknown = all.iter().any(|steps| steps.total.unknown_ns > Some(0));
        let parts = 4 + usize::from(any_unknown);
        let rows = shown.iter().map(|steps| {
            let of_all = |ns| share(ns, steps.total.duration_ns.unwrap_or(0));
            let shares = steps.total.parts().take(parts).map(|(_, ns)| optional(ns, of_all));
            let cells = [count(steps.count), optional(steps.usual.duration_ns, duration)];
            (
                cells.into_iter().chain(shares).collect(),
                Name::Plain(labels.label(who(steps), &steps.name)),
            )
        });
        let titles = ["Compute", "Comm.", "Copies", "Idle", "Unknown"].into_iter().take(parts);
        self.table(
            &["Count", "Usual"].into_iter().chain(titles).chain(["Kind"]).collect::<Vec<_>>(),
            rows,
        );
        self.slowest_steps(all, &labels);
    }

    fn slowest_steps(&mut self, all: &[Steps], labels: &Labels) {
        let excess = |step: &SlowStep| step.over_usual.duration_ns.unwrap_or(0);
        let each = all.iter().flat_map(|steps| steps.slowest.iter().map(move |step| (steps, step)));
        let mut slow: Vec<_> = each
            .filter(|(steps, step)| {
                excess(step) > steps.usual.duration_ns.unwrap_or(0).cast_signed() / NOTICEABLE
            })
            .collect();
        slow.sort_by_key(|(_, step)| Reverse(excess(step)));
        slow.truncate(self.layout.rows.div_ceil(2));
        if slow.is_empty() {
            return;
        }
        self.section("Slowest steps", "against the usual one of their kind");
        let rows = slow.iter().map(|(steps, step)| {
            let (part, ns) = largest_part(step);
            let cells = vec![
                optional(step.figures.duration_ns, duration),
                difference(excess(step)),
                format!("{part} {}", difference(ns)),
                format!("{:.3}s", step.offset_ns as f64 / 1e9),
            ];
            (cells, Name::Plain(labels.label(who(steps), &step.name)))
        });
        self.table(&["Took", "More", "Most of that", "At", "Step"], rows);
        let (steps, step) = slow[0];
        if !step.kernels.is_empty()
            && ["compute", "exposed collectives"].contains(&largest_part(step).0)
        {
            self.section(
                "Kernels that took longer",
                &format!("in {}", labels.label(who(steps), &step.name)),
            );
            let rows = step.kernels.iter().map(|it| {
                let cells = vec![
                    duration(it.total_ns),
                    duration(it.usual_ns),
                    count(it.calls),
                    format!("{:.1}", it.usual_calls),
                ];
                (cells, Name::Kernel(it.name.clone()))
            });
            self.table(&["Total", "Usual", "Calls", "Usual", "Name"], rows);
        }
    }
}

fn largest_part(step: &SlowStep) -> (&'static str, i64) {
    let known = step.over_usual.parts().filter_map(|(part, ns)| Some((part, ns?)));
    known.max_by_key(|(_, ns)| *ns).unwrap_or((UNKNOWN, 0))
}
