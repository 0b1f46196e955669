//! `rocspan agent`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use rocspan::live::Capture;
use rocspan::live::agent::{NodeAgent, Options};

use super::closing;
use super::live_options::LiveOptions;
use super::new_files::NewFiles;
use super::signals::BlockedSignals;

const TEND_INTERVAL: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Examples:
  rocspan agent --probe-dir /var/lib/rocspan --prometheus 0.0.0.0:9464 --otlp http://collector:4318
  LD_PRELOAD=/var/lib/rocspan/librocspan.so python train.py

Without --prometheus or --otlp-metrics, it serves metrics at 127.0.0.1:9464. It writes no file unless
you name one, adds no rank to its port, and has no --stacks native.";

/// Trace every process of this node that has the dormant probe, for as long as it runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("graph_trace", |it| it.default_value("graph")))]
// Even if each token is a step, 200 agents then stay within what Tempo accepts by default.
#[command(mut_arg("otlp_budget", |it| it.default_value("250")))]
// Nothing is traced until the next agent starts.
#[command(mut_arg("deadline", |it| it.default_value("5s")))]
pub struct Agent {
    /// Keep the probe, librocspan.so, in this folder, which all users may then read. Programs that
    /// load it from there are traced from their first kernel [default: that of `rocspan probe`]
    #[arg(long, value_name = "DIR")]
    probe_dir: Option<PathBuf>,

    /// Load the probe through ptrace into the processes that use ROCm and lack it
    #[arg(long)]
    ptrace: bool,

    #[command(flatten)]
    options: LiveOptions,
}

impl Agent {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        ensure!(
            !self.options.kinds()?.any(Capture::NATIVE_STACKS),
            "--stacks native reads the files that a program names, which the agent never does: use \
             rocspan run"
        );
        let signals = BlockedSignals::block()?;
        signals.allow_stops();
        let outputs = &mut self.options.outputs;
        outputs.metrics.whole_node = true;
        outputs.otlp.default_detail = rocspan::otlp::Detail::Steps;
        if !outputs.metrics.is_asked_for() {
            outputs.metrics.serve_by_default();
        }
        let settings = self.options.settings(None)?;
        let options =
            Options { probe_folder: self.probe_dir, ptrace: self.ptrace, say: closing::say };
        let mut new_files = NewFiles::default();
        let open = || self.options.open("agent", false, &mut new_files);
        let mut agent = NodeAgent::start(settings, &options, open)?;
        new_files.keep();
        let probe = agent.probe().display();
        closing::say(format_args!("ready for programs with LD_PRELOAD={probe}"));

        let mut ending = self.options.ending();
        let mut tended = Ok(());
        while tended.is_ok() && !ending.note(&signals.receive(TEND_INTERVAL)) {
            tended = agent.tend();
        }
        let closed = ending.finish(&signals, || agent.stop());
        tended.map_err(anyhow::Error::from_boxed)?;
        Ok(closed.status())
    }
}
