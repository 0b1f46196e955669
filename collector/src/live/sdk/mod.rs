//! The `sdk` source, on the collector's side: whether to use it, and what is made of its files.

mod disassembler;
mod install;
mod outputs;
mod refusal;
#[allow(unsafe_code)]
mod wave_decoder;
mod waves;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub use install::Install;
pub(super) use outputs::{ProcessFiles, SdkOutputs};
pub use refusal::Refusal;
pub use rocspan_wire::sdk::{Request, Sampling, ThreadTrace};

use super::{Error, Recorder, Settings, probe};

/// Where calls and work are taken from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// `Runtime`, which is cheaper, unless the request needs the SDK.
    #[default]
    Auto,
    /// The runtimes' own hooks.
    Runtime,
    /// rocprofiler-sdk.
    Sdk,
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
        match (source, request.needs_sdk()) {
            (Source::Runtime, true) => return Err(Refusal::WrongSource.into()),
            (Source::Runtime | Source::Auto, false) => return Ok(None),
            (Source::Auto, true) | (Source::Sdk, _) => {}
        }
        let sdk = Self { request, install: Install::for_program(program)?, decoder_folder: None };
        if sdk.request.needs_sdk() {
            sdk.preflight(sdk.install.as_ref().ok_or(Refusal::NotFound)?)?;
        }
        Ok(Some(sdk))
    }

    /// Registers the probe as a tool of the SDK, for a command that has it preloaded already.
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

    /// Starts the SDK with the request in a program that does nothing, to learn what it refuses.
    fn preflight(&self, install: &Install) -> Result<(), Error> {
        let recorder = Recorder::start(Settings::default(), Vec::new())?;
        let mut command = Command::new("true");
        // The user's other SDK tools are left out, so that they write no files for this run.
        command.env("ROCP_TOOL_LIBRARIES", OsString::new()).env("ROCPROFILER_LIBRARY_CTOR", "1");
        self.prepare(recorder.trace(&mut command)?)?;
        probe::extend(&mut command, "LD_PRELOAD", install.library.as_os_str());
        // If `true` cannot run, any refusal still shows once the real program runs.
        _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
        let reasons = recorder.stop().1.refusals;
        if reasons.is_empty() { Ok(()) } else { Err(Refusal::Preflight(reasons).into()) }
    }
}
