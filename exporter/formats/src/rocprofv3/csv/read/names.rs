//! What the names of rocprofv3's files say. Content alone decides what a file is.

use std::path::Path;

use crate::rocprofv3::tables::{DATABASE_ENDING, JSON_ENDING, Table};

/// rocprofv3's database, and a table that only `rocpd convert` writes.
const OTHER_ENDINGS: [&str; 3] = [JSON_ENDING, DATABASE_ENDING, "regions_trace.csv"];

/// What the files of one run have in common, such as `4711_`; or `None` if rocprofv3 would not
/// have given a file this name.
pub fn prefix(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let lower = name.to_ascii_lowercase();
    let lower = lower.strip_suffix(".gz").unwrap_or(&lower);
    let mut endings = Table::ALL.into_iter().map(Table::csv_ending).chain(OTHER_ENDINGS);
    let start = endings.find_map(|ending| lower.strip_suffix(ending))?;
    Some(name[..start.len()].to_owned())
}

/// Whether a file of this name had better be a recording.
pub fn is_rocprofv3_name(path: &Path) -> bool {
    // Many programs give their files these names.
    let common = [JSON_ENDING, Table::Losses.csv_ending(), Table::Unfinished.csv_ending()];
    prefix(path).is_some() && !common.iter().any(|name| path.to_string_lossy().contains(name))
}
