//! `rocspan summary`.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use rocspan::filter::{Filter, Selection};
use rocspan::recording::Inputs;
use rocspan::summary::{self, Baseline, Comparison, Layout, SummarySink, Threshold};

use super::filters::FilterOptions;
use super::{closing, recordings, terminal};

const UNTRUSTED: u8 = 3;
const SLOWER: u8 = 4;
/// The percentage from which a change is listed, where none is given that fails the command.
const NOTICEABLE: f64 = 5.0;

const EXAMPLES: &str = "\
Examples:
  rocspan summary train.pftrace
  rocspan summary rocprof_output/ --json > summary.json
  rocspan summary new.pftrace --check --baseline summary.json --threshold 10%

The exit status is 3 if --check finds fault with the trace, and else 4 if something got slower by
more than --threshold.";

/// Say where the time went in a trace, and whether the trace can be trusted
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Summary {
    /// Files or folders, of any format that `export` reads
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// Print JSON, with every row and whole names
    #[arg(long)]
    json: bool,

    /// The rows in each table
    #[arg(long, value_name = "ROWS", default_value_t = Layout::default().rows)]
    top: usize,

    /// List the Python frames of a PyTorch trace among the ranges
    #[arg(long)]
    frames: bool,

    /// Fail if records are known to be missing or damaged
    #[arg(long)]
    check: bool,

    /// Say what got slower or faster, and why, since this trace or this output of --json
    #[arg(long, value_name = "OLD")]
    baseline: Option<PathBuf>,

    /// Fail if the run, a step, or each call of a kernel or range takes longer by more than this
    /// [default: list changes of more than 5%, and do not fail]
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = percent)]
    threshold: Option<f64>,

    /// Overlook changes in what takes less than this share of the time
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = percent,
        default_value = "1%")]
    min_share: f64,

    #[command(flatten)]
    filters: FilterOptions,
}

impl Summary {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let selection = self.filters.selection()?;
        let summarise = |paths: &[PathBuf]| summarise(paths, &selection, self.frames);
        let baseline = self.baseline.as_deref().map(|old| baseline(old, summarise)).transpose()?;
        let summary = summarise(&self.inputs)?;
        baseline.iter().try_for_each(|old| old.check_filters(&summary))?;
        let percent = self.threshold.unwrap_or(NOTICEABLE);
        let threshold = Threshold { percent, min_share_percent: self.min_share };
        let comparison = baseline.map(|old| Comparison::new(&old, &summary, threshold));

        let layout = Layout { rows: self.top, ..terminal::layout(&console::Term::stdout()) };
        terminal::print(match &comparison {
            _ if self.json => summary.json(comparison.as_ref())?,
            Some(comparison) => summary.text_of_changes(comparison, layout),
            None => summary.text(layout),
        })?;

        if self.check && !summary.trust.doubts.is_empty() {
            let doubts = summary.trust.doubts.join("; ");
            closing::say(format_args!("the trace cannot be trusted: {doubts}"));
            return Ok(UNTRUSTED.into());
        }
        let Some(comparison) = comparison.filter(|_| self.threshold.is_some()) else {
            return Ok(ExitCode::SUCCESS);
        };
        ensure!(
            comparison.compared() > 0,
            "the baseline has no kernel or range in common with the trace: is it of this program?"
        );
        let regressions = comparison.regressions();
        if regressions.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
        closing::say(format_args!("slower by more than {percent}%: {}", regressions.join(", ")));
        Ok(SLOWER.into())
    }
}

fn summarise(
    paths: &[PathBuf],
    selection: &Selection,
    frames: bool,
) -> anyhow::Result<summary::Summary> {
    let sink = if frames { SummarySink::with_frames() } else { SummarySink::default() };
    let mut sink = Filter::new(selection.clone(), sink);
    let inputs = Inputs::find(paths)?.within(selection.window).streamed();
    let played = recordings::play_even_if_empty(inputs, &mut sink)?;
    played.notes.iter().for_each(closing::say);
    Ok(sink.into_inner().into_summary())
}

fn baseline(
    path: &Path,
    summarise: impl Fn(&[PathBuf]) -> anyhow::Result<summary::Summary>,
) -> anyhow::Result<Baseline> {
    let old = if is_summary(path) {
        let saved = serde_json::from_reader(BufReader::new(File::open(path)?));
        saved.with_context(|| format!("{}: the summary is damaged", path.display()))?
    } else {
        Baseline::from(&summarise(&[path.into()])?)
    };
    if !old.doubts().is_empty() {
        closing::say(format_args!("the baseline is in doubt: {}", old.doubts().join("; ")));
    }
    Ok(old)
}

/// Tells a summary's JSON by its first key. That is another key if a tool has sorted them.
fn is_summary(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = path.is_file()
        && File::open(path).and_then(|it| it.take(64).read_to_end(&mut head)).is_ok();
    let head = String::from_utf8_lossy(&head);
    let first = head.trim_start().strip_prefix('{').and_then(|rest| rest.split('"').nth(1));
    read && first
        .is_some_and(|key| ["rocspan_summary", "calls", "comparison", "copies"].contains(&key))
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number.filter(|it| it.is_finite() && *it >= 0.0).ok_or("write it as 10% or 2.5%")
}
