//! The reading of recordings, which `export`, `summary` and `open` share.

use std::path::PathBuf;

use anyhow::ensure;
use rocspan::recording::{Inputs, Played, Recording};
use rocspan::sink::Sink;

use super::progress::Bar;
use super::start_time::StartTime;

/// Gives `sink` the records of `inputs`, which were found at `paths`, under a progress bar.
pub fn play(
    inputs: Inputs,
    paths: &[PathBuf],
    start_time: Option<StartTime>,
    sink: &mut dyn Sink,
) -> anyhow::Result<Played> {
    play_prepared(inputs, sink, |recording| {
        let name = paths[0].display();
        ensure!(!recording.is_empty(), "{name}: the recording is empty: it has no records");
        start_time.into_iter().for_each(|time| time.date(recording));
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
