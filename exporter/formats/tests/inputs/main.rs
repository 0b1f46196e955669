//! What the readers make of our own Perfetto files, and of any file that has been damaged.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod every_kind;
mod mutations;
mod read_back;
mod rocpd_written;
mod rocprofv3_pftrace;
mod streamed;

use std::path::{Path, PathBuf};

use rocspan_collector::record::Record;
use rocspan_collector::sink::Sink;
use rocspan_formats::output_file::OutputFile;
use rocspan_formats::pftrace::{Dialect, PerfettoSink};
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
    write_in(Dialect::Rocspan, records, path);
}

fn write_in(dialect: Dialect, records: &[Record], path: &Path) {
    let file = OutputFile::in_place(path).unwrap();
    let mut sink = Box::new(PerfettoSink::in_dialect(file, 0, dialect).unwrap());
    sink.write(records).unwrap();
    sink.finish().unwrap();
}
