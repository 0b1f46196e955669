//! `rocspan probe`.

use std::io::Write;
use std::process::ExitCode;

use rocspan::live::attach;

/// Print the path of the probe; in LD_PRELOAD, it does what `run --dormant` does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  LD_PRELOAD=$(rocspan probe) python serve.py")]
pub struct Probe;

impl Probe {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        writeln!(std::io::stdout(), "{}", attach::probe_path()?.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
