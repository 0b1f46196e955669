//! The section that says how the usual steps changed.

use console::Style;

use super::{WORSE, percent};
use crate::summary::StepChange;
use crate::summary::text::page::{Name, Page};
use crate::summary::text::places::Who;
use crate::summary::text::units::{difference, duration, optional};

fn who(step: &StepChange) -> Who<'_> {
    (step.host.as_deref(), step.pid, step.rank)
}

impl Page {
    pub(super) fn step_changes(&mut self, steps: &[StepChange], threshold: f64) {
        if steps.is_empty() {
            return;
        }
        let (style, remark) = match steps.iter().any(|it| it.worse) {
            true => (
                Style::new().red(),
                format!("the usual one; {WORSE} takes or launches over {threshold}% more time"),
            ),
            false => (Style::new(), "the usual one, and the change in its parts".into()),
        };
        self.heading("Steps", style, &remark);
        let labels = self.labels(steps.iter().map(who));
        let mut shown: Vec<_> = steps.iter().collect();
        if steps.len() > self.layout.rows {
            let by = |it: &StepChange| it.change_percent.unwrap_or(0.0).abs();
            shown.sort_by(|a, b| b.worse.cmp(&a.worse).then(by(b).total_cmp(&by(a))));
        }
        let titles = ["Compute", "Comm.", "Copies", "Idle", "Unknown"];
        let parts = |it: &StepChange| -> Vec<_> {
            let both = it.old_usual.parts().zip(it.new_usual.parts());
            both.map(|((_, old), (_, new))| new?.checked_signed_diff(old?)).collect()
        };
        let changed =
            |part: &usize| steps.iter().any(|it| parts(it)[*part].is_some_and(|ns| ns != 0));
        let columns: Vec<_> = (0..titles.len()).filter(changed).collect();
        let rows = shown.into_iter().map(|it| {
            let (mut cells, parts) = (vec![percent(it.change_percent, it.worse)], parts(it));
            cells.extend([it.old_usual, it.new_usual].map(|it| optional(it.duration_ns, duration)));
            cells.extend(columns.iter().map(|part| optional(parts[*part], difference)));
            (cells, Name::Plain(labels.label(who(it), &it.name)))
        });
        let titles = columns.iter().map(|part| titles[*part]);
        let titles = ["Change", "Before", "Now"].into_iter().chain(titles).chain(["Kind"]);
        self.table(&titles.collect::<Vec<_>>(), rows);
    }
}
