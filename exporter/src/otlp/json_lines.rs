//! Files of OTLP/JSON, one request on each line.

use std::io::{BufRead, Read, Write};

use rocspan_collector::sink::{Report, SinkError};

use super::signal::{Outlet, Parcel, Signal, Traces, counted};
use crate::output_file::OutputFile;

/// Several times what the Collector takes in one request.
const LONGEST_LINE: u64 = 256 << 20;

/// Writes spans to a file.
pub struct JsonLines {
    file: OutputFile,
    spans: u64,
}

impl JsonLines {
    /// Writes to `file`, and commits it at the end.
    pub fn new(file: OutputFile) -> Self {
        Self { file, spans: 0 }
    }
}

impl Outlet for JsonLines {
    fn send(&mut self, parcel: Parcel) -> Result<(), SinkError> {
        self.spans += parcel.items;
        Ok(self.file.write_all(&line::<Traces>(&parcel)?)?)
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        let written =
            format!("{} to {}", counted::<Traces>(self.spans), self.file.path().display());
        self.file.commit()?;
        Ok(Report { written: vec![written], ..Report::default() })
    }
}

pub(super) fn line<S: Signal>(parcel: &Parcel) -> Result<Vec<u8>, SinkError> {
    let mut line = parcel.json::<S>()?;
    line.push(b'\n');
    Ok(line)
}

/// The requests in a file of spans. An error names the line, and is the last item.
pub fn read_requests(mut file: impl BufRead) -> impl Iterator<Item = Result<Parcel, String>> {
    let mut failed = false;
    let lines = (1u64..).map_while(move |number| {
        let mut line = String::new();
        let read = file.by_ref().take(LONGEST_LINE).read_line(&mut line);
        if failed || matches!(read, Ok(0)) {
            return None;
        }
        let parcel = read.map_err(|error| error.to_string()).and_then(|_| parse(&line));
        failed = parcel.is_err();
        Some(parcel.map_err(|cause| format!("line {number}: {cause}")))
    });
    lines.filter_map(Result::transpose)
}

fn parse(line: &str) -> Result<Option<Parcel>, String> {
    if line.len() as u64 == LONGEST_LINE {
        return Err(format!("it is longer than {} MiB", LONGEST_LINE >> 20));
    }
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() {
        return Ok(None);
    }
    match serde_json::from_str::<Traces>(line) {
        Ok(request) if request.items() > 0 => Ok(Some(Parcel::of(&request))),
        Ok(_) => Err("it holds no spans".into()),
        Err(error) if error.is_eof() => Err("it is cut off".into()),
        Err(error) => Err(format!("it is not OTLP/JSON (see column {})", error.column())),
    }
}
