//! `results.csv`: kernels with their counters.

use super::Reader;
use super::row::{Cell, KERNEL_COLUMNS, Row};
use crate::import::InputError;
use crate::import::importer::Importer;
use crate::rocprofv3::csv::read::table::Table;
use crate::rocprofv3::csv::read::{CsvFile, same_name};

pub fn read(csv: &CsvFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let (mut table, mut reader) = (Table::open(csv)?, Reader::new(&csv.file, importer));
    let known = |name| KERNEL_COLUMNS.into_iter().find(|known| same_name(known, name));
    let columns: Vec<_> =
        table.columns().map(|(column, name)| (column, known(name).unwrap_or(name))).collect();
    while table.next_row()? {
        reader.importer.count_read(&csv.file, || table.share_read());
        let cells =
            columns.iter().map(|&(column, name)| (name.into(), Cell::Text(table.text(column))));
        let row = Row { cells: cells.collect(), delimiter: csv.header.delimiter };
        reader.take(&row).map_err(|cause| table.error(cause))?;
    }
    Ok(())
}
