//! Traces the start of a HIP runtime, to see what `run` would get from it.

use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rocspan::live::{Error, Recorder, Settings};
use rocspan::record::{Agent, AgentKind, Event, Process};

/// A runtime on a network file system, with eight GPUs, may take this long to start.
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// What came of tracing a program that starts HIP.
#[derive(Debug, Default)]
pub struct SelfTest {
    /// The process, with the source that served it and the runtimes' versions.
    pub process: Option<Process>,
    /// The GPUs that it saw.
    pub gpus: Vec<Agent>,
    /// Whether any of its HIP calls was recorded.
    pub has_calls: bool,
    /// What the source had to say, such as that it has not checked this release.
    pub notes: Vec<String>,
    /// Why the program failed, if it did.
    pub failure: Option<String>,
}

impl SelfTest {
    /// Traces `command`, in a process of its own, where a broken runtime can do no harm.
    pub fn run(command: &mut Command, settings: Settings) -> Result<Self, Error> {
        let recorder = Recorder::start(settings, Vec::new())?;
        let ended = run_to_end(recorder.trace(command)?);
        let (records, outcome) = recorder.stop();
        let failure = ended.unwrap_or_else(|error| Some(error.to_string()));
        let mut test =
            Self { failure, notes: [outcome.refusals, outcome.notes].concat(), ..Self::default() };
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

/// Runs the command. If it fails, returns the last line of its standard error, or else its status.
fn run_to_end(command: &mut Command) -> io::Result<Option<String>> {
    let mut output = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(output.try_clone()?);
    let Some(status) = wait(&mut command.spawn()?)? else {
        return Ok(Some(format!("it did not start within {START_TIMEOUT:?}")));
    };
    let mut stderr = Vec::new();
    output.rewind().and_then(|()| output.take(1 << 20).read_to_end(&mut stderr))?;
    let stderr = String::from_utf8_lossy(&stderr);
    Ok(match (status.code(), stderr.lines().last()) {
        (Some(0), _) => None,
        (Some(_), Some(line)) => Some(line.into()),
        _ => Some(status.to_string()),
    })
}

/// `None` if the child timed out, and was killed.
fn wait(child: &mut Child) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < START_TIMEOUT {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    // It is not waited for: one that is stuck in the driver may never end.
    child.kill().map(|()| None)
}
