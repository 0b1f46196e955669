//! `results.db`, where the column `Index` joins calls and their work.

use rusqlite::types::ValueRef;

use super::Reader;
use super::row::{Cell, Row};
use crate::import::InputError;
use crate::import::format::Format;
use crate::import::importer::{Importer, InputFile};
use crate::rocpd::database::Tables;

pub fn read(
    tables: &Tables,
    names: &[&str],
    file: &InputFile,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    importer.format = Format::RocprofDatabase;
    let mut reader = Reader::new(file, importer);
    for table in names {
        // rusqlite would panic at a column's name that is not UTF-8.
        let mut columns = Vec::new();
        tables.each_row(&format!("SELECT name FROM pragma_table_xinfo('{table}')"), |row| {
            columns.push(row.text(0).into_owned());
            Ok(())
        })?;
        tables.each_row(&format!("SELECT * FROM {{{table}}}"), |row| {
            let cells = columns.iter().map(Into::into).zip(row.cells().map(cell)).collect();
            let taken = reader.take(&Row { cells, delimiter: b',' })?;
            Ok(taken.map_or(Ok(()), |(key, linked)| reader.link(key, linked))?)
        })?;
    }
    reader.finish().map_err(|error| file.error(error))
}

fn cell(value: ValueRef<'_>) -> Cell<'_> {
    match value {
        ValueRef::Integer(value) => Cell::Whole(value),
        ValueRef::Real(value) => Cell::Real(value),
        other => Cell::Text(String::from_utf8_lossy(other.as_bytes().unwrap_or_default())),
    }
}
