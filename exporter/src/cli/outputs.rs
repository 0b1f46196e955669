//! The options that name outputs, which every command that makes a trace shares.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use rocspan::output_file::OutputFile;
use rocspan::perfetto::PerfettoSink;
use rocspan_collector::sink::FanOut;

use super::otlp::Otlp;

#[derive(clap::Args)]
#[command(next_help_heading = "Outputs")]
pub struct Outputs {
    /// Write FILE.pftrace, for ui.perfetto.dev, or FILE.otlp.jsonl, with spans; may be repeated
    /// [default: a new Perfetto file in the current folder]
    #[arg(short = 'o', long = "output-file", visible_alias = "output", value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    otlp: Otlp,
}

/// How outputs are written.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// A file takes its place once it is whole, and never that of one of `inputs`.
    Export { inputs: &'a [PathBuf] },
    /// A file is in its place from the start, so that it outlives a crash.
    #[expect(dead_code, reason = "no command traces a live program")]
    Live,
}

enum FileKind {
    Perfetto,
    Spans,
}

impl Outputs {
    /// Opens every output. With none named, it is a new Perfetto file called after `stem`.
    pub fn open(&self, mode: Mode<'_>, stem: &str) -> anyhow::Result<FanOut> {
        // Everything is checked before anything is replaced.
        let kinds: Vec<_> = self.files.iter().map(|path| kind(path)).collect::<Result<_, _>>()?;
        if let Mode::Export { inputs } = mode {
            self.files.iter().try_for_each(|path| ensure_no_input(path, inputs))?;
        }
        let live = matches!(mode, Mode::Live);
        let spans = self.otlp.to_receiver(live)?;

        let mut sinks = FanOut::default();
        for (path, kind) in self.files.iter().zip(kinds) {
            let file = match mode {
                Mode::Export { .. } => OutputFile::staged(path)?,
                Mode::Live => OutputFile::in_place(path)?,
            };
            match kind {
                FileKind::Perfetto => sinks.push(PerfettoSink::new(file)?),
                FileKind::Spans => sinks.push(self.otlp.to_file(file, live)?),
            }
        }
        if self.files.is_empty() && spans.is_none() {
            let file = match mode {
                Mode::Export { .. } => OutputFile::staged_new(stem, "pftrace")?,
                Mode::Live => OutputFile::in_place_new(stem, "pftrace")?,
            };
            sinks.push(PerfettoSink::new(file)?);
        }
        // Last, so that the files are whole before anything waits for a receiver.
        spans.into_iter().for_each(|spans| sinks.push(spans));
        Ok(sinks)
    }
}

fn kind(path: &Path) -> anyhow::Result<FileKind> {
    let name = path.to_string_lossy().to_ascii_lowercase();
    let is_stream = || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
    if name.ends_with(".jsonl") {
        return Ok(FileKind::Spans);
    }
    if name.ends_with(".pftrace") || name.ends_with(".perfetto-trace") || is_stream() {
        return Ok(FileKind::Perfetto);
    }
    bail!(
        "cannot tell what to write to {}: end its name in .pftrace or .otlp.jsonl",
        path.display()
    )
}

fn ensure_no_input(output: &Path, inputs: &[PathBuf]) -> anyhow::Result<()> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    let Some(existing) = identity(output) else { return Ok(()) };
    let is_input = inputs.iter().any(|input| identity(input) == Some(existing));
    ensure!(!is_input, "{} is also an input: name another output", output.display());
    Ok(())
}
