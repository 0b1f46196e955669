//! `rocspan attach` and `rocspan probe`.

use std::io::{BufRead, Write};
use std::process::ExitCode;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::signal::{SigSet, Signal};
use rocspan::live::attach::{self, Attachment};

use super::ending::Ending;
use super::live_options::LiveOptions;
use super::log_level::LogLevel;
use super::signals::BlockedSignals;
use super::{closing, units};

/// How often the tree is searched for new processes.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
Examples:
  rocspan attach 4242 --duration 5s -o slow.pftrace
  rocspan attach 4242 --kernel-trace --otlp http://localhost:4318

A program that was started with `rocspan run --dormant` is woken. Into any other, the probe is
loaded through ptrace. Either goes on untraced afterwards, and can be attached to again.";

/// Trace a running process, and all its descendants, for a while
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Attach {
    /// The process
    #[arg(value_name = "PID")]
    pid: u32,

    /// How long to trace, as in 500ms, 5s or 2m [default: until Ctrl-C, or the program's end]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    duration: Option<Duration>,

    #[command(flatten)]
    options: LiveOptions,

    /// A line on standard input ends it too.
    #[arg(skip)]
    reads_input: bool,
}

impl Attach {
    /// What `rocspan run --attach` stands for.
    pub fn as_rocprofv3(pid: u32, duration: Option<Duration>, options: LiveOptions) -> Self {
        Self { pid, duration, options, reads_input: duration.is_none() }
    }

    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        let kinds = self.options.kinds()?;
        let mut attachment = Attachment::prepare(self.pid)?;
        let signals = BlockedSignals::block().context("cannot take over the signals")?;
        signals.allow_stops();
        let name = attachment.name().unwrap_or_default().replace('/', "_");
        let (recorder, new_files) = self.options.start(&format!("{name}-{}", self.pid), None)?;
        attachment.begin(&recorder, kinds)?;
        new_files.keep();
        let mut ending = Ending::new(self.options.outputs.otlp.receiver.shutdown_wait.clone());

        let enter = self.reads_input.then(|| thread::spawn(wait_for_enter));
        let (began, mut announced) = (Instant::now(), None);
        loop {
            attachment.take_notes().iter().for_each(closing::say);
            let processes = attachment.processes();
            if announced.is_none_or(|before| before < processes) {
                self.announce(processes);
            }
            announced = Some(processes);
            let left = self.duration.unwrap_or(Duration::MAX).saturating_sub(began.elapsed());
            let is_asked_to_end = ending.note(&signals.receive(left.min(FOLLOW_INTERVAL)));
            let is_over = self.duration.is_some_and(|duration| began.elapsed() >= duration)
                || enter.as_ref().is_some_and(JoinHandle::is_finished);
            if is_over || is_asked_to_end || !attachment.follow(&recorder) {
                break;
            }
        }
        let closed = ending.finish(&signals, || attachment.end(recorder));
        Ok(if closed.is_written { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn announce(&self, processes: usize) {
        let what = match processes {
            0 => format!("waiting for process {} to use ROCm", self.pid),
            1 => "attached to 1 process".into(),
            _ => format!("attached to {processes} processes"),
        };
        if LogLevel::Info.is_on() {
            closing::say(format_args!("{what}; Ctrl-C detaches"));
        }
    }
}

/// Never returns if there is no input, as in a script or in the background.
fn wait_for_enter() {
    _ = SigSet::from(Signal::SIGTTIN).thread_block();
    while !matches!(std::io::stdin().lock().skip_until(b'\n'), Ok(1..)) {
        thread::park();
    }
}

/// Print the path of the probe; in LD_PRELOAD, it does what `run --dormant` does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  LD_PRELOAD=$(rocspan probe) python serve.py")]
pub struct Probe;

impl Probe {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        writeln!(std::io::stdout(), "{}", attach::probe_path()?.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
