//! `rocspan send`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use rocspan::otlp::{Delivery, read_requests};

use super::closing;
use super::otlp::Receiver;

/// Send spans from files: those that could not be sent before, or that -o FILE.otlp.jsonl wrote
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  rocspan send rocspan-unsent-*.otlp.jsonl --otlp http://localhost:4318"
)]
pub struct Send {
    /// Files of OTLP/JSON, with one request on each line; they are left as they are
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    receiver: Receiver,
}

impl Send {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(self.receiver.is_asked_for(), "say where to send them, with --otlp URL");
        let delivery = self.receiver.start(false)?;
        let delivery = delivery.context("unset OTEL_SDK_DISABLED to send them")?;
        let faults = self.files.iter().filter_map(|path| {
            let fault = send(path, &delivery).err()?;
            Some(format!("{}: {fault:#}", path.display()))
        });
        let faults: Vec<_> = faults.collect();
        let mut report = delivery.finish()?;
        report.failures.extend(faults);
        let sent = report.written.first().map_or("nothing", String::as_str);
        let succeeded = closing::conclude(format_args!("sent {sent}"), &report);
        Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The requests before a faulty line are still sent, since a file may have been cut off.
fn send(path: &Path, delivery: &Delivery) -> anyhow::Result<()> {
    let mut requests = read_requests(BufReader::new(File::open(path)?)).peekable();
    ensure!(requests.peek().is_some(), "it is empty");
    for request in requests {
        delivery.send(request?);
    }
    Ok(())
}
