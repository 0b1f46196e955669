//! Writes spans to a file of OTLP/JSON.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use rocspan_collector::sink::{Report, SinkError};

use super::destination::{Destination, Durability};
use super::json::write_request;
use super::signal::{Traces, counted};
use crate::output_file::OutputFile;

/// Writes spans to a file.
pub struct JsonLines {
    file: OutputFile,
    spans: u64,
    /// Reused for each line, which is written in one call.
    line: Vec<u8>,
}

impl JsonLines {
    /// Writes to `file`, and commits it at the end.
    pub fn new(file: OutputFile) -> Self {
        Self { file, spans: 0, line: Vec::new() }
    }
}

impl Destination for JsonLines {
    fn export(&mut self, resource: &Resource, spans: Vec<SpanData>) -> Result<(), SinkError> {
        self.spans += spans.len() as u64;
        self.line.clear();
        write_request(&mut self.line, resource, &spans);
        self.line.push(b'\n');
        Ok(self.file.write_whole(&self.line)?)
    }

    fn durability(&self) -> Durability {
        if self.file.is_staged() { Durability::AtFinish } else { Durability::AtOnce }
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        let written =
            format!("{} to {}", counted::<Traces>(self.spans), self.file.path().display());
        self.file.commit()?;
        Ok(Report { written: vec![written], ..Report::default() })
    }
}
