//! Takes rocprofv3's command lines as they are typed.
//!
//! clap cannot tell a switch's value from the command, nor read options from a file. So the words of
//! `rocspan run` are first read here, and clap gets them in one plain spelling.

mod absent;
mod input_file;
mod line;
mod needless;
mod options;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use input_file::Job;
use line::{Line, Setting};
pub use needless::NeedlessOptions;
pub use options::Rocprofv3Options;
use rocspan::output_file::is_stream;

/// The options that need kernels, and to which alone rocprofv3 applies its kernel filters.
const DEEP: [&str; 3] = ["pmc", "att", "pc-sampling-method"];
const KERNEL_FILTERS: [&str; 3] =
    ["kernel-include-regex", "kernel-exclude-regex", "kernel-iteration-range"];

/// What a command line comes to.
#[derive(Default)]
pub struct Passes {
    /// One whole command line for each time that the command is to run.
    pub lines: Vec<Vec<OsString>>,
    pub notes: Vec<String>,
}

pub fn translate(mut cli: clap::Command, words: Vec<OsString>) -> anyhow::Result<Passes> {
    let at = match words.get(1).map(|word| word.as_encoded_bytes()) {
        Some(b"--log-level") => 3,
        Some(word) if word.starts_with(b"--log-level=") => 2,
        _ => 1,
    };
    if words.get(at).is_none_or(|word| word != "run") {
        return Ok(Passes { lines: vec![words], notes: Vec::new() });
    }
    cli.build();
    let run = cli.find_subcommand("run").context("there is no command `run`")?;
    let (start, words) = words.split_at(at + 1);
    let (mut line, mut notes) = (Line::read(run, words)?, Vec::new());
    let jobs = match line.take("input").pop() {
        Some(path) => input_file::read(run, path.as_ref(), &mut notes)
            .with_context(|| format!("cannot use {}", path.display()))?,
        None => vec![Job::default()],
    };
    let (is_one, mut lines) = (jobs.len() == 1, Vec::new());
    for (job, number) in jobs.into_iter().zip(1..) {
        let (mut line, folder) = (line.clone(), job.folder);
        add_job(&mut line, job, &mut notes)?;
        if !folder.is_empty() && (!is_one || line.has("pmc")) {
            let above = line.take("output-directory").pop().unwrap_or_default();
            line.set("output-directory", Path::new(&above).join(format!("{folder}{number}")));
        }
        add_what_is_implied(&mut line)?;
        lines.push(start.iter().cloned().chain(line.into_words()).collect());
    }
    Ok(Passes { lines, notes })
}

fn add_job(
    line: &mut Line,
    Job { mut settings, .. }: Job,
    notes: &mut Vec<String>,
) -> anyhow::Result<()> {
    let is_deep = |it: &Setting| DEEP[..2].contains(&&*it.name) && it.is_on();
    if !settings.iter().chain(&line.settings).any(is_deep) {
        for Setting { name, .. } in
            settings.extract_if(.., |it| KERNEL_FILTERS.contains(&&*it.name))
        {
            notes.push(format!(
                "in an input file, {} is for counters and thread trace, as under rocprofv3: the \
                 trace has all kernels",
                name.replace('-', "_")
            ));
        }
    }
    for setting in settings {
        match line.settings.iter().rfind(|given| given.name == setting.name) {
            None => line.settings.push(setting),
            Some(given) if *given == setting => {}
            Some(_) => bail!(
                "--{} has one value on the command line, and another in the input file",
                setting.name
            ),
        }
    }
    Ok(())
}

fn add_what_is_implied(line: &mut Line) -> anyhow::Result<()> {
    let chooses_kinds = line.settings.iter().any(Setting::is_kind);
    if chooses_kinds && DEEP.iter().any(|name| line.has(name)) {
        line.switch("kernel-trace", true);
    }
    ensure!(
        !line.has("kernel-iteration-range") || line.has("att"),
        "rocspan has --kernel-iteration-range only for --att: choose steps with \
         --range-include-regex or --time-window"
    );
    // rocprofv3 searches several folders.
    let folders = line.take("att-library-path");
    let has_decoder = |it: &&OsString| Path::new(it).join("librocprof-trace-decoder.so").exists();
    if let Some(folder) = folders.iter().find(has_decoder).or(folders.first()) {
        line.set("att-library-path", folder);
    }
    // A name without an ending is no whole name.
    let names: Vec<_> = line.values("output-file").map(Path::new).collect();
    if matches!(names[..], [name] if name.extension().is_none() && !is_stream(name) && !name.is_dir())
        && !line.has("output-format")
    {
        line.set("output-format", "pftrace");
    }
    Ok(())
}
