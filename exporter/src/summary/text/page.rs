//! Headings, lines and tables that fit a width.

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};

use super::{Layout, harmless};
use crate::kernel_name::KernelName;

const INDENT: &str = "  ";
const FACT_NAME: usize = 22;
/// A name gets so many columns even if the line is then too long.
const NARROWEST_NAME: usize = 12;

/// A table's last cell, which takes the room that the figures leave.
pub enum Name {
    Kernel(String),
    Plain(String),
}

pub type Row = (Vec<String>, Name);

pub struct Page {
    pub layout: Layout,
    text: String,
}

impl Page {
    pub fn new(layout: Layout) -> Self {
        Self { layout, text: String::new() }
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
    pub fn table(&mut self, titles: &[&str], rows: impl ExactSizeIterator<Item = Row>) {
        let left_out = rows.len().saturating_sub(self.layout.rows);
        let rows: Vec<_> = rows.take(self.layout.rows).collect();
        let Some((name_title, titles)) = titles.split_last() else { return };
        let widths = titles.iter().enumerate().map(|(column, title)| {
            let cells = rows.iter().map(|(cells, _)| measure_text_width(&harmless(&cells[column])));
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
        for (cells, name) in &rows {
            self.push(&(figures(&mut cells.iter().map(String::as_str)) + &name.within(room)));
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

impl Name {
    fn within(&self, room: usize) -> String {
        let name = match self {
            Self::Plain(name) => harmless(name),
            Self::Kernel(name) => {
                let short = harmless(&KernelName::new(&name.as_str().into()).short);
                if measure_text_width(&short) <= room { short } else { without_scopes(&short) }
            }
        };
        if measure_text_width(&name) <= room {
            return name;
        }
        // Names that begin alike often differ at their ends.
        let reversed: String = name.chars().rev().collect();
        let end: String = truncate_str(&reversed, room / 4, "").chars().rev().collect();
        format!("{}{end}", truncate_str(&name, room - measure_text_width(&end), "…"))
    }
}

/// `gemm<Tile>` for `ck::gemm<ck::Tile>`.
fn without_scopes(name: &str) -> String {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let (scoped, last) = name.rsplit_once("::").unwrap_or(("", name));
    scoped.split("::").map(|part| part.trim_end_matches(is_word)).chain([last]).collect()
}
