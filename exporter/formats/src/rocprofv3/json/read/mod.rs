//! Reads rocprofv3's JSON files.
//!
//! Records refer by number to tables that rocprofv3 writes before them. Where a program has put
//! them in another order, the records are passed over, and a second walk comes back for them.
//! The environment and the command's arguments are in the file, and are never read out of it.

mod account;
mod markers;
mod records;
mod shapes;
mod tables;

use records::Reader;
use rocspan_collector::record::Process;

use crate::import::importer::{Importer, InputFile};
use crate::import::json::{Read, Walker};
use crate::import::{InputError, json};

/// The key under which a file lists its processes.
pub const ROOT: &str = "rocprofiler-sdk-tool";

pub fn read(file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let mut behind = None;
    json::documents(file, |json| {
        json.object(|json, key| match key {
            ROOT => json.array(|json| process(json, &mut behind, file, importer)),
            _ => json.skip(),
        })
    })
}

fn process(
    json: &mut Walker,
    behind: &mut Option<Walker>,
    file: &InputFile,
    importer: &mut Importer<'_>,
) -> Read {
    let process = Process { source: "rocprofv3-json".into(), ..Process::default() };
    let mut reader = Reader::new(importer.add_process(process, file), file, importer);
    let mut passed_over = Vec::new();
    json.object(|json, key| match key {
        "buffer_records" | "callback_records" if reader.tables.are_whole() => reader.records(json),
        "buffer_records" | "callback_records" => {
            passed_over.push(json.offset());
            json.skip()
        }
        _ => reader.tables.read(key, json),
    })?;
    for offset in passed_over {
        let walker = behind.take().map_or_else(|| Walker::open(&file.path), Ok)?;
        let walker = behind.insert(walker);
        let read = walker.jump_to(offset).and_then(|()| reader.records(walker));
        read.map_err(|fault| walker.locate(file, fault))?;
    }
    reader.finish()
}
