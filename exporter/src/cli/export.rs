//! `rocspan export`.

use std::path::PathBuf;
use std::process::ExitCode;

use rocspan::filter::Filter;
use rocspan::recording::{Inputs, Played};
use rocspan::sink::{FanOut, Sink};

use super::filters::FilterOptions;
use super::outputs::{Mode, Outputs};
use super::recordings::{self, stem};
use super::{closing, start_time};

const EXAMPLES: &str = "\
Examples:
  rocspan export app_results.db -o app.pftrace
  rocspan export rank*/ -o job.pftrace
  rocspan export rocprof_output/ --otlp http://localhost:4318 --start-time now";

/// Convert recordings: rocprofv3's, PyTorch's, roctracer's, rpd's and rocspan's own
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// Files or folders, gzipped or not; the format is recognised by content
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    #[command(flatten)]
    outputs: Outputs,

    /// When the recording began: a date and time such as 2026-03-01T14:30:00Z, or seconds since
    /// 1970; with `now`, it has just ended [default: the recording's own clock, else an estimate from the file's time]
    #[arg(long, value_name = "TIME", value_parser = start_time::parse)]
    start_time: Option<start_time::StartTime>,

    #[command(flatten)]
    filters: FilterOptions,
}

impl Export {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let selection = self.outputs.amend(self.filters.selection()?);
        let inputs = Inputs::find(&self.inputs)?.within(selection.window);
        let mode = Mode::Export { inputs: &inputs.files(), generation: inputs.generation() };
        let sinks = self.outputs.open(mode, &stem(&self.inputs), &mut Default::default())?;
        let succeeded = write(Filter::new(selection, sinks), |sink| {
            recordings::play(inputs, &self.inputs, self.start_time, sink)
        })?;
        if succeeded {
            self.outputs.metrics.serve_until_interrupted();
        }
        Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Has `play` feed the outputs, finishes them, and says how it went. Returns whether none failed.
pub fn write(
    mut sinks: Filter<FanOut>,
    play: impl FnOnce(&mut dyn Sink) -> anyhow::Result<Played>,
) -> anyhow::Result<bool> {
    let mut played = play(&mut sinks)?;
    sinks.amend(&mut played.account);
    let report = Box::new(sinks).finish().map_err(anyhow::Error::from_boxed)?;
    played.notes.iter().for_each(closing::say);
    Ok(closing::report(&played.account, &report))
}
