//! Rows that wait to be inserted. SQLite takes many in one statement far faster than one at a time.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::tables::Table;

/// So many rows go into one statement.
const ROWS_AT_ONCE: usize = 32;
/// A batch is full with about so many bytes.
const FULL_BYTES: usize = 1 << 20;

/// What a column is given.
#[derive(Clone, Copy)]
pub struct Cell<'a>(ValueRef<'a>);

/// SQLite's integers are signed, so those from 2^63 on are stored as negative ones.
impl From<u64> for Cell<'_> {
    fn from(value: u64) -> Self {
        Self(ValueRef::Integer(value.cast_signed()))
    }
}

impl From<u32> for Cell<'_> {
    fn from(value: u32) -> Self {
        u64::from(value).into()
    }
}

impl From<f64> for Cell<'_> {
    fn from(value: f64) -> Self {
        Self(ValueRef::Real(value))
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(ValueRef::Null), Into::into)
    }
}

/// Adds a row, whose cells are in the order of the table's filled columns.
macro_rules! row {
    ($batch:expr, $table:ident: $($cell:expr),+ $(,)?) => {{
        let cells = [$($crate::rocpd::write::batch::Cell::from($cell)),+];
        $batch.push($crate::rocpd::write::tables::Table::$table, &cells)
    }};
}
pub(super) use row;

enum Held {
    Number(ValueRef<'static>),
    /// Where it is in the batch's text.
    Text(usize, usize),
}

struct Rows {
    width: usize,
    cells: Vec<Held>,
    /// For [`ROWS_AT_ONCE`] rows, and for one.
    inserts: [String; 2],
}

pub struct Batch {
    tables: [Rows; Table::ALL.len()],
    text: Vec<u8>,
    cells: usize,
}

impl Batch {
    /// How many statements it uses.
    pub const STATEMENTS: usize = 2 * Table::ALL.len();

    pub fn new(guid: &str) -> Self {
        let rows = |table: Table| Rows {
            width: table.width(),
            cells: Vec::new(),
            inserts: [ROWS_AT_ONCE, 1].map(|rows| table.insert(guid, rows)),
        };
        Self { tables: Table::ALL.map(rows), text: Vec::new(), cells: 0 }
    }

    #[inline]
    pub fn push(&mut self, table: Table, cells: &[Cell<'_>]) {
        let rows = &mut self.tables[table as usize];
        debug_assert_eq!(cells.len(), rows.width, "{}", table.name());
        self.cells += cells.len();
        rows.cells.extend(cells.iter().map(|cell| match cell.0 {
            ValueRef::Text(text) | ValueRef::Blob(text) => {
                self.text.extend_from_slice(text);
                Held::Text(self.text.len() - text.len(), self.text.len())
            }
            ValueRef::Null => Held::Number(ValueRef::Null),
            ValueRef::Integer(value) => Held::Number(ValueRef::Integer(value)),
            ValueRef::Real(value) => Held::Number(ValueRef::Real(value)),
        }));
    }

    pub fn is_empty(&self) -> bool {
        self.cells == 0
    }

    pub fn is_full(&self) -> bool {
        self.cells * size_of::<Held>() + self.text.len() >= FULL_BYTES
    }

    /// Inserts all its rows.
    pub fn unload(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        for Rows { width, cells, inserts } in &mut self.tables {
            let many = ROWS_AT_ONCE * *width;
            let (whole, rest) = cells.split_at(cells.len() - cells.len() % many);
            for (cells, size, sql) in [(whole, many, &inserts[0]), (rest, *width, &inserts[1])] {
                if cells.is_empty() {
                    continue;
                }
                let mut insert = connection.prepare_cached(sql)?;
                for cells in cells.chunks(size) {
                    for (number, cell) in (1..).zip(cells) {
                        let value = match *cell {
                            Held::Number(value) => value,
                            Held::Text(start, end) => ValueRef::Text(&self.text[start..end]),
                        };
                        insert.raw_bind_parameter(number, value)?;
                    }
                    insert.raw_execute()?;
                }
            }
            cells.clear();
        }
        self.text.clear();
        self.cells = 0;
        Ok(())
    }
}
