//! The `sdk` source, on the collector's side: whether to use it, and what is made of its files.

mod disassembler;
mod harvest;
pub(super) mod install;
#[allow(unsafe_code)]
mod wave_decoder;
mod waves;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub(super) use harvest::{Harvest, ProcessFiles};
pub use install::Install;
pub use rocspan_wire::sdk::{Request, Sampling, ThreadTrace};

use super::{Error, Recorder, Settings, probe};

/// Where calls and work are taken from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The cheaper one that is checked against the ROCm at hand and gives all that is asked. A
    /// process in which rocprofiler-sdk starts for another tool takes that by itself.
    #[default]
    Auto,
    /// The runtimes' own hooks.
    Runtime,
    /// rocprofiler-sdk.
    Sdk,
}

impl Source {
    /// Keeps the processes of a command from choosing another source than the one that was named.
    pub fn insist(self, command: &mut Command) {
        if self == Self::Runtime {
            command.env(rocspan_wire::sdk::VARIABLE, rocspan_wire::sdk::NEVER);
        }
    }
}

/// A session's use of rocprofiler-sdk.
#[derive(Clone, Debug, Default)]
pub struct Sdk {
    /// What it is to give besides calls and work.
    pub request: Request,
    /// The SDK that the program is expected to load. Its ROCm's tools are used.
    pub install: Option<Install>,
    /// The folder of the thread-trace decoder, if that is not the SDK's.
    pub decoder_folder: Option<PathBuf>,
}

impl Sdk {
    /// Decides on the source for a program: `None` is `runtime`. What is known to be impossible is
    /// refused here, before the program starts.
    pub fn choose(
        source: Source,
        request: Request,
        program: &OsStr,
    ) -> Result<Option<Self>, Error> {
        let refused = |why: &str| Err(Error::Refused(why.into()));
        match (source, request.needs_sdk()) {
            (Source::Runtime, true) => {
                return refused(
                    "RCCL calls, counters, PC samples, thread trace and copies of code objects need `--source sdk`",
                );
            }
            (Source::Runtime, false) => return Ok(None),
            (Source::Auto, false) => {
                let install = Install::for_program(program).ok().flatten();
                let install = install.filter(Install::outdoes_hooks);
                return Ok(install.map(|it| Self { install: Some(it), ..Self::default() }));
            }
            _ => {}
        }
        let install = match Install::for_program(program) {
            Ok(None) if request.needs_sdk() => {
                return refused(
                    "rocprofiler-sdk is not in LD_LIBRARY_PATH, ROCM_PATH, /opt/rocm or the Python \
                     environment: install it, or set ROCM_PATH to the ROCm that has it",
                );
            }
            Ok(install) => install,
            Err(why) => return refused(&why),
        };
        let sdk = Self { request, install, decoder_folder: None };
        match sdk.rehearse()?.as_slice() {
            [] => Ok(Some(sdk)),
            reasons => refused(&reasons.join("; ")),
        }
    }

    /// Has a command, into which the probe is preloaded, take it for the SDK's tool.
    pub fn prepare(&self, command: &mut Command) -> Result<(), Error> {
        // The SDK drops the last of a list that does not end in a colon.
        let mut tool = probe::tool_path()?.into_os_string();
        tool.push(":");
        probe::extend(command, "ROCP_TOOL_LIBRARIES", &tool);
        command.env(rocspan_wire::sdk::VARIABLE, self.request.to_text());
        if self.request.sampling.is_some() {
            command.env("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "ON");
        }
        Ok(())
    }

    /// Lets the SDK start in a program that does nothing, and returns what it refused.
    fn rehearse(&self) -> Result<Vec<String>, Error> {
        let Some(install) = self.install.as_ref().filter(|_| self.request.needs_sdk()) else {
            return Ok(Vec::new());
        };
        let recorder = Recorder::start(Settings::default(), Vec::new())?;
        let mut command = Command::new("true");
        // Other tools should not take this for a run of theirs.
        command.env("ROCP_TOOL_LIBRARIES", OsString::new()).env("ROCPROFILER_LIBRARY_CTOR", "1");
        self.prepare(recorder.trace(&mut command)?)?;
        probe::extend(&mut command, "LD_PRELOAD", install.library.as_os_str());
        // If it cannot run, nothing is known, and the program itself will tell.
        _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
        Ok(recorder.stop().1.refusals)
    }
}
