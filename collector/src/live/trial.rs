//! Finds the HIP runtimes of a machine, and traces the start of each to see what `run` would.

use std::collections::BTreeSet;
use std::env;
use std::io::{
    Read, Seek, {self},
};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::sdk::install::{HIP, Install, entries, library_in, python_folders};
use super::{Error, Recorder, Settings, system};
use crate::record::{Agent, AgentKind, Event, Process};

/// A runtime on a network file system, with eight GPUs, may take this long to start.
const PATIENCE: Duration = Duration::from_secs(60);

/// One copy of ROCm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    /// HIP's library.
    pub hip: PathBuf,
    /// rocprofiler-sdk, if it lies beside that.
    pub sdk: Option<Install>,
}

impl Installation {
    /// Where the loader, ROCm's packages and Python environments keep libraries.
    pub fn usual_folders() -> Vec<PathBuf> {
        let named =
            |variable| env::split_paths(&env::var_os(variable).unwrap_or_default()).collect();
        let variables = ["LD_LIBRARY_PATH", "ROCM_PATH", "HIP_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
        let mut folders = variables.map::<_, Vec<_>>(named).concat();
        // A wheel puts us into the `bin` of a Python environment.
        folders.extend(env::current_exe().ok().and_then(|us| Some(us.parent()?.parent()?.into())));
        folders.extend(
            entries(Path::new("/opt")).filter(|it| it.to_string_lossy().starts_with("/opt/rocm")),
        );
        folders.extend(["/usr/lib/x86_64-linux-gnu", "/usr/lib64"].map(PathBuf::from));
        // Nothing is loaded merely for lying in the current folder.
        folders.retain(|folder| folder.is_absolute());
        folders
    }

    /// Those in these folders, in their `lib`, and in the Python packages there.
    pub fn find(folders: &[PathBuf]) -> Vec<Self> {
        let places = folders.iter().flat_map(|folder| {
            [folder.clone(), folder.join("lib")].into_iter().chain(python_folders(folder))
        });
        let found = places.filter_map(|place| {
            let hip = library_in(&place, HIP)?.canonicalize().ok()?;
            Some(Self { sdk: Install::within(hip.parent()?), hip })
        });
        let mut seen = BTreeSet::new();
        found.filter(|it| seen.insert(it.hip.clone())).collect()
    }
}

/// Loads HIP into this process and starts it. A [`Trial`]'s command should do no more than this.
pub fn start_hip(library: &Path) -> Result<(), String> {
    match system::count_hip_devices(library)? {
        0 => Ok(()),
        status => Err(format!("hipGetDeviceCount returned {status}")),
    }
}

/// What came of tracing a program that starts HIP.
#[derive(Debug, Default)]
pub struct Trial {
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

impl Trial {
    /// Traces `command`, in a process of its own, where a broken runtime can do no harm.
    pub fn run(command: &mut Command, settings: Settings) -> Result<Self, Error> {
        let recorder = Recorder::start(settings, Vec::new())?;
        let ended = run_to_end(recorder.trace(command)?);
        let (records, outcome) = recorder.stop();
        let failure = ended.unwrap_or_else(|error| Some(error.to_string()));
        let mut trial =
            Self { failure, notes: [outcome.refusals, outcome.notes].concat(), ..Self::default() };
        for record in records {
            match record.event {
                Event::Process(process) => trial.process = Some(*process),
                Event::Agent(agent) if agent.kind == AgentKind::Gpu => trial.gpus.push(*agent),
                Event::Call(call) => trial.has_calls |= call.domain.is_hip(),
                _ => {}
            }
        }
        Ok(trial)
    }
}

/// Returns the last words of a command that fails.
fn run_to_end(command: &mut Command) -> io::Result<Option<String>> {
    let mut output = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(output.try_clone()?);
    let Some(status) = wait(&mut command.spawn()?)? else {
        return Ok(Some(format!("it did not start within {PATIENCE:?}")));
    };
    let mut said = Vec::new();
    output.rewind().and_then(|()| output.take(1 << 20).read_to_end(&mut said))?;
    let said = String::from_utf8_lossy(&said);
    let last = said.lines().last().filter(|_| status.code().is_some());
    Ok((!status.success()).then(|| last.map_or_else(|| status.to_string(), Into::into)))
}

fn wait(child: &mut Child) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    // It is not waited for: one that is stuck in the driver may never end.
    child.kill().map(|()| None)
}
