//! The `*_stats.csv` files.

use std::io::{self, Write};
use std::path::Path;

use super::tally::Tally;
use super::{DOMAINS_FILE, Stats, ranked};
use crate::rocprofv3::cells::scientific;
use crate::rocprofv3::csv::write::Cell;
use crate::rocprofv3::files::{Files, with_ending};

const HEADER: &str =
    r#""Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev""#;

impl Stats {
    pub fn write_files(&self, prefix: &Path, files: &mut Files) -> io::Result<()> {
        let mut put =
            |file, text: Vec<u8>| files.replace(with_ending(prefix, file), vec![text.into()]);
        self.domains().try_for_each(|(_, file, domain)| put(file, table(domain.rows())?))?;
        if self.domains().next().is_some() {
            put(DOMAINS_FILE, table(self.domains().map(|(name, _, it)| (name, &it.total)))?)?;
        }
        Ok(())
    }
}

fn table<'a>(rows: impl Iterator<Item = (&'a str, &'a Tally)>) -> io::Result<Vec<u8>> {
    let real = |it: f64| if it > 0.01 { format!("{it:.6}") } else { scientific(it, 8) };
    let mut out = format!("{HEADER}\n").into_bytes();
    for (name, tally, percent) in ranked(rows) {
        let percent = match percent {
            1.0.. => format!("{percent:.2}"),
            0.01.. => format!("{percent:.4}"),
            _ => scientific(percent, 3),
        };
        let Tally { count, sum, min, max, .. } = tally;
        let (mean, deviation) = (real(tally.mean()), real(tally.deviation()));
        name.write(&mut out)?;
        writeln!(out, "{count},{sum},{mean},{percent},{min},{max},{deviation}")?;
    }
    Ok(out)
}
