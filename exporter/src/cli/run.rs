//! `rocspan run`.

mod descriptors;
mod foreground;
mod passes;
mod ranks;
mod sentinel;
mod stops;
mod supervisor;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Context;
use descriptors::ErrorPipe;
use foreground::Foreground;
use nix::sys::prctl;
pub use passes::in_turn;
use rocspan::live::sdk::Sdk;
use rocspan::live::{self, EscapeWatch, attach, store_probe};
pub use stops::WakeParent;
use supervisor::Supervisor;

use super::attach::Attach;
use super::live_options::LiveOptions;
use super::rocprofv3::NeedlessOptions;
use super::sdk::SdkOptions;
use super::signals::BlockedSignals;
use super::{bindings, closing};

const EXAMPLES: &str = "\
Examples:
  rocspan run -o train.pftrace -- python train.py
  rocspan run --sys-trace --otlp http://localhost:4318 -- ./app
  rocspan run --pmc SQ_WAVES TCC_HIT_sum -- ./app
  rocspan run --dormant -- vllm serve MODEL
  rocspan run --collection-period 60:5:1 --kernel-include-regex gemm -- python train.py
  rocspan run --last 10s --dump-on-slow-range step:500ms -- python serve.py

rocspan ends as the command did: with its exit status, or by the signal that killed it.";

/// The options that only a program's start can set up.
const OF_THE_SDK: [&str; 4] = ["pmc", "pc_sampling_method", "att", "save_code_objects"];

/// Trace a command, and all the processes that it starts
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct Run {
    /// The program and its arguments
    #[arg(required_unless_present = "attach", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    /// Record nothing: become the command, ready for `rocspan attach`, which takes the other options
    #[arg(long, conflicts_with_all = LiveOptions::ids(), conflicts_with_all = OF_THE_SDK)]
    dormant: bool,

    /// Take options from one of rocprofv3's input files: .txt, .json or .yaml. The command runs once
    /// for each job
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Trace this running process in place of a command, as `rocspan attach` does. Enter detaches
    #[arg(short = 'p', long, visible_alias = "pid", value_name = "PID",
        conflicts_with_all = ["command", "dormant", "preload", "source"], conflicts_with_all = OF_THE_SDK)]
    attach: Option<u32>,

    /// How long --attach traces
    #[arg(long, value_name = "MS", requires = "attach")]
    attach_duration_msec: Option<u64>,

    /// Trace only these ranks of a job, such as 0-3,8
    #[arg(long, value_name = "RANKS", value_delimiter = ',', value_parser = ranks::parse, conflicts_with = "attach")]
    profile_mpi_ranks: Vec<ranks::Ranks>,

    /// Put these libraries first in the command's LD_PRELOAD
    #[arg(long, value_name = "LIBRARY", num_args = 0..)]
    preload: Vec<OsString>,

    /// Write the command's arguments, which may be secret, into the files of -f json
    #[arg(long)]
    record_arguments: bool,

    #[command(flatten)]
    needless: NeedlessOptions,

    #[command(flatten)]
    options: LiveOptions,

    #[command(flatten)]
    sdk: SdkOptions,
}

impl Run {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        if let Some(pid) = self.attach {
            let duration = self.attach_duration_msec.map(Duration::from_millis);
            return Attach::as_rocprofv3(pid, duration, self.options).run();
        }
        let program = &self.command[0].clone();
        if which::which(program).is_err() {
            let exists = Path::new(program).components().count() > 1 && Path::new(program).exists();
            let why =
                if exists { io::ErrorKind::PermissionDenied } else { io::ErrorKind::NotFound };
            return Ok(cannot_start(program, &why.into()));
        }
        let sdk = self.sdk.choose(&self.options.sdk_context()?, program)?;
        let signals = BlockedSignals::block()?;
        if !ranks::has_own(&self.profile_mpi_ranks) {
            return Ok(cannot_start(program, &self.command(&signals).exec()));
        }
        let error = match self.trace(sdk, &signals) {
            Err(error) if is_fault_of_machine(&error, self.options.outputs.is_named()) => error,
            ended => return ended,
        };
        closing::say(format_args!(
            "error: {error:#}; the program runs untraced, and no trace is written"
        ));
        Ok(cannot_start(program, &self.command(&signals).exec()))
    }

    fn command(&self, signals: &BlockedSignals) -> Command {
        let mut command = Command::new(&self.command[0]);
        signals.restore_for(command.args(&self.command[1..]));
        if !self.preload.is_empty() {
            let all = self.preload.iter().cloned().chain(std::env::var_os("LD_PRELOAD"));
            command.env("LD_PRELOAD", all.collect::<Vec<_>>().join(OsStr::new(":")));
        }
        command
    }

    fn trace(&mut self, sdk: Option<Sdk>, signals: &BlockedSignals) -> anyhow::Result<ExitCode> {
        store_probe()?;
        let (program, mut command) = (&self.command[0], self.command(signals));
        if self.dormant {
            attach::make_dormant(&mut command)?;
            sdk.iter().try_for_each(|sdk| sdk.prepare(&mut command))?;
            return Ok(cannot_start(program, &command.exec()));
        }
        let stem = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
        self.options.outputs.command.clone_from(&self.command);
        self.options.outputs.records_arguments = self.record_arguments;
        let (recorder, new_files) = self.options.start(&stem, self.options.settings(sdk)?)?;
        let mut child = match recorder.trace(&mut command)?.spawn() {
            Ok(child) => child,
            Err(error) => return Ok(cannot_start(program, &error)),
        };
        new_files.keep();
        let foreground = Foreground::find(child.id());
        _ = descriptors::release_inherited();

        let mut ending = self.options.ending();
        let (mut escapes, mut error_pipe) =
            (EscapeWatch::new(child.id()), ErrorPipe::find(child.id()));
        let status = Supervisor::new(&child, signals, &mut ending).wait(&mut child, || {
            escapes.poll(&recorder);
            foreground.iter().for_each(Foreground::poll);
            error_pipe.iter_mut().for_each(ErrorPipe::poll);
        });
        error_pipe.into_iter().for_each(ErrorPipe::take_back);
        foreground.iter().for_each(Foreground::take_back);
        signals.allow_stops();
        let closed = ending.finish(signals, || recorder.stop());
        Ok(end_as(status.context("cannot wait for the command")?, closed.has_refusals))
    }
}

/// Whether it is nothing that the user has asked for wrongly, so that the program is to run anyway.
fn is_fault_of_machine(error: &anyhow::Error, has_named_output: bool) -> bool {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    use live::Error::{Memory, Store, Thread};
    let mut kinds = error.chain().filter_map(|it| it.downcast_ref().map(io::Error::kind));
    matches!(error.downcast_ref(), Some(Memory(_) | Store(_) | Thread(_)))
        || kinds.any(|kind| {
            matches!(kind, StorageFull | QuotaExceeded | ReadOnlyFilesystem)
                || kind == PermissionDenied && !has_named_output
        })
}

/// A shell leaves a loop at Ctrl-C only if its child has died of that.
fn end_as(status: ExitStatus, has_refusals: bool) -> ExitCode {
    if let Some(signal) = status.signal() {
        // Our core file would replace the command's.
        _ = prctl::set_dumpable(false);
        bindings::take_default_action(signal);
    }
    // The first process of a container cannot die of its own signal.
    match status.code().or(status.signal().map(|signal| 128 + signal)) {
        Some(0) if has_refusals => ExitCode::FAILURE,
        Some(code) => ExitCode::from(code as u8),
        None => ExitCode::FAILURE,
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
