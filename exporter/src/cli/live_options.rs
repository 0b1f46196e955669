//! The options that `run` and `attach` share.

use clap::Args;
use rocspan_collector::live::{Capture, Recorder, Settings};

use super::capture::CaptureOptions;
use super::live_outputs::LiveOutputs;
use super::outputs::Outputs;

#[derive(Args)]
pub struct LiveOptions {
    /// The most megabytes in each thread's ring; raise it if records are lost to a full ring
    #[arg(long, value_name = "MB", default_value_t = (Settings::default().ring_bytes >> 20) as u16,
        value_parser = clap::value_parser!(u16).range(1..=1024))]
    ring_size: u16,

    #[command(flatten)]
    capture: CaptureOptions,

    #[command(flatten)]
    pub outputs: Outputs,
}

impl LiveOptions {
    /// What clap calls all of them.
    pub fn ids() -> Vec<clap::Id> {
        let all = Self::augment_args(clap::Command::default());
        all.get_arguments().map(|option| option.get_id().clone()).collect()
    }

    /// All the kinds of record that may be asked for.
    pub fn kinds(&self) -> Capture {
        self.capture.capture()
    }

    /// Opens the outputs, which are called after `stem` unless they are named, and starts a session.
    pub fn start(&self, stem: &str) -> anyhow::Result<Recorder<LiveOutputs>> {
        let sinks = LiveOutputs::open(&self.outputs, stem)?;
        let (capture, ring_bytes) = (self.kinds(), usize::from(self.ring_size) << 20);
        Ok(Recorder::start(Settings { capture, ring_bytes, ..Settings::default() }, sinks)?)
    }
}
