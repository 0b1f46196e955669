//! The file: row groups, and after them the footer that says where they are.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::path::Path;
use std::sync::Arc;

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::schema::types::SchemaDescriptor;

use super::group::{Encoder, Group, encoder};
use crate::output_file::{OutputFile, is_stream, named};

/// The keys of the file's metadata.
const ACCOUNT: &str = "rocspan.account";
const LIVE: &str = "rocspan.live";

pub struct Table {
    file: OutputFile,
    encoder: Encoder,
    /// If the file is in its place from the start: the footer that it ends in for now, so that it
    /// opens if we are killed. The next row group takes its place.
    footer: Option<Vec<u8>>,
}

impl Table {
    pub fn new(file: OutputFile) -> io::Result<Self> {
        let encoder = encoder().map_err(|error| failed(&file, error))?;
        let footer = (!file.is_staged() && !is_stream(file.path())).then(Vec::new);
        Ok(Self { file, encoder, footer })
    }

    /// Whether what has been appended can be read even if the file is never finished.
    pub fn is_live(&self) -> bool {
        self.footer.is_some()
    }

    pub fn append(&mut self, group: Group, account: String) -> io::Result<()> {
        let footer = self.encode(group).and_then(|()| self.footer_for_now(account));
        self.store(footer.map_err(|error| failed(&self.file, error))?)
    }

    pub fn finish(mut self, last: Group, account: String) -> io::Result<OutputFile> {
        self.facts(account).into_iter().for_each(|it| self.encoder.append_key_value_metadata(it));
        let whole = self.encode(last).and_then(|()| self.encoder.finish());
        whole.map_err(|error| failed(&self.file, error))?;
        self.store(Vec::new())?;
        Ok(self.file)
    }

    fn encode(&mut self, group: Group) -> Result<()> {
        if group.rows > 0 { group.encode(&mut self.encoder) } else { Ok(()) }
    }

    /// Writes what has been encoded, and then `footer`.
    fn store(&mut self, footer: Vec<u8>) -> io::Result<()> {
        self.encoder.flush()?;
        let mut bytes = mem::take(self.encoder.inner_mut());
        let Some(old) = &mut self.footer else { return self.file.write_all(&bytes) };
        bytes.extend(&footer);
        self.file.replace_end(old, &bytes)?;
        *old = footer;
        Ok(())
    }

    fn footer_for_now(&self, account: String) -> Result<Vec<u8>> {
        let mut footer = Vec::new();
        if self.is_live() {
            let (groups, properties) =
                (self.encoder.flushed_row_groups(), self.encoder.properties());
            let file = FileMetaData::new(
                properties.writer_version().as_num(),
                groups.iter().map(|group| group.num_rows()).sum(),
                Some(properties.created_by().into()),
                Some(self.facts(account)),
                Arc::new(SchemaDescriptor::new(self.encoder.schema_descr().root_schema_ptr())),
                None,
            );
            let metadata = ParquetMetaData::new(file, groups.to_vec());
            ParquetMetaDataWriter::new(&mut footer, &metadata).finish()?;
        }
        Ok(footer)
    }

    fn facts(&self, account: String) -> Vec<KeyValue> {
        let live = self.is_live().then(|| KeyValue::new(LIVE.into(), "true".to_owned()));
        [KeyValue::new(ACCOUNT.into(), account)].into_iter().chain(live).collect()
    }
}

/// Whether the file is a table that a live run wrote, which cannot be made again.
pub fn is_of_live_run(path: &Path) -> bool {
    let read = |file| ParquetMetaDataReader::new().parse_and_finish(&file).ok();
    File::open(path).ok().and_then(read).is_some_and(|metadata| {
        metadata.file_metadata().key_value_metadata().into_iter().flatten().any(|it| it.key == LIVE)
    })
}

fn failed(file: &OutputFile, error: ParquetError) -> io::Error {
    named(file.path(), io::Error::other(error))
}
