//! `rocspan run`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Context;
use rocspan_collector::live::{Recorder, Settings, Supervisor};

use super::capture::CaptureOptions;
use super::closing;
use super::live_outputs::LiveOutputs;
use super::outputs::Outputs;

const EXAMPLES: &str = "\
Examples:
  rocspan run -o train.pftrace -- python train.py
  rocspan run --sys-trace --otlp http://localhost:4318 -- ./app

The exit status is the command's, or 128 plus the signal that killed it.";

/// Trace a command, and all the processes that it starts
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    /// Megabytes in each thread's ring; raise it if records are lost to a full ring
    #[arg(long, value_name = "MB", default_value_t = (Settings::default().ring_bytes >> 20) as u16,
        value_parser = clap::value_parser!(u16).range(1..=1024))]
    ring_size: u16,

    #[command(flatten)]
    capture: CaptureOptions,

    #[command(flatten)]
    outputs: Outputs,
}

impl Run {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        let program = &self.command[0];
        // Asked first, so that a mistyped command does not replace an older trace.
        if which::which(program).is_err() {
            let exists = Path::new(program).components().count() > 1 && Path::new(program).exists();
            let why =
                if exists { io::ErrorKind::PermissionDenied } else { io::ErrorKind::NotFound };
            return Ok(cannot_start(program, &why.into()));
        }
        let supervisor = Supervisor::take_signals();
        let stem = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
        self.outputs.command.clone_from(&self.command);
        let sinks = LiveOutputs::open(&self.outputs, &stem)?;
        let (capture, ring_bytes) = (self.capture.capture(), usize::from(self.ring_size) << 20);
        let recorder =
            Recorder::start(Settings { capture, ring_bytes, ..Settings::default() }, sinks)?;

        let mut command = Command::new(program);
        let mut child = match supervisor.spawn(recorder.trace(command.args(&self.command[1..]))?) {
            Ok(child) => child,
            Err(error) => return Ok(cannot_start(program, &error)),
        };
        let status = supervisor.wait(&mut child).context("cannot wait for the command")?;
        let (sinks, outcome) = recorder.stop();
        // The files are safe now, so the user may interrupt a wait for the network.
        drop(supervisor);
        sinks.close(outcome);
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
    }
}

/// Gives the status that a shell would.
fn cannot_start(program: &OsStr, error: &io::Error) -> ExitCode {
    let (why, status) = match error.kind() {
        io::ErrorKind::NotFound => ("command not found".into(), 127),
        _ => (error.to_string(), 126),
    };
    closing::say(format_args!("error: cannot run {}: {why}", program.display()));
    ExitCode::from(status)
}
