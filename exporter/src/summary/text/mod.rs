//! A summary for people.

mod changes;
mod collectives;
mod deep;
mod gpus;
mod graphs;
mod names;
mod page;
mod places;
mod sections;
mod source_lines;
mod steps;
mod trust;
mod units;

use page::Page;

use super::{Comparison, Summary};

/// How text is laid out.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The columns that a line may take.
    pub width: usize,
    /// The rows that a table may have.
    pub rows: usize,
    /// Whether to use a terminal's colours.
    pub colour: bool,
}

impl Default for Layout {
    fn default() -> Self {
        Self { width: 80, rows: 10, colour: false }
    }
}

/// Whether a character could steer a terminal, or reorder the text around it.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text`, fit to be printed on one line.
///
/// ```
/// assert_eq!(rocspan::summary::harmless("a\x1b[2Jb"), "a\u{fffd}[2Jb");
/// ```
pub fn harmless(text: &str) -> String {
    text.replace(steers, "\u{fffd}")
}

impl Summary {
    /// Every section that has something to say.
    pub fn text(&self, layout: Layout) -> String {
        let mut page = Page::new(layout, &self.processes);
        page.stuck(&self.stuck);
        page.steps(&self.steps);
        page.kernels(&self.kernels);
        page.graphs(&self.graphs);
        page.operators(&self.operators);
        page.source_lines(self);
        page.gpus(&self.gpus);
        page.collectives(self);
        page.stragglers(&self.stragglers);
        page.idle_by_cause(&self.gpus);
        page.idle_gaps(self);
        page.copies(&self.copies);
        page.synchronisation(&self.synchronisation);
        page.calls(&self.calls);
        page.ranges(&self.ranges);
        page.counters(&self.counters);
        page.thread_traces(&self.thread_traces);
        page.samples(&self.samples);
        page.trust(&self.trust);
        page.into_text()
    }

    /// The top kernels and the GPUs, or else what is stuck.
    pub fn brief(&self, layout: Layout) -> String {
        let mut page = Page::new(Layout { rows: layout.rows.min(5), ..layout }, &self.processes);
        if self.kernels.is_empty() {
            page.stuck(&self.stuck);
        }
        page.kernels(&self.kernels);
        page.layout.rows = layout.rows;
        page.gpus(&self.gpus);
        page.into_text()
    }

    /// What changed since a baseline, and whether this trace can be trusted.
    pub fn text_of_changes(&self, comparison: &Comparison, layout: Layout) -> String {
        let mut page = Page::new(layout, &self.processes);
        page.changes(comparison);
        page.trust(&self.trust);
        page.into_text()
    }

    /// All of it as JSON, which is as safe to print as the text is.
    pub fn json(&self, comparison: Option<&Comparison>) -> serde_json::Result<String> {
        #[derive(serde::Serialize)]
        struct Document<'a> {
            rocspan_summary: u32,
            #[serde(flatten)]
            summary: &'a Summary,
            #[serde(skip_serializing_if = "Option::is_none")]
            comparison: Option<&'a Comparison>,
        }
        let document = Document { rocspan_summary: super::VERSION, summary: self, comparison };
        let mut json = String::new();
        for character in serde_json::to_string_pretty(&document)?.chars().chain(['\n']) {
            match character != '\n' && steers(character) {
                true => json += &format!("\\u{:04x}", u32::from(character)),
                false => json.push(character),
            }
        }
        Ok(json)
    }
}
