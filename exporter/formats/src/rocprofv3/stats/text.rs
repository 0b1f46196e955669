//! The summary as text, in the tables that scripts for rocprofv3 cut apart.

use foldhash::HashMap;

use super::{Domain, Statistics, Stats, Tally, TimeUnit, ranked};
use crate::rocprofv3::cells::scientific;

/// The least width of each column.
const WIDTHS: [usize; 9] = [40, 12, 15, 15, 15, 13, 15, 15, 15];
/// A name that is longer than this does not widen all the other rows.
const WIDEST: usize = 512;

impl Stats {
    pub fn text(&self, asked: &Statistics) -> String {
        let all: Vec<_> = self.domains().map(|(name, _, domain)| (name, domain)).collect();
        let each = all.iter().filter(|_| asked.per_domain).map(|domain| vec![*domain]);
        let groups = asked.groups.iter().map(|group| {
            let whole = regex::Regex::new(&format!("^(?:{group})$"));
            let is_in = |name| whole.as_ref().is_ok_and(|whole| whole.is_match(name));
            all.iter().copied().filter(|(name, _)| is_in(name)).collect()
        });
        let mut text = String::new();
        for domains in each.chain(groups) {
            let names: Vec<_> = domains.iter().map(|(name, _)| *name).collect();
            text += &table(&format!("{} SUMMARY", names.join(" + ")), &domains, asked.unit);
        }
        if asked.summary {
            text += &table("SUMMARY", &all, asked.unit);
        }
        text
    }
}

fn table(title: &str, domains: &[(&str, &Domain)], unit: TimeUnit) -> String {
    let (word, nanoseconds) = unit.facts();
    let exact = |time: u64| match unit {
        TimeUnit::Nanoseconds => time.to_string(),
        _ => (time as f64 / f64::from(nanoseconds)).to_string(),
    };
    let rough = |time: f64| scientific(time / f64::from(nanoseconds), 3);
    // As in rocprofv3, a name has one row, with the first domain that has it.
    let mut by_name = HashMap::<_, (_, Tally)>::default();
    for (domain, it) in domains {
        for (name, tally) in it.rows() {
            by_name.entry(name).or_insert((*domain, Tally::default())).1.join(tally);
        }
    }
    let rows = by_name.iter().map(|(name, (domain, tally))| ((*name, *domain), tally));
    let rows = ranked(rows).into_iter().map(|((name, domain), it, percent)| {
        [
            name.replace(char::is_control, " "),
            domain.into(),
            it.count.to_string(),
            exact(it.sum),
            rough(it.mean()),
            format!("{percent:.6}"),
            exact(it.min),
            exact(it.max),
            rough(it.deviation()),
        ]
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return String::new();
    }
    let mut widths = WIDTHS;
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, WIDEST);
        }
    }
    let line = |cell: &dyn Fn(usize, usize) -> String| {
        let cells = widths.into_iter().enumerate().map(|(column, width)| cell(column, width));
        format!("|{}|\n", cells.collect::<Vec<_>>().join("|"))
    };
    let heads = "NAME,DOMAIN,CALLS,DURATION (_),AVERAGE (_),PERCENT (INC),MIN (_),MAX (_),STDDEV";
    let heads: Vec<_> = heads.split(',').map(|head| head.replace('_', word)).collect();
    let mut text = format!("\nROCPROFV3 {title}:\n\n");
    text += &line(&|column, width| format!(" {:^width$} ", heads[column]));
    text += &line(&|_, width| "-".repeat(width + 2));
    for row in &rows {
        text += &line(&|column, width| match column {
            0 | 1 => format!(" {:<width$} ", row[column]),
            _ => format!(" {:>width$} ", row[column]),
        });
    }
    text + "\n"
}
