//! What the readers make of our own Perfetto files, and of any file that has been damaged.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod every_kind;
mod mutations;
mod read_back;

use std::path::{Path, PathBuf};

use rocspan_collector::record::Record;
use rocspan_collector::sink::Sink;
use rocspan_formats::output_file::OutputFile;
use rocspan_formats::pftrace::PerfettoSink;
use rocspan_formats::recording::{InputError, Recording};

fn sample(name: &str) -> PathBuf {
    Path::new("../../integration/samples").join(name)
}

fn read(path: &Path) -> Result<Vec<Record>, InputError> {
    let mut records = Vec::new();
    Recording::open(&[path])?.play(&mut records).unwrap();
    Ok(records)
}

fn write(records: &[Record], path: &Path) {
    let mut sink = Box::new(PerfettoSink::new(OutputFile::in_place(path).unwrap()).unwrap());
    sink.write(records).unwrap();
    sink.finish().unwrap();
}
