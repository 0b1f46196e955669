//! The reading of recordings, which `export`, `summary` and `open` share.

use std::path::PathBuf;

use anyhow::ensure;
use rocspan::recording::{Inputs, Played, Recording};
use rocspan::sink::Sink;

use super::progress::Bar;

/// Gives `sink` the records of `inputs`, which were found at `paths`, under a progress bar.
pub fn play(
    inputs: Inputs,
    paths: &[PathBuf],
    start_unix_ns: Option<u64>,
    sink: &mut dyn Sink,
) -> anyhow::Result<Played> {
    play_prepared(inputs, sink, |recording| {
        let name = paths[0].display();
        ensure!(!recording.is_empty(), "{name}: the recording is empty: it has no records");
        start_unix_ns.into_iter().for_each(|unix_ns| recording.start_at(unix_ns));
        Ok(())
    })
}

/// The same for a sink that has something to say of a recording without records.
pub fn play_even_if_empty(inputs: Inputs, sink: &mut dyn Sink) -> anyhow::Result<Played> {
    play_prepared(inputs, sink, |_| Ok(()))
}

fn play_prepared(
    inputs: Inputs,
    sink: &mut dyn Sink,
    prepare: impl FnOnce(&mut Recording) -> anyhow::Result<()>,
) -> anyhow::Result<Played> {
    let bar = Bar::new();
    let mut recording = inputs.read(&bar.stage("reading", 0.0..0.5))?;
    prepare(&mut recording)?;
    Ok(recording.play_with_progress(sink, &bar.stage("writing", 0.5..1.0))?)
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
