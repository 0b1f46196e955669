//! Reads rocprofv3's CSV files, of any release, also as people save them again.

mod agents;
mod header;
mod names;
mod processes;
mod quotes;
mod rows;
mod sources;
pub mod table;

use std::collections::BTreeMap;
use std::fs;

pub use header::{Header, Kind, Recognised, same_name};
pub use names::{is_rocprofv3_name, prefix};
use rows::Run;

use crate::import::InputError;
use crate::import::content::{Content, HEAD_BYTES};
use crate::import::importer::{Importer, InputFile};
use crate::rocprofv3::tables::Table;

pub struct CsvFile {
    pub file: InputFile,
    pub header: Header,
}

/// One of rocprofv3's tables.
pub type KnownTable = (Kind, CsvFile);

/// Reads the files of one folder. Those whose names start alike are of one run.
pub fn read_folder(files: Vec<KnownTable>, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let mut runs: BTreeMap<String, Vec<KnownTable>> = BTreeMap::new();
    let (named, renamed): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(_, csv)| prefix(&csv.file.path).is_some());
    for (kind, csv) in named {
        runs.entry(prefix(&csv.file.path).unwrap_or_default()).or_default().push((kind, csv));
    }
    let only = runs.keys().next().filter(|_| runs.len() == 1).cloned();
    if !renamed.is_empty() {
        runs.entry(only.unwrap_or_default()).or_default().extend(renamed);
    }
    runs.into_iter().try_for_each(|(prefix, files)| read_run(&prefix, files, importer))
}

fn read_run(
    prefix: &str,
    mut files: Vec<KnownTable>,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    let besides = [Table::Agents, Table::Losses, Table::Unfinished];
    files.extend(besides.map(|table| unnamed(table, prefix, &files)).into_iter().flatten());
    // The tables that name processes come first, and tell whose the others' rows are.
    files.sort_by_key(|(kind, _)| *kind);
    let mut run = Run::new(prefix, files.iter().any(|(kind, _)| *kind == Kind::Scratch));
    for (kind, csv) in &files {
        run.read(*kind, csv, importer)?;
        importer.done_with(&csv.file);
    }
    run.finish(importer);
    Ok(())
}

/// A table that is about the whole run, where the user named other files of the run but not that.
fn unnamed(table: Table, prefix: &str, files: &[KnownTable]) -> Option<KnownTable> {
    let is_it = |(kind, csv): &KnownTable| match table {
        Table::Agents => *kind == Kind::Agents,
        _ => csv.file.name().to_string().to_ascii_lowercase().contains(table.csv_ending()),
    };
    let (_, first) = files.first().filter(|_| !files.iter().any(is_it))?;
    ["", ".gz"].iter().find_map(|packed| {
        let name = format!("{prefix}{}{packed}", table.csv_ending());
        let path = first.file.path.with_file_name(name);
        let file = InputFile { bytes: 0, ..InputFile::new(&path, &fs::metadata(&path).ok()?) };
        let head = Content::open_text(&path).and_then(|text| text.head(HEAD_BYTES)).ok()?;
        let Recognised::Table(kind, header) = Header::recognise(&head)? else { return None };
        Some((kind, CsvFile { file, header }))
    })
}
