//! The options that choose records. They mean the same in every command that has them.

use anyhow::Context;
use regex::Regex;
use rocspan::filter::{CallNames, Patterns, Selection};
use rocspan::record::{Interval, Nanos};

use super::capture::CaptureOptions;
use super::units;

#[derive(clap::Args)]
pub struct FilterOptions {
    #[command(flatten)]
    pub kinds: CaptureOptions,

    #[command(flatten)]
    names: Names,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Names {
    /// Keep the calls of only these functions, such as hipMalloc,hipFree; GPU work is kept
    #[arg(long, value_name = "LIST")]
    include_api: Vec<String>,

    /// Leave out the calls of these functions, such as hipGetDevice,hipEventQuery; GPU work is kept
    #[arg(long, value_name = "LIST")]
    exclude_api: Vec<String>,

    /// Keep only the kernels in whose demangled name this is found
    #[arg(long, value_name = "REGEX")]
    kernel_include_regex: Option<Regex>,

    /// Leave out the kernels in whose demangled name this is found
    #[arg(long, value_name = "REGEX")]
    kernel_exclude_regex: Option<Regex>,

    /// Keep only the ranges in whose name this is found, what is inside them, and the GPU
    /// work that they launched
    #[arg(long, value_name = "REGEX")]
    range_include_regex: Option<Regex>,

    /// Leave out such ranges, what is inside them, and the GPU work that they launched
    #[arg(long, value_name = "REGEX")]
    range_exclude_regex: Option<Regex>,

    /// Keep only what overlaps this stretch, counted from the start of the trace: 2s:5s, 90s: or
    /// :500ms
    #[arg(long, value_name = "FROM:TO", value_parser = window)]
    time_window: Option<Interval>,
}

impl FilterOptions {
    /// The patterns that kernels must match, and must not.
    pub fn kernel_patterns(&self) -> [Option<&str>; 2] {
        let Names { kernel_include_regex, kernel_exclude_regex, .. } = &self.names;
        [kernel_include_regex, kernel_exclude_regex].map(|it| it.as_ref().map(Regex::as_str))
    }

    pub fn selection(&self) -> anyhow::Result<Selection> {
        let it = &self.names;
        let patterns = |include: &Option<Regex>, exclude: &Option<Regex>| Patterns {
            include: include.clone(),
            // An empty one would be found in every name. rocprofv3 takes it for none too.
            exclude: exclude.clone().filter(|it| !it.as_str().is_empty()),
        };
        Ok(Selection {
            kinds: self.kinds.chosen(),
            calls: functions("--include-api", &it.include_api)?,
            excluded_calls: functions("--exclude-api", &it.exclude_api)?,
            kernels: patterns(&it.kernel_include_regex, &it.kernel_exclude_regex),
            ranges: patterns(&it.range_include_regex, &it.range_exclude_regex),
            window: it.time_window,
            ..Selection::default()
        })
    }
}

/// The functions in the lists that an option was given, if it was.
fn functions(option: &'static str, lists: &[String]) -> anyhow::Result<Option<CallNames>> {
    let is_separator = |c: char| c == ',' || c == ';' || c.is_whitespace();
    let names = lists.iter().flat_map(|list| list.split(is_separator));
    let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
    anyhow::ensure!(names.is_empty() == lists.is_empty(), "{option} names no function");
    (!names.is_empty()).then(|| CallNames::new(names)).transpose().context(option)
}

fn window(text: &str) -> Result<Interval, &'static str> {
    let (from, to) = text.split_once(':').ok_or("write it as 2s:5s, 90s: or :500ms")?;
    let bound = |text: &str, open: Nanos| match text.trim() {
        "" => Ok(open),
        text => units::duration(text).map(|offset| offset.as_nanos() as Nanos),
    };
    let window = Interval::new(bound(from, 0)?, bound(to, Nanos::MAX)?);
    Some(window).filter(|it| it.duration() > 0).ok_or("it must end after it starts")
}
