//! Gathers rows, column by column, until they make a row group.

use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use rocspan_collector::record::Candidate;

use super::columns::{COLUMNS, Row, Value};

/// A group is full at so many rows, or at so many bytes of distinct text.
const MAX_ROWS: usize = 1 << 16;
const MAX_TEXT_BYTES: usize = 8 << 20;
/// A column with more distinct numbers than fit in this, such as times, gains nothing from it.
const NUMBER_DICTIONARY_BYTES: usize = 16 << 10;

/// Leaves the file's bytes in a buffer, from which they can be taken at any time.
pub type Encoder = SerializedFileWriter<Vec<u8>>;

pub fn encoder() -> Result<Encoder> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(NUMBER_DICTIONARY_BYTES)
        // Indexes of pages would stay in memory until the end.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let mut fields = Vec::new();
    for &(name, value) in COLUMNS {
        let field = if let Value::Text(_) = value {
            properties =
                properties.set_column_dictionary_page_size_limit(name.into(), 2 * MAX_TEXT_BYTES);
            Type::primitive_type_builder(name, Physical::BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::String))
        } else {
            Type::primitive_type_builder(name, Physical::INT64)
        };
        fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?));
    }
    let schema = Type::group_type_builder("operations").with_fields(fields).build()?;
    Encoder::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))
}

#[derive(Default)]
struct Column {
    /// For each row: 1 if it has a value, else 0.
    levels: Vec<i16>,
    /// The numbers, or each text's place in the order in which they first came.
    values: Vec<i64>,
    places: HashMap<Box<str>, i64>,
}

pub struct Group {
    columns: Vec<Column>,
    text_bytes: usize,
    pub rows: usize,
}

impl Default for Group {
    fn default() -> Self {
        let columns = COLUMNS.iter().map(|_| Column::default()).collect();
        Self { columns, text_bytes: 0, rows: 0 }
    }
}

impl Group {
    /// Returns how many of the row's numbers were too large to be written.
    pub fn push(&mut self, row: &Row, step: Option<&Candidate>) -> u64 {
        let mut too_large = 0;
        for (column, (_, value)) in self.columns.iter_mut().zip(COLUMNS) {
            let value = match value {
                Value::Text(of) => of(row, step).map(|it| column.place(it, &mut self.text_bytes)),
                Value::Number(of) => {
                    of(row, step).and_then(|it| it.try_into().inspect_err(|_| too_large += 1).ok())
                }
                Value::Id(of) => of(row, step).map(u64::cast_signed),
            };
            column.levels.push(value.is_some().into());
            column.values.extend(value);
        }
        self.rows += 1;
        too_large
    }

    pub fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.text_bytes >= MAX_TEXT_BYTES
    }

    pub fn encode(self, encoder: &mut Encoder) -> Result<()> {
        let mut group = encoder.next_row_group()?;
        for (column, (_, value)) in self.columns.into_iter().zip(COLUMNS) {
            let Some(mut writer) = group.next_column()? else { break };
            let levels = Some(&column.levels[..]);
            if let Value::Text(_) = value {
                writer.typed::<ByteArrayType>().write_batch(&column.texts(), levels, None)?;
            } else {
                writer.typed::<Int64Type>().write_batch(&column.values, levels, None)?;
            }
            writer.close()?;
        }
        group.close().map(drop)
    }
}

impl Column {
    fn place(&mut self, text: &str, bytes: &mut usize) -> i64 {
        self.places.get(text).copied().unwrap_or_else(|| {
            let place = self.places.len() as i64;
            self.places.insert(text.into(), place);
            *bytes += text.len();
            place
        })
    }

    /// Equal ones share their bytes.
    fn texts(&self) -> Vec<ByteArray> {
        let mut distinct = vec![ByteArray::new(); self.places.len()];
        self.places.iter().for_each(|(text, place)| distinct[*place as usize] = (**text).into());
        self.values.iter().map(|place| distinct[*place as usize].clone()).collect()
    }
}
