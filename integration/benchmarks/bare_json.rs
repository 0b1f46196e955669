//! Parses a JSON file and keeps nothing: the baseline of `json_input.py`.

use std::error::Error;
use std::fs::{self, File};
use std::io::BufReader;

use serde::de::IgnoredAny;

fn main() -> Result<(), Box<dyn Error>> {
    let IgnoredAny = match &std::env::args().collect::<Vec<_>>()[1..] {
        [way, file] if way == "stream" => {
            serde_json::from_reader(BufReader::new(File::open(file)?))?
        }
        [way, file] if way == "memory" => serde_json::from_slice(&fs::read(file)?)?,
        _ => return Err("usage: bare_json stream|memory FILE".into()),
    };
    Ok(())
}
