//! The `rocspan` command.

mod capture;
mod closing;
mod export;
mod live_outputs;
mod log_level;
mod otlp;
mod outputs;
mod progress;
mod run;
mod send;
mod start_time;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Traces AMD GPUs, and exports the traces to Perfetto and OpenTelemetry.
#[derive(Parser)]
#[command(name = "rocspan", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How much to say; fatal is as error, and env and config are as trace
    #[arg(
        long,
        global = true,
        value_name = "LEVEL",
        value_enum,
        ignore_case = true,
        default_value_t,
        help_heading = "Options"
    )]
    log_level: log_level::LogLevel,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Export(export::Export),
    Send(send::Send),
}

/// Does what the command line says.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.log_level.set();
    let done = match cli.command {
        Command::Run(run) => run.run(),
        Command::Export(export) => export.run(),
        Command::Send(send) => send.run(),
    };
    done.unwrap_or_else(|error| {
        closing::say(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
