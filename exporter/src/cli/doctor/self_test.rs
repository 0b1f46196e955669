//! Runs the workload in a child, where a broken runtime can do no harm, untraced or traced.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rocspan::live::{Error, Recorder, Settings};
use rocspan::record::{Agent, AgentKind, Event, Process};

use super::timing::{self, Traced};
use super::workload::Measured;

/// A runtime on a network file system, with eight GPUs, may take this long to start.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What came of tracing the workload.
pub struct SelfTest {
    /// The process, with the source that served it and the runtimes' versions.
    pub process: Option<Process>,
    /// The GPUs that it saw.
    pub gpus: Vec<Agent>,
    /// Whether any of its HIP calls was recorded.
    pub has_calls: bool,
    /// What the source had to say, such as that it has not checked this release.
    pub notes: Vec<String>,
    pub traced: Vec<Traced>,
    /// What the program measured itself, or why it failed.
    pub measured: Result<Measured, String>,
}

impl SelfTest {
    pub fn run(command: &mut Command, settings: Settings) -> Result<Self, Error> {
        let recorder = Recorder::start(settings, Vec::new())?;
        let measured = measure(recorder.trace(command)?);
        let (records, outcome) = recorder.stop();
        let mut test = Self {
            process: None,
            gpus: Vec::new(),
            has_calls: false,
            notes: [outcome.refusals, outcome.notes, Vec::from_iter(outcome.account.gaps)].concat(),
            traced: timing::between_events(&records),
            measured,
        };
        for record in records {
            match record.event {
                Event::Process(process) => test.process = Some(*process),
                Event::Agent(agent) if agent.kind == AgentKind::Gpu => test.gpus.push(*agent),
                Event::Call(call) => test.has_calls |= call.domain.is_hip(),
                _ => {}
            }
        }
        Ok(test)
    }
}

/// Runs the command. If it fails, gives the last line of its standard error, or else its status.
pub fn measure(command: &mut Command) -> Result<Measured, String> {
    let mut run = || {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        io::Result::Ok((wait(&mut command.spawn()?)?, last_line(stdout)?, last_line(stderr)?))
    };
    match run().map_err(|error| error.to_string())? {
        (None, ..) => Err(format!("it did not finish within {TIMEOUT:?}")),
        (Some(status), Some(line), _) if status.success() => {
            serde_json::from_str(&line).map_err(|error| error.to_string())
        }
        (Some(status), _, Some(line)) if status.code().is_some() => Err(line),
        (Some(status), ..) => Err(status.to_string()),
    }
}

fn last_line(mut file: File) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.take(1 << 20).read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).lines().last().map(Into::into))
}

/// `None` if the child timed out, and was killed.
fn wait(child: &mut Child) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < TIMEOUT {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    // It is not waited for: one that is stuck in the driver may never end.
    child.kill().map(|()| None)
}
