//! `rocspan attach`.

use std::fs::{self, File, Permissions};
use std::io::BufRead;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::signal::{SigSet, Signal};
use rocspan::filter::Filter;
use rocspan::live::Settings;
use rocspan::live::attach::{Attachment, Relayed};
use rocspan::recording::Inputs;
use rocspan::sink::Sink;
use rocspan::summary::SummarySink;

use super::ending::Ending;
use super::live_options::LiveOptions;
use super::log_level::LogLevel;
use super::new_files::NewFiles;
use super::outputs::Mode;
use super::signals::BlockedSignals;
use super::{closing, export, recordings, units};

/// How often the tree is searched for new processes.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
Examples:
  rocspan attach 4242 --duration 5s -o slow.pftrace
  rocspan attach 4242 --kernel-trace --otlp http://localhost:4318

A program that was started with `rocspan run --dormant` is woken. Into any other, the probe is
loaded through ptrace. Either goes on untraced afterwards, and can be attached to again.
Where an agent or `rocspan run` traces the program already, that one sends a copy and goes on.";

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
        // Before any thread is started.
        let signals = BlockedSignals::block()?;
        signals.allow_stops();
        let mut ending = self.options.ending();
        if let Some(relayed) = Relayed::prepare(self.pid)? {
            return self.copy(relayed, &signals, &mut ending);
        }
        let mut attachment = signals.while_unblocked(|| Attachment::prepare(self.pid))?;
        // A copy of this trace would end whenever we detach.
        let settings = Settings { relay: None, ..self.options.settings(None)? };
        let (recorder, new_files) = self.options.start(&self.stem(attachment.name()), settings)?;
        attachment.begin(&recorder, kinds)?;
        new_files.keep();
        self.follow(&signals, &mut ending, || {
            let is_alive = attachment.follow(&recorder);
            attachment.take_notes().iter().for_each(closing::say);
            Ok(is_alive.then(|| attachment.processes()))
        })?;
        let closed = ending.finish(&signals, || attachment.end(recorder));
        Ok(closed.status())
    }

    /// Stores what the rocspans that trace the tree send, and then exports that.
    fn copy(
        &self,
        mut relayed: Relayed,
        signals: &BlockedSignals,
        ending: &mut Ending,
    ) -> anyhow::Result<ExitCode> {
        if let Some(option) = self.options.timing.of_own_session() {
            bail!("another rocspan traces process {}, so {option} is that one's to set", self.pid);
        }
        let (outputs, stem) = (&self.options.outputs, self.stem(relayed.name()));
        let mode = Mode::Export { inputs: &[], generation: 0 };
        let mut sinks = outputs.open(mode, &stem, &mut NewFiles::default())?;
        if LogLevel::Info.is_on() {
            sinks.push_watcher(SummarySink::live());
        }
        let sinks = Filter::new(self.options.selection()?, sinks);
        // It stays if we are killed or fail.
        let (folder, mut parts) = (outputs.folder(), Vec::new());
        let mut private = tempfile::Builder::new();
        private.prefix("rocspan-attach-").permissions(Permissions::from_mode(0o700));
        let folder = private.tempdir_in(&folder).with_context(|| folder.display().to_string());
        let folder: PathBuf = folder?.keep().components().collect();
        if LogLevel::Info.is_on() {
            let (pid, folder) = (self.pid, folder.display());
            closing::say(format_args!(
                "another rocspan traces process {pid}; its copy is kept in {folder} until the end"
            ));
        }
        let kinds = self.options.kinds()?;
        self.follow(signals, ending, || {
            let is_alive = relayed.follow(kinds, || {
                let path = folder.join(format!("{}.pftrace", parts.len() + 1));
                parts.push(path.clone());
                File::create_new(path)
            });
            relayed.take_notes().iter().for_each(closing::say);
            Ok(is_alive?.then(|| relayed.processes()))
        })?;
        relayed.end().with_context(|| format!("cannot write to {}", folder.display()))?;
        parts.retain(|part| part.metadata().is_ok_and(|it| it.len() > 0));
        if parts.is_empty() {
            fs::remove_dir_all(&folder)?;
            bail!("the rocspan that traces process {} sent nothing", self.pid);
        }
        // `timeout` sends its signal twice.
        signals.receive(Duration::ZERO);
        let play =
            |sink: &mut dyn Sink| recordings::play_even_if_empty(Inputs::find(&parts)?, sink);
        if !signals.while_unblocked(|| export::write(sinks, play))? {
            return Ok(ExitCode::FAILURE);
        }
        fs::remove_dir_all(&folder)?;
        Ok(ExitCode::SUCCESS)
    }

    /// Calls `step` until the time is up or the user ends it. That says how many processes are
    /// attached, unless the tree has ended.
    fn follow(
        &self,
        signals: &BlockedSignals,
        ending: &mut Ending,
        mut step: impl FnMut() -> anyhow::Result<Option<usize>>,
    ) -> anyhow::Result<()> {
        let enter = self.reads_input.then(|| thread::spawn(wait_for_enter));
        let (mut began, mut announced) = (None, None);
        while let Some(processes) = step()? {
            if announced.is_none_or(|before| before < processes) {
                self.announce(processes);
            }
            announced = Some(processes);
            let began = began.get_or_insert_with(Instant::now);
            let left = self.duration.unwrap_or(Duration::MAX).saturating_sub(began.elapsed());
            let is_asked_to_end = ending.note(&signals.receive(left.min(FOLLOW_INTERVAL)));
            let is_over = self.duration.is_some_and(|duration| began.elapsed() >= duration)
                || enter.as_ref().is_some_and(JoinHandle::is_finished);
            if is_over || is_asked_to_end {
                break;
            }
        }
        Ok(())
    }

    fn stem(&self, name: Option<String>) -> String {
        format!("{}-{}", name.unwrap_or_default().replace('/', "_"), self.pid)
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
