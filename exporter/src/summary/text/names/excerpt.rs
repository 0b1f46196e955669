//! Cuts one name around the parts that have to stay.

use std::ops::Range;

use console::measure_text_width;

use crate::kernel_name::{KernelName, Outline};
use crate::summary::harmless;

/// The bytes of a name's beginning that come before all else.
const FIRST: usize = 4;
/// The bytes of a telling part that come before any difference: enough for `MT256x256x128`.
const TELLING: usize = 13;
/// A difference is shown with at most so many characters before it, and as many from it on.
const CONTEXT: usize = 8;
const MOST_BYTES_A_COLUMN: usize = 4;

type Part = Range<usize>;

/// A name, and the parts of it that a label should show.
#[derive(Default)]
pub struct Excerpt<'a> {
    whole: &'a str,
    text: String,
    telling: Option<Part>,
    data_type: Option<Part>,
    ending: Option<Part>,
    differences: Vec<Part>,
}

/// How many bytes two names begin with alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shared {
    Text(usize),
    /// They differ only in what the text leaves out, such as parameters.
    Whole(usize),
}

impl<'a> Excerpt<'a> {
    pub fn of_text(whole: &'a str, room: usize) -> Self {
        Self { whole, text: whole.into(), ending: Some(ending(whole, room)), ..Self::default() }
    }

    pub fn of_kernel(whole: &'a str, room: usize) -> Self {
        let KernelName { short, full } = KernelName::new(&whole.into());
        if !short.contains('…') && measure_text_width(&harmless(&short)) <= room {
            return Self { whole, text: short.to_string(), ..Self::default() };
        }
        let Outline { text, telling, data_type } = Outline::new(&full);
        let ending = (telling.is_none() && !text.contains('<')).then(|| ending(&text, room));
        Self { whole, text, telling, data_type, ending, differences: Vec::new() }
    }

    pub fn data_type(&self) -> Option<&str> {
        self.data_type.clone().map(|part| &self.text[part])
    }

    /// What to sort by, for names that begin alike to be neighbours.
    pub fn order(&self) -> (String, &'a str) {
        (self.text.clone(), self.whole)
    }

    pub fn shared_with(&self, other: &Self) -> Shared {
        let shared =
            |a: &str, b: &str| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
        match self.text == other.text {
            true => Shared::Whole(shared(self.whole, other.whole)),
            false => Shared::Text(shared(&self.text, &other.text)),
        }
    }

    pub fn show_data_type(&mut self) {
        self.differences.extend(self.data_type.clone());
    }

    pub fn show_after(&mut self, shared: Shared) {
        let part = match shared {
            Shared::Text(bytes) => word_at(&self.text, bytes),
            Shared::Whole(bytes) => {
                let (word, end) = (&self.whole[word_at(self.whole, bytes)], self.text.len());
                if !word.trim().is_empty() {
                    self.text.extend(["…", word]);
                }
                end..self.text.len()
            }
        };
        self.differences.push(part);
    }

    /// Fit to be printed, in at most `room` columns.
    pub fn within(&self, room: usize) -> String {
        let mut label = Label { text: &self.text, room, parts: Vec::new() };
        if label.add(0..self.text.len()) {
            return label.written();
        }
        if let Some(telling) = &self.telling {
            label.add_most(telling.start..telling.end.min(telling.start + TELLING));
            label.add_most(0..FIRST);
        } else {
            label.add_most(0..room / 3);
        }
        for difference in self.differences.iter().rev() {
            label.add(difference.clone());
        }
        self.telling.iter().for_each(|telling| label.add_most(telling.clone()));
        if let Some(ending) = &self.ending {
            label.add(ending.clone());
        }
        label.add_most(0..self.text.len());
        if room == 0 { String::new() } else { label.written() }
    }
}

/// The parts of a text that fit so far.
struct Label<'a> {
    text: &'a str,
    room: usize,
    parts: Vec<Part>,
}

impl Label<'_> {
    /// Adds all of a part or none of it.
    fn add(&mut self, part: Part) -> bool {
        let fits = self.fits(part.clone());
        self.parts.extend(fits.then_some(part));
        fits
    }

    /// Adds as much of a part's beginning as fits.
    fn add_most(&mut self, Part { start, end }: Part) {
        let end = end.min(start.saturating_add(self.room.saturating_mul(MOST_BYTES_A_COLUMN)));
        let characters = self.text[start..self.text.floor_char_boundary(end)].char_indices();
        let ends: Vec<_> = characters.map(|(at, it)| start + at + it.len_utf8()).collect();
        let fitting = ends.partition_point(|end| self.fits(start..*end));
        if let Some(end) = ends[..fitting].last() {
            self.add(start..*end);
        }
    }

    fn fits(&mut self, part: Part) -> bool {
        self.parts.push(part);
        let width = measure_text_width(&self.written());
        self.parts.pop();
        width <= self.room
    }

    fn written(&self) -> String {
        let mut parts: Vec<_> =
            self.parts.iter().filter(|part| !part.is_empty()).cloned().collect();
        parts.sort_by_key(|part| part.start);
        parts.push(self.text.len()..self.text.len());
        let (mut label, mut reached) = (String::new(), 0);
        for Part { start, end } in parts {
            match &self.text[reached..start.max(reached)] {
                gap if gap.len() <= 1 => label += gap,
                _ if self.text[start..].starts_with('…') => {}
                _ => label.push('…'),
            }
            label += &self.text[start.max(reached)..end.max(reached)];
            reached = reached.max(end);
        }
        harmless(&label)
    }
}

/// The last identifier unless it is very long or short: names that begin alike often differ there.
fn ending(text: &str, room: usize) -> Part {
    let is_letter = |it: char| it.is_alphanumeric() || it == '_';
    let before = text.trim_end_matches(|it| !is_letter(it)).trim_end_matches(is_letter);
    // Python's built-in methods end in an address, which says nothing.
    if text[before.len()..].starts_with("0x") {
        return text.len()..text.len();
    }
    let last = text.len() - before.len();
    let bytes = if last <= room / 5 * 3 { last.max(room / 4) } else { room / 4 };
    text.ceil_char_boundary(text.len().saturating_sub(bytes))..text.len()
}

/// The word that a byte is in. A number comes with those that follow it.
fn word_at(text: &str, byte: usize) -> Part {
    let at = text.floor_char_boundary(byte);
    let before = text[..at].chars().rev().take_while(|it| it.is_alphanumeric()).take(CONTEXT);
    let start = at - before.map(char::len_utf8).sum::<usize>();
    let is_number = text[start..].starts_with(|it: char| it.is_ascii_digit());
    let belongs = |it: char| match is_number {
        true => it.is_ascii_digit() || ",x[]".contains(it),
        false => it.is_alphanumeric(),
    };
    let after = text[at..].chars().take(CONTEXT).enumerate();
    let after = after.take_while(|(index, it)| *index == 0 || belongs(*it));
    let end = at + after.map(|(_, it)| it.len_utf8()).sum::<usize>();
    start..start + text[start..end].trim_end_matches(',').len()
}
