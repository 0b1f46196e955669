//! The options that `run`, `attach` and `agent` share.

use clap::{Args, ValueEnum};
use rocspan::filter::{Filter, Selection};
use rocspan::live::sdk::Sdk;
use rocspan::live::{Capture, Recorder, Settings};
use rocspan::retention::Relay;

use super::ending::Ending;
use super::filters::FilterOptions;
use super::live_outputs::LiveOutputs;
use super::log_level::LogLevel;
use super::new_files::NewFiles;
use super::outputs::Outputs;
use super::sdk::SdkContext;
use super::timing::TimingOptions;

#[derive(Clone, Copy, ValueEnum)]
enum Stacks {
    /// The frames of CPython 3.10 to 3.14
    Python,
    /// C and C++ frames
    Native,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum GraphTrace {
    /// Each kernel and copy
    #[default]
    Node,
    /// Only the whole, which leaves the GPU nearly alone
    Graph,
}

#[derive(Args)]
pub struct LiveOptions {
    /// The most megabytes in each thread's ring; raise it if records are lost to a full ring
    #[arg(long, value_name = "MB", default_value_t = (Settings::default().ring_bytes >> 20) as u16,
        value_parser = clap::value_parser!(u16).range(1..=1024))]
    ring_size: u16,

    /// Record the stack of each launch
    #[arg(long, value_name = "LANGUAGE", value_enum, ignore_case = true)]
    stacks: Option<Stacks>,

    /// What to time of a graph's replay
    #[arg(long, value_name = "UNIT", value_enum, ignore_case = true, default_value_t)]
    graph_trace: GraphTrace,

    #[command(flatten)]
    filters: FilterOptions,

    #[command(flatten)]
    pub timing: TimingOptions,

    #[command(flatten)]
    pub outputs: Outputs,

    /// Send about this many spans a second at most, by reducing steps that are not slow to their
    /// totals; 0 for no limit
    #[arg(long, value_name = "SPANS", default_value_t = 10_000, help_heading = "Outputs")]
    otlp_budget: u32,
}

impl LiveOptions {
    /// Clap's IDs of all these options.
    pub fn ids() -> Vec<clap::Id> {
        let all = Self::augment_args(clap::Command::default());
        all.get_arguments().map(|option| option.get_id().clone()).collect()
    }

    /// All the kinds of record that may be asked for.
    pub fn kinds(&self) -> anyhow::Result<Capture> {
        let early =
            if self.outputs.names_files() { Capture::NOTHING } else { Capture::EARLY_KERNELS };
        Ok(self.selection()?.needs().0 | self.details() | early)
    }

    pub fn selection(&self) -> anyhow::Result<Selection> {
        Ok(self.outputs.amend(self.filters.selection()?))
    }

    /// What is asked for about the work, beyond its kinds.
    fn details(&self) -> Capture {
        let stacks = match self.stacks {
            None => Capture::NOTHING,
            Some(Stacks::Python) => Capture::PYTHON_STACKS,
            Some(Stacks::Native) => Capture::NATIVE_STACKS,
        };
        match self.graph_trace {
            GraphTrace::Node => stacks,
            GraphTrace::Graph => stacks | Capture::WHOLE_GRAPHS,
        }
    }

    /// What these options mean for the choice of a source.
    pub fn sdk_context(&self) -> anyhow::Result<SdkContext<'_>> {
        Ok(SdkContext {
            has_whole_graphs: matches!(self.graph_trace, GraphTrace::Graph),
            has_kernels: self.kinds()?.any(Capture::KERNELS),
            directory: self.outputs.directory.as_deref(),
            kernels: self.filters.kernel_patterns(),
        })
    }

    /// Opens the outputs, whose default names begin with `stem`, and starts a session.
    pub fn start(
        &mut self,
        stem: &str,
        settings: Settings,
    ) -> anyhow::Result<(Recorder<Filter<LiveOutputs>>, NewFiles)> {
        let mut new_files = NewFiles::default();
        let has_summary = LogLevel::Info.is_on();
        let recorder =
            Recorder::start_with(settings, || self.open(stem, has_summary, &mut new_files))?;
        Ok((recorder, new_files))
    }

    /// What ends the trace, and hurries its receivers when a signal asks for that.
    pub fn ending(&self) -> Ending {
        Ending::new(self.outputs.otlp.receiver.shutdown_wait.clone())
    }

    /// The settings of a session.
    pub fn settings(&self, sdk: Option<Sdk>) -> anyhow::Result<Settings> {
        Ok(Settings {
            capture: self.kinds()?,
            keeps_parts: !self.outputs.names_files(),
            ring_bytes: usize::from(self.ring_size) << 20,
            sdk,
            relay: Some(Relay::boxed),
            ..self.timing.settings(&self.selection()?)?
        })
    }

    /// Opens the outputs, whose default names begin with `stem`.
    pub fn open(
        &mut self,
        stem: &str,
        has_summary: bool,
        new_files: &mut NewFiles,
    ) -> anyhow::Result<Filter<LiveOutputs>> {
        self.outputs.retention.flight = self.timing.flight.start();
        self.outputs.otlp.budget = self.otlp_budget.try_into().ok();
        let sinks = LiveOutputs::open(&self.outputs, stem, has_summary, new_files)?;
        Ok(Filter::new(self.selection()?.beyond_needs(), sinks))
    }
}
