//! The rows and cells of one file, with errors that name their line.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufReader, Read};

use csv::{ByteRecord, ReaderBuilder};
use rocspan_collector::record::{Interval, Nanos};

use super::CsvFile;
use super::header::same_name;
use super::quotes::Lines;
use crate::import::content::Content;
use crate::import::importer::LATEST;
use crate::import::{InputError, number};
use crate::rocprofv3::cells::unguarded;
use crate::rocprofv3::csv::columns;

const FOOTERS: [&str; 6] = ["Total", "Grand Total", "Sum", "Average", "Mean", "```"];
const CUT_OFF: &str = "the file is cut off within this row";

/// A column of the table.
#[derive(Clone, Copy)]
pub struct Column(usize);

pub struct Table<'a> {
    pub csv: &'a CsvFile,
    reader: csv::Reader<Lines>,
    row: ByteRecord,
}

impl<'a> Table<'a> {
    pub fn open(csv: &'a CsvFile) -> Result<Self, InputError> {
        let failed = |error| InputError::io(&csv.file.path, &error);
        let mut content = Content::open_text(&csv.file.path).map_err(failed)?;
        io::copy(&mut content.by_ref().take(csv.header.offset), &mut io::sink()).map_err(failed)?;
        let texts = [columns::FUNCTION, columns::KERNEL_NAME];
        let text = texts.iter().find_map(|name| csv.header.position(name));
        let around_text = text.map(|before| (before, csv.header.columns.len() - 1 - before));
        let reader = ReaderBuilder::new()
            .delimiter(csv.header.delimiter)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .from_reader(Lines::new(content, csv.header.delimiter, around_text));
        Ok(Self { csv, reader, row: ByteRecord::new() })
    }

    pub fn optional(&self, name: &str) -> Option<Column> {
        self.csv.header.position(name).map(Column)
    }

    pub fn required(&self, name: &str) -> Result<Column, InputError> {
        let missing = || self.csv.file.error(format!("the column {name} is missing")).at("header");
        self.optional(name).ok_or_else(missing)
    }

    /// Each column with its name.
    pub fn columns(&self) -> impl Iterator<Item = (Column, &'a str)> + use<'a> {
        self.csv.header.columns.iter().enumerate().map(|(index, name)| (Column(index), &**name))
    }

    /// Moves to the next row that holds a record, if there is one.
    pub fn next_row(&mut self) -> Result<bool, InputError> {
        let columns = &self.csv.header.columns;
        loop {
            self.reader.get_mut().row_bytes = 0;
            match self.reader.read_byte_record(&mut self.row) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => return Err(self.read_error(&error)),
            }
            let blank = |cell: &[u8]| cell.trim_ascii().is_empty();
            if self.row.iter().all(blank) || self.repeats_header() || self.is_footer() {
                continue;
            }
            let (cells, expected) = (self.row.len(), columns.len());
            if cells < expected && self.is_unterminated() {
                return Err(self.error(CUT_OFF));
            }
            // A spreadsheet may leave out or add empty cells at the end.
            let too_many = cells > expected && !self.row.iter().skip(expected).all(blank);
            let named = |name: &&String| !name.is_empty() && !same_name(name, "Model_Name");
            if too_many || columns.iter().skip(cells).any(|name| named(&name)) {
                let cause = format!("the row has {cells} cells, and the header has {expected}");
                return Err(self.error(cause));
            }
            return Ok(true);
        }
    }

    pub fn share_read(&self) -> f64 {
        self.reader.get_ref().share_read()
    }

    #[inline]
    pub fn bytes(&self, column: Column) -> &[u8] {
        self.row.get(column.0).unwrap_or_default()
    }

