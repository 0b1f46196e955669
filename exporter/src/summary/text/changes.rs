//! The sections of a comparison.

use console::Style;

use super::page::{Name, Page};
use super::units::{NOTHING, count, mean, optional};
use crate::summary::{Change, Comparison, Measure};

impl Page {
    pub fn changes(&mut self, comparison: &Comparison) {
        let Comparison { threshold, slower, faster, added, removed, .. } = comparison;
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
            let calls = match it.old_calls == it.new_calls {
                true => count(it.new_calls),
                false => format!("{}→{}", count(it.old_calls), count(it.new_calls)),
            };
            let (measure, name) = match it.measure {
                Measure::Kernel => ("kernel", Name::Kernel(it.name.clone())),
                Measure::Range => ("range", Name::Plain(it.name.clone())),
                Measure::RangeGpu => ("range GPU", Name::Plain(it.name.clone())),
            };
            let change = optional(it.change_percent, |percent| format!("{percent:+.1}%"));
            (
                vec![change, known(it.old_mean_ns), known(it.new_mean_ns), calls, measure.into()],
                name,
            )
        });
        self.table(&["Change", "Before", "Now", "Calls", "Of", "Name"], rows);
    }
}
