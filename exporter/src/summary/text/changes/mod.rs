//! The sections of a comparison.

mod steps;
mod totals;

use console::Style;

use super::page::{Name, Page};
use super::units::{NOTHING, count, mean, optional};
use crate::summary::{Change, Comparison, Measure};

/// Marks what counts as a regression.
const WORSE: &str = "!";

fn percent(change: Option<f64>, is_worse: bool) -> String {
    let change = optional(change, |percent| format!("{percent:+.1}%"));
    if is_worse { format!("{WORSE} {change}") } else { change }
}

fn before_and_now(old: u64, new: u64) -> String {
    if old == new { count(new) } else { format!("{}→{}", count(old), count(new)) }
}

impl Page {
    pub fn changes(&mut self, comparison: &Comparison) {
        let Comparison { threshold, slower, faster, added, removed, .. } = comparison;
        self.totals(comparison);
        self.step_changes(&comparison.steps, threshold.percent);
        if let Some(time) = &comparison.kernel_time {
            self.kernel_time(time, threshold.min_share_percent);
        }
        let of = |changes: &[Change]| {
            let (some, all) = (count(changes.len() as u64), count(comparison.compared() as u64));
            format!("{some} of {all}, by more than {}% for each call", threshold.percent)
        };
        self.list("Slower", Style::new().red(), &of(slower), slower);
        self.list("Faster", Style::new().green(), &of(faster), faster);
        for (title, changes) in [("Added", added), ("Removed", removed)] {
            if !changes.is_empty() {
                self.list(title, Style::new(), &count(changes.len() as u64), changes);
            }
        }
    }

    fn list(&mut self, title: &str, style: Style, remark: &str, changes: &[Change]) {
        if changes.is_empty() {
            return self.heading(title, Style::new(), remark);
        }
        self.heading(title, style, remark);
        let rows = changes.iter().map(|it| {
            let known = |ns: f64| if ns > 0.0 { mean(ns) } else { NOTHING.into() };
            let calls = before_and_now(it.old_calls, it.new_calls);
            let range = match &it.kind {
                Some(kind) => format!("{} ({kind})", it.name),
                None => it.name.clone(),
            };
            let (measure, name) = match it.measure {
                Measure::Kernel => ("kernel", Name::Kernel(it.name.clone())),
                Measure::Range => ("range", Name::Plain(range)),
                Measure::RangeGpu => ("range GPU", Name::Plain(range)),
            };
            let change = percent(it.change_percent, false);
            (
                vec![change, known(it.old_mean_ns), known(it.new_mean_ns), calls, measure.into()],
                name,
            )
        });
        self.table(&["Change", "Before", "Now", "Calls", "Of", "Name"], rows);
    }
}