    pub fn text(&self, column: Column) -> Cow<'_, str> {
        let bytes = self.bytes(column);
        str::from_utf8(bytes)
            .map_or_else(|_| String::from_utf8_lossy(bytes), |it| unguarded(it).into())
    }

    #[inline]
    pub fn whole<T: TryFrom<u64>>(&self, column: Column) -> Result<T, InputError> {
        let value = number::whole(self.bytes(column), self.csv.header.delimiter);
        let value = value.map_err(|cause| self.bad_cell(column, cause))?;
        T::try_from(value).map_err(|_| self.bad_cell(column, "is too large"))
    }

    /// `None` if the table has no such column, or the cell is empty.
    #[inline]
    pub fn maybe<T: TryFrom<u64>>(&self, column: Option<Column>) -> Result<Option<T>, InputError> {
        let Some(column) = column else { return Ok(None) };
        match number::plain(self.bytes(column)).map(T::try_from) {
            Some(Ok(value)) => Ok(Some(value)),
            _ if self.bytes(column).trim_ascii().is_empty() => Ok(None),
            _ => self.whole(column).map(Some),
        }
    }

    pub fn real(&self, column: Column) -> Result<f64, InputError> {
        let value = number::real(self.bytes(column), self.csv.header.delimiter);
        value.map_err(|cause| self.bad_cell(column, cause))
    }

    pub fn time(&self, column: Column) -> Result<Nanos, InputError> {
        let time = self.whole(column)?;
        if time > LATEST { Err(self.bad_cell(column, "is too large")) } else { Ok(time) }
    }

    pub fn interval(&self, [start, end]: [Column; 2]) -> Result<Interval, InputError> {
        // rocprofv3 ends each row, and the end of a time has no fewer digits than its start.
        let lost_digits = || self.bytes(end).len() < self.bytes(start).len();
        if self.is_unterminated() && end.0 + 1 == self.row.len() && lost_digits() {
            return Err(self.error(CUT_OFF));
        }
        Ok(Interval::new(self.time(start)?, self.time(end)?))
    }

    #[cold]
    pub fn bad_cell(&self, column: Column, cause: &str) -> InputError {
        let name = &self.csv.header.columns[column.0];
        let cell: String = self.text(column).chars().take(60).collect();
        self.error(format!("{name} {cell:?} {cause}"))
    }

    /// An error in the current row.
    #[cold]
    pub fn error(&self, cause: impl Display) -> InputError {
        self.csv.file.error(cause).at(format_args!("line {}", self.line()))
    }

    fn read_error(&self, error: &csv::Error) -> InputError {
        match error.kind() {
            csv::ErrorKind::Io(error) => self.error(InputError::io("".as_ref(), error).cause),
            _ => self.error(error),
        }
    }

    /// A spreadsheet's sums are no record. A range or a kernel may well be called `sum`.
    fn is_footer(&self) -> bool {
        let first = self.bytes(Column(0)).trim_ascii();
        FOOTERS.iter().any(|word| first.eq_ignore_ascii_case(word.as_bytes()))
            && ![columns::FUNCTION, columns::KERNEL_NAME]
                .iter()
                .any(|name| self.csv.header.position(name) == Some(0))
    }

    /// Files that were joined with `cat` have their header more than once.
    fn repeats_header(&self) -> bool {
        let same = |(cell, name): (&[u8], &String)| {
            cell.len() == name.len() && cell.eq_ignore_ascii_case(name.as_bytes())
        };
        self.row.len() > 1 && self.row.iter().zip(&self.csv.header.columns).all(same)
    }

    /// The parser looks past a row's last byte only if no line break ends it.
    fn is_unterminated(&self) -> bool {
        self.reader.get_ref().ended
    }

    /// The parser's own count goes wrong at empty lines and at CRLF, so this counts afresh.
    fn line(&self) -> usize {
        let parsed = self.csv.header.offset + self.reader.position().byte();
        let before = parsed.saturating_sub(self.reader.get_ref().added + 1);
        let Ok(content) = Content::open_text(&self.csv.file.path) else { return 0 };
        let bytes = BufReader::new(content.take(before)).bytes().map_while(Result::ok);
        let count = |(lines, last): (usize, u8), byte: u8| {
            (lines + usize::from(byte == b'\r' || byte == b'\n' && last != b'\r'), byte)
        };
        bytes.fold((1, 0), count).0
    }
}
