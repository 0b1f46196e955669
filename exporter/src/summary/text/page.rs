//! Headings, lines and tables that fit a width.

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};

pub use super::names::Name;
use super::names::labels;
use super::places::Titles;
use super::{Layout, harmless};
use crate::summary::ProcessTitle;

const INDENT: &str = "  ";
const FACT_NAME: usize = 22;
/// With less room than this for the names, it is the lines that are cut.
const NARROWEST_NAME: usize = 6;
/// Names are also told from those of so many rows that are left out.
const UNSEEN_ROWS: usize = 1000;

pub type Row = (Vec<String>, Name);

pub struct Page {
    pub layout: Layout,
    pub titles: Titles,
    text: String,
}

impl Page {
    pub fn new(layout: Layout, processes: &[ProcessTitle]) -> Self {
        Self { layout, titles: Titles::of(processes), text: String::new() }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn heading(&mut self, title: &str, style: Style, remark: &str) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        let title = self.styled(title, style.bold());
        self.push(&format!("{title}: {}", harmless(remark)));
    }

    pub fn line(&mut self, line: &str) {
        self.push(&format!("{INDENT}{}", harmless(line)));
    }

    /// A name and its value, which goes on in further lines where it has to.
    pub fn fact(&mut self, name: &str, value: &str) {
        let mut line = format!("{name:<FACT_NAME$}");
        for word in value.split(' ') {
            let needed = INDENT.len() + measure_text_width(&line) + 1 + measure_text_width(word);
            if needed > self.layout.width && line.len() > FACT_NAME {
                self.line(&std::mem::replace(&mut line, " ".repeat(FACT_NAME)));
            }
            line = line + " " + word;
        }
        self.line(&line);
    }

    /// The first rows, and how many are left. `titles` has one for the name too.
    pub fn table(&mut self, titles: &[&str], mut rows: impl ExactSizeIterator<Item = Row>) {
        let left_out = rows.len().saturating_sub(self.layout.rows);
        let (shown, mut names): (Vec<_>, Vec<_>) = rows.by_ref().take(self.layout.rows).unzip();
        names.extend(rows.take(UNSEEN_ROWS).map(|(_, name)| name));
        let Some((name_title, titles)) = titles.split_last() else { return };
        let widths = titles.iter().enumerate().map(|(column, title)| {
            let cells = shown.iter().map(|cells| measure_text_width(&harmless(&cells[column])));
            cells.fold(title.len(), usize::max)
        });
        let widths: Vec<_> = widths.collect();
        let figures = |cells: &mut dyn Iterator<Item = &str>| {
            let padded = cells.zip(&widths).map(|(cell, width)| {
                format!(" {}", pad_str(&harmless(cell), *width, Alignment::Right, None))
            });
            format!(" {}  ", padded.collect::<String>())
        };
        let header = figures(&mut titles.iter().copied());
        let room = self.layout.width.saturating_sub(header.len()).max(NARROWEST_NAME);
        self.push(&self.styled(&(header + name_title), Style::new().dim()));
        for (cells, label) in shown.iter().zip(labels(&names, room)) {
            self.push(&(figures(&mut cells.iter().map(String::as_str)) + &label));
        }
        if left_out > 0 {
            self.line(&format!("and {} more", super::units::count(left_out as u64)));
        }
    }

    fn styled(&self, text: &str, style: Style) -> String {
        style.force_styling(self.layout.colour).apply_to(text).to_string()
    }

    fn push(&mut self, line: &str) {
        self.text += &truncate_str(line.trim_end(), self.layout.width, "…");
        self.text.push('\n');
    }
}
