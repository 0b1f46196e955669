//! Reads files of OTLP/JSON, one request on each line.

use std::io::{self, BufRead, Read};

use super::signal::{EncodedRequest, Signal, Traces};

/// Several times what the Collector takes in one request.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// A line of a file of spans that holds no request.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct LineError {
    /// Its number, from 1.
    pub line: u64,
    /// What is wrong with it.
    pub fault: LineFault,
}

/// What is wrong with a line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LineFault {
    /// It cannot be read, or is not UTF-8.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is longer than any request that a receiver takes.
    #[error("it is longer than {} MiB", MAX_LINE_BYTES >> 20)]
    TooLong,
    /// It is JSON without spans.
    #[error("it holds no spans")]
    NoSpans,
    /// It ends in the middle of a request.
    #[error("it is cut off")]
    CutOff,
    /// It stops being OTLP/JSON at this column.
    #[error("it is not OTLP/JSON (see column {0})")]
    Syntax(usize),
}

/// The requests in a file of spans. An error is the last item.
pub fn read_requests(
    mut file: impl BufRead,
) -> impl Iterator<Item = Result<EncodedRequest, LineError>> {
    let mut failed = false;
    let lines = (1u64..).map_while(move |number| {
        let mut line = String::new();
        let read = file.by_ref().take(MAX_LINE_BYTES).read_line(&mut line);
        if failed || matches!(read, Ok(0)) {
            return None;
        }
        let request = read.map_err(LineFault::Io).and_then(|_| parse(&line));
        failed = request.is_err();
        Some(request.map_err(|fault| LineError { line: number, fault }))
    });
    lines.filter_map(Result::transpose)
}

/// `None` for a blank line.
fn parse(line: &str) -> Result<Option<EncodedRequest>, LineFault> {
    if line.len() as u64 == MAX_LINE_BYTES {
        return Err(LineFault::TooLong);
    }
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.is_empty() {
        return Ok(None);
    }
    match serde_json::from_str::<Traces>(line) {
        Ok(request) if request.items() > 0 => Ok(Some(EncodedRequest::of(&request))),
        Ok(_) => Err(LineFault::NoSpans),
        Err(error) if error.is_eof() => Err(LineFault::CutOff),
        Err(error) => Err(LineFault::Syntax(error.column())),
    }
}
