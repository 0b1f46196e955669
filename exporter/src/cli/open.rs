//! `rocspan open`.

use std::env;
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, bail};
use indicatif::DecimalBytes;
use rocspan::identity;
use rocspan::output_file::OutputFile;
use rocspan::perfetto::PerfettoSink;
use rocspan::recording::Inputs;
use rocspan::sink::Sink;
use rocspan::viewer::{BROWSER_PORT, Viewer};

use super::closing::say;
use super::{recordings, terminal};

/// About five million of our records, which take some 2 GB in the browser.
const LARGE_BYTES: u64 = 100_000_000;

const EXAMPLES: &str = "\
Examples:
  rocspan open train.pftrace
  rocspan open rocprof_output/
  ssh -L 9001:127.0.0.1:9001 HOST rocspan open train.pftrace

The trace goes from this command to your browser, and is not uploaded.";

/// Show a trace in ui.perfetto.dev, served from this machine
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Open {
    /// A file that Perfetto opens, or files and folders of any format that `export` reads
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// Only print the link, and start no browser
    #[arg(long)]
    no_browser: bool,

    /// Serve until interrupted, and not only until the trace has been fetched
    #[arg(long)]
    keep: bool,

    /// Listen on this port of 127.0.0.1, to which the browser's port 9001 is forwarded; 0 for any
    /// [default: 9001, or over SSH any if that is taken]
    #[arg(long)]
    port: Option<u16>,
}

impl Open {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let remote = env::var_os("SSH_CONNECTION").is_some();
        let viewer = self.listen(remote)?;
        let trace = match &self.inputs[..] {
            [path] if Inputs::is_for_perfetto(path) => File::open(path)?,
            paths => convert(paths)?,
        };
        let bytes = trace.metadata()?.len();
        if bytes > LARGE_BYTES {
            say(format_args!("at {}, {TOO_LARGE}", DecimalBytes(bytes)));
        }

        let (port, link) = (viewer.port()?, viewer.link());
        // The link names port 9001. If that is another program's, a browser started here would
        // send it the secret path.
        let started = !self.no_browser && port == BROWSER_PORT && start_browser(&link, remote);
        if !started {
            let host = identity::host_name().unwrap_or("HOST".into());
            say("if your browser is on another machine, forward the port from there first:");
            say(format_args!("  ssh -N -L {BROWSER_PORT}:127.0.0.1:{port} {host}"));
        }
        say("waiting for the browser to open this link; let it reach this device if it asks");
        terminal::print(link + "\n")?;
        viewer.serve(trace, !self.keep).context("cannot serve the trace")?;
        say("the browser has the trace");
        Ok(ExitCode::SUCCESS)
    }

    fn listen(&self, remote: bool) -> anyhow::Result<Viewer> {
        let (name, port) = (recordings::stem(&self.inputs), self.port.unwrap_or(BROWSER_PORT));
        match Viewer::listen(port, &name) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => match self.port {
                None if remote => Ok(Viewer::listen(0, &name)?),
                None => bail!(
                    "port {port}, the only one that ui.perfetto.dev may fetch from, is taken: end \
                     the other `rocspan open`, trace_processor or ssh; or, if your browser is on \
                     another machine, add --port 0"
                ),
                Some(_) => bail!("port {port} is taken: name another, or 0 for any"),
            },
            listening => listening.with_context(|| format!("cannot listen on port {port}")),
        }
    }
}

const TOO_LARGE: &str = "this trace may be too large for a browser. Instead:
  - open one process's or one rank's files at a time
  - cut a stretch out: rocspan export INPUT --time-window 10s:15s -o cut.pftrace
  - split it into pieces: rocspan export INPUT --rotate 50MB -o piece.pftrace
  - load the .pftrace with Perfetto's `trace_processor --httpd FILE`, which has no such limit";

fn convert(paths: &[PathBuf]) -> anyhow::Result<File> {
    let inputs = Inputs::find(paths)?;
    let (output, trace) = OutputFile::unnamed()?;
    let mut sink = Box::new(PerfettoSink::new(output)?);
    recordings::play(inputs, paths, None, &mut *sink)?.notes.iter().for_each(say);
    sink.finish().map_err(anyhow::Error::from_boxed)?;
    Ok(trace)
}

/// Without a desktop, `xdg-open` would start a text browser, which cannot run the UI.
fn start_browser(link: &str, remote: bool) -> bool {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let desktop = !remote && set("DISPLAY").or(set("WAYLAND_DISPLAY")).is_some();
    let Some(program) = set("BROWSER").or(desktop.then(|| "xdg-open".into())) else { return false };
    let mut browser = Command::new(&program);
    browser.arg(link).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let failed = |error: &_| say(format_args!("cannot start {}: {error}", program.display()));
    browser.spawn().inspect_err(failed).is_ok()
}
