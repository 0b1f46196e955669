//! Parses files as a stream and keeps nothing: the baseline for reading CSV and JSON.

use std::error::Error;
use std::fs::File;
use std::io::BufReader;

use serde::de::IgnoredAny;

fn main() -> Result<(), Box<dyn Error>> {
    for path in std::env::args().skip(1) {
        if path.ends_with(".json") {
            let IgnoredAny = serde_json::from_reader(BufReader::new(File::open(path)?))?;
        } else {
            let (mut reader, mut row) = (csv::Reader::from_path(path)?, csv::ByteRecord::new());
            while reader.read_byte_record(&mut row)? {}
        }
    }
    Ok(())
}
