//! The section that says whether the trace is whole.

use console::Style;

use super::page::Page;
use super::units::{count, duration};
use crate::summary::Trust;

impl Page {
    pub fn trust(&mut self, trust: &Trust) {
        match trust.doubts.is_empty() {
            true => self.heading("Trust", Style::new().green(), "nothing is known to be missing"),
            false => {
                self.heading("Trust", Style::new().red(), "the trace is incomplete or damaged")
            }
        }
        let mut fact = |name: &str, value: String| self.fact(name, &value);
        fact("Records", count(trust.records));
        let (linked, operations) = (count(trust.linked), count(trust.operations));
        let untraced =
            trust.linked + trust.launched_earlier + trust.work_without_launch < trust.operations;
        let why = if untraced { " (launches not traced)" } else { "" };
        fact("Linked to a launch", format!("{linked} of {operations} operations{why}"));
        if trust.launched_earlier > 0 {
            fact(
                "Launched earlier",
                format!("{}, before the recording began", count(trust.launched_earlier)),
            );
        }
        fact("Launches without work", count(trust.launches_without_work));
        fact("Work without a launch", count(trust.work_without_launch));
        for (cause, lost) in &trust.lost {
            fact("Lost", format!("{} ({cause})", count(*lost)));
        }
        if trust.lost.is_empty() {
            fact("Lost", count(0));
        }
        trust.missing.iter().for_each(|cause| fact("Missing", cause.clone()));
        if trust.evicted > 0 {
            fact("Not waited for", count(trust.evicted));
        }
        if trust.filtered > 0 {
            fact("Filtered out", count(trust.filtered));
        }
        trust.filters.iter().for_each(|filter| fact("Filter", filter.clone()));
        if trust.stretched > 0 {
            fact(
                "Stretched kernels",
                format!("{}, over later ones of their stream", count(trust.stretched)),
            );
        }
        fact("Damaged times", count(trust.damaged));
        fact(
            "Paused",
            if trust.paused_ns > 0 { duration(trust.paused_ns) } else { "never".into() },
        );
        for source in &trust.sources {
            let versions = source.versions.iter().map(|(of, version)| format!("{of} {version}"));
            let versions =
                Some(versions.collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty());
            let versions = versions.as_deref().unwrap_or("no runtime version recorded");
            let processes = match source.processes {
                1 => String::new(),
                several => format!(", {} processes", count(several)),
            };
            fact("Source", format!("{}{processes} ({versions})", source.name));
        }
    }
}
