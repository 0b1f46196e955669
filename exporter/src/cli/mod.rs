//! The `rocspan` command.

mod agent;
mod attach;
#[allow(unsafe_code)]
mod bindings;
mod capture;
mod closing;
mod completions;
mod doctor;
mod ending;
mod export;
mod filters;
mod live_options;
mod live_outputs;
mod log_level;
mod metrics;
mod new_files;
mod open;
mod otlp;
mod outputs;
mod probe;
mod progress;
mod recordings;
mod retention;
mod rocprofv3;
mod run;
mod sdk;
mod send;
mod signals;
mod start_time;
mod summary;
mod terminal;
mod timing;
mod tolerance;
mod units;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  rocspan run -o train.pftrace -- python train.py
  rocspan summary train.pftrace
  rocspan open train.pftrace

`rocspan COMMAND --help` has more.";

/// Traces AMD GPUs, and exports the traces to Perfetto and OpenTelemetry.
#[derive(Parser)]
#[command(name = "rocspan", version, max_term_width = 100, after_help = EXAMPLES)]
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
        display_order = 900
    )]
    log_level: log_level::LogLevel,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    Attach(attach::Attach),
    Agent(agent::Agent),
    Export(export::Export),
    Summary(summary::Summary),
    Open(open::Open),
    Send(send::Send),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
    Probe(probe::Probe),
    #[command(hide = true)]
    WakeParent(run::WakeParent),
}

/// Does what the command line says.
pub fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        closing::say(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let passes = rocprofv3::translate(Cli::command(), std::env::args_os().collect());
    // The status is that of clap's errors.
    let passes = passes.unwrap_or_else(|error| {
        closing::say(format_args!("error: {error:#}"));
        std::process::exit(2)
    });
    // A fault in any pass is found before the first has run.
    let mut all: Vec<_> = passes.lines.iter().map(Cli::parse_from).collect();
    let cli = all.swap_remove(0);
    cli.log_level.set();
    passes.notes.iter().for_each(closing::say);
    if passes.lines.len() > 1 {
        return run::in_turn(&passes.lines);
    }
    match cli.command {
        Command::Run(run) => run.run(),
        Command::Attach(attach) => attach.run(),
        Command::Agent(agent) => agent.run(),
        Command::Export(export) => export.run(),
        Command::Summary(summary) => summary.run(),
        Command::Open(open) => open.run(),
        Command::Send(send) => send.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::Completions(completions) => completions.run(),
        Command::Probe(probe) => probe.run(),
        Command::WakeParent(waker) => waker.run(),
    }
}
