//! `rocspan run`.

#[allow(unsafe_code)]
mod dispositions;
mod sentinel;
pub(super) mod signals;
mod supervisor;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Context;
use rocspan::live::{attach, store_probe};
use signals::BlockedSignals;

use super::closing;
use super::live_options::LiveOptions;
use super::live_outputs::LiveOutputs;
use super::sdk::SdkOptions;

const EXAMPLES: &str = "\
Examples:
  rocspan run -o train.pftrace -- python train.py
  rocspan run --sys-trace --otlp http://localhost:4318 -- ./app
  rocspan run --pmc SQ_WAVES TCC_HIT_sum -- ./app
  rocspan run --dormant -- vllm serve MODEL
  rocspan run --collection-period 60:5:1 --kernel-include-regex gemm -- python train.py
  rocspan run --last 10s --dump-on-slow-range step:500ms -- python serve.py

The exit status is the command's, or 128 plus the signal that killed it.";

/// Trace a command, and all the processes that it starts
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    /// Record nothing: become the command, ready for `rocspan attach`, which takes the other options
    #[arg(long, conflicts_with_all = LiveOptions::ids(), conflicts_with_all = ["pmc", "pc_sampling_method", "att", "save_code_objects"])]
    dormant: bool,

    #[command(flatten)]
    options: LiveOptions,

    #[command(flatten)]
    sdk: SdkOptions,
}

impl Run {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        let program = &self.command[0];
        // The command and the probe are checked first, so that neither costs an older trace.
        if which::which(program).is_err() {
            let exists = Path::new(program).components().count() > 1 && Path::new(program).exists();
            let why =
                if exists { io::ErrorKind::PermissionDenied } else { io::ErrorKind::NotFound };
            return Ok(cannot_start(program, &why.into()));
        }
        store_probe()?;
        let mut command = Command::new(program);
        command.args(&self.command[1..]);
        let sdk = self.sdk.choose(&self.options.sdk_context()?, program)?;
        self.sdk.source().enforce(&mut command);
        if self.dormant {
            attach::make_dormant(&mut command)?;
            if let Some(sdk) = &sdk {
                sdk.prepare(&mut command)?;
            }
            dispositions::inherit_sigpipe(&mut command);
            return Ok(cannot_start(program, &command.exec()));
        }
        let signals = BlockedSignals::block().context("cannot take over the signals")?;
        let stem = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
        self.options.outputs.command.clone_from(&self.command);
        let recorder = self.options.start(&stem, sdk)?;

        let mut child = match signals.spawn(recorder.trace(&mut command)?) {
            Ok(child) => child,
            Err(error) => return Ok(cannot_start(program, &error)),
        };
        let status =
            supervisor::wait(&mut child, &signals).context("cannot wait for the command")?;
        let (sinks, outcome) = recorder.stop();
        // The files are safe now, so the user may interrupt a wait for the network.
        drop(signals);
        let refused = !outcome.refusals.is_empty();
        LiveOutputs::close(sinks, outcome);
        Ok(match status.code().or(status.signal().map(|signal| 128 + signal)) {
            Some(0) if refused => ExitCode::FAILURE,
            Some(code) => ExitCode::from(code as u8),
            None => ExitCode::FAILURE,
        })
    }
}

/// Says why, and returns the exit status that a shell would.
fn cannot_start(program: &OsStr, error: &io::Error) -> ExitCode {
    let (why, status) = match error.kind() {
        io::ErrorKind::NotFound => ("command not found".into(), 127),
        _ => (error.to_string(), 126),
    };
    closing::say(format_args!("error: cannot run {}: {why}", program.display()));
    ExitCode::from(status)
}
