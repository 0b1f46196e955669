//! The reading of recordings, which `export`, `summary` and `open` share.

use std::path::PathBuf;

use anyhow::{anyhow, bail};
use rocspan_collector::recording::{Inputs, Played};
use rocspan_collector::sink::Sink;

use super::progress::Bar;

/// Gives `sink` the records of `inputs`, which were found at `paths`, under a progress bar.
pub fn play(
    inputs: Inputs,
    paths: &[PathBuf],
    start_unix_ns: Option<u64>,
    sink: &mut dyn Sink,
) -> anyhow::Result<Played> {
    let bar = Bar::new();
    let mut recording = inputs.read(&bar.stage("reading", 0.0..0.5))?;
    if recording.is_empty() {
        bail!("{}: the recording is empty: it has no records", paths[0].display());
    }
    if let Some(unix_ns) = start_unix_ns {
        recording.start_at(unix_ns);
    }
    recording.play(sink, &bar.stage("writing", 0.5..1.0)).map_err(|error| anyhow!(error))
}

/// What to call the output: `app` for `app_results.db.gz`, and `job` for `rank0 rank1`.
pub fn stem(inputs: &[PathBuf]) -> String {
    let input = &inputs[0];
    let absolute = input.canonicalize().unwrap_or_else(|_| input.into());
    let name = if absolute.is_dir() { absolute.file_name() } else { absolute.file_prefix() };
    let name = name.map_or("trace".into(), |name| name.to_string_lossy());
    if inputs.len() > 1 && name.to_ascii_lowercase().contains("rank") {
        return "job".into();
    }
    name.strip_suffix("_results").unwrap_or(&name).to_owned()
}
