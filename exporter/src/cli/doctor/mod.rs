//! `rocspan doctor`.

#[allow(unsafe_code)]
mod hip;
mod runtimes;
mod self_test;
mod system;
mod timing;
mod workload;

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use rocspan::live::Installation;
use rocspan::summary::harmless;

use super::terminal;

const EXAMPLES: &str = "\
Examples:
  rocspan doctor
  rocspan doctor /opt/rocm-6.4.3 ~/venvs/vllm
  rocspan doctor --otlp http://localhost:4318

The exit status is 1 if there is a fault.";

/// Check that this machine can trace, and say what to do where it cannot
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Doctor {
    /// Folders of ROCm, or Python environments [default: where ROCm usually is]
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,

    /// Send this OTLP receiver an empty request [default: the one that
    /// OTEL_EXPORTER_OTLP_ENDPOINT names, if any]
    #[arg(long, value_name = "URL", value_parser = super::otlp::url)]
    otlp: Option<Option<String>>,

    /// Only run the self-test's work on this HIP library, as the child that it traces
    #[arg(long, hide = true, exclusive = true)]
    start_hip: Option<PathBuf>,
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if let Some(library) = &self.start_hip {
            match workload::run(library) {
                Ok(measured) => {
                    writeln!(std::io::stdout(), "{}", serde_json::to_string(&measured)?)?
                }
                // libloading says only that `dlopen` failed. The loader's own reason is its source.
                Err(why) => {
                    writeln!(std::io::stderr(), "{}", why.root_cause())?;
                    return Ok(ExitCode::FAILURE);
                }
            }
            return Ok(ExitCode::SUCCESS);
        }
        let mut findings = Findings::default();
        let can_trace = system::session(&mut findings);
        system::ptrace(&mut findings);
        let is_named = !self.folders.is_empty();
        let folders = if is_named { self.folders } else { Installation::usual_folders() };
        runtimes::check(&Installation::find(&folders), can_trace, &mut findings)?;
        system::otlp(self.otlp, &mut findings);
        Ok(if findings.any_fault { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Prints each finding as it is made, since the next check may take long.
#[derive(Default)]
struct Findings {
    any_fault: bool,
}

impl Findings {
    fn good(&mut self, topic: &str, finding: impl Display) {
        self.line("ok", topic, finding);
    }

    /// Reports that something is missing which only some uses need. That is no fault.
    fn lacking(&mut self, topic: &str, finding: impl Display) {
        self.line("note", topic, finding);
    }

    fn fault(&mut self, topic: &str, finding: impl Display, remedy: impl Display) {
        self.any_fault = true;
        self.line("FAULT", topic, finding);
        self.line("", "Remedy", remedy);
    }

    fn line(&mut self, verdict: &str, topic: &str, text: impl Display) {
        // The exit status tells the outcome even if nobody reads this.
        _ = terminal::print(format!("{verdict:<6}{topic:<15}{}\n", harmless(&text.to_string())));
    }
}
