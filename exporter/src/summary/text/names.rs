//! Labels that tell a table's rows apart.

mod excerpt;
#[cfg(test)]
mod tests;

use console::measure_text_width;
use excerpt::Excerpt;
use foldhash::{HashMap, HashSet};

/// How often names that look alike are given one more difference, before they are numbered.
const ROUNDS: usize = 4;

/// A table's last cell, which takes the room that the figures leave.
pub enum Name {
    Kernel(String),
    Plain(String),
}

impl Name {
    fn text(&self) -> &str {
        let (Self::Kernel(text) | Self::Plain(text)) = self;
        text
    }
}

/// A label of at most `room` columns for each name. Only equal names get equal labels.
pub fn labels(names: &[Name], room: usize) -> Vec<String> {
    let (mut known, mut excerpts) = (HashMap::default(), Vec::new());
    let rows = names.iter().map(|name| {
        *known.entry(name.text()).or_insert_with(|| {
            excerpts.push(match name {
                Name::Kernel(name) => Excerpt::of_kernel(name, room),
                Name::Plain(name) => Excerpt::of_text(name, room),
            });
            excerpts.len() - 1
        })
    });
    let rows: Vec<usize> = rows.collect();
    let mut labels: Vec<_> = excerpts.iter().map(|excerpt| excerpt.within(room)).collect();
    for _ in 0..ROUNDS {
        for mut group in alike(&labels) {
            show_differences(&mut excerpts, &mut group);
            group.into_iter().for_each(|index| labels[index] = excerpts[index].within(room));
        }
    }
    number(&mut labels, &excerpts, room);
    rows.into_iter().map(|index| labels[index].clone()).collect()
}

/// What can be seen of a label.
fn look(label: &str) -> String {
    let is_unseen =
        |it: char| !it.is_ascii() && measure_text_width(it.encode_utf8(&mut [0; 4])) == 0;
    label.replace(is_unseen, "").trim_end().into()
}

/// The indices of the labels that look like another, in groups.
fn alike(labels: &[String]) -> Vec<Vec<usize>> {
    let mut groups: HashMap<String, Vec<usize>> = HashMap::default();
    for (index, label) in labels.iter().enumerate() {
        groups.entry(look(label)).or_default().push(index);
    }
    let mut groups: Vec<_> = groups.into_values().filter(|group| group.len() > 1).collect();
    groups.sort_unstable();
    groups
}

/// Has each name of a group show its data type, or where it parts from the one most like it.
fn show_differences(excerpts: &mut [Excerpt<'_>], group: &mut [usize]) {
    let types_differ =
        group.iter().any(|it| excerpts[*it].data_type() != excerpts[group[0]].data_type());
    if types_differ {
        return group.iter().for_each(|index| excerpts[*index].show_data_type());
    }
    group.sort_by_key(|index| excerpts[*index].order());
    let shared: Vec<_> =
        group.windows(2).map(|pair| excerpts[pair[0]].shared_with(&excerpts[pair[1]])).collect();
    for (place, index) in group.iter().enumerate() {
        let neighbours = shared[place.saturating_sub(1)..].iter().take(1 + place.min(1));
        if let Some(most) = neighbours.max() {
            excerpts[*index].show_after(*most);
        }
    }
}

/// Ends labels that still look alike in ` #2`, ` #3` and so on.
fn number(labels: &mut [String], excerpts: &[Excerpt<'_>], room: usize) {
    let mut taken: HashSet<String> = labels.iter().map(|label| look(label)).collect();
    for group in alike(labels) {
        let mut suffixes = (2usize..).map(|number| format!(" #{number}"));
        for index in group.into_iter().skip(1) {
            let mut numbered = suffixes.by_ref().map_while(|suffix| {
                Some(excerpts[index].within(room.checked_sub(suffix.len())?) + &suffix)
            });
            if let Some(label) = numbered.find(|label| taken.insert(look(label))) {
                labels[index] = label;
            }
        }
    }
}
