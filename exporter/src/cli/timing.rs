//! The options that say when a live trace records, and when its outputs are brought up to date.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use rocspan::filter::Selection;
use rocspan::live::{Period, Settings};

use super::units;

/// A flight recorder checks its triggers at each flush, so it is flushed often. That writes nothing.
const FLIGHT_FLUSH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(next_help_heading = "When to record")]
pub struct TimingOptions {
    /// Wait DELAY, record for LENGTH, and do both REPEAT times (0 is without end), such as 60:5:1
    /// or 1m:500ms:0; several follow one another
    #[arg(short = 'P', long, value_name = "DELAY:LENGTH:REPEAT", num_args = 1..)]
    collection_period: Vec<String>,

    /// What a bare number in --collection-period counts
    #[arg(long, value_name = "UNIT", value_enum, ignore_case = true, default_value = "sec")]
    collection_period_unit: Unit,

    /// Record only from roctxProfilerResume to roctxProfilerPause
    #[arg(long)]
    selected_regions: bool,

    /// How often the outputs get all that has been recorded
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = units::length)]
    flush_interval: Duration,

    #[command(flatten)]
    pub flight: super::retention::FlightOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Unit {
    Hour,
    Min,
    Sec,
    Msec,
    Usec,
    Nsec,
}

impl TimingOptions {
    /// One that was given, and that only the maker of a session can follow.
    pub fn of_own_session(&self) -> Option<&'static str> {
        let given = [
            (!self.collection_period.is_empty(), "--collection-period"),
            (self.selected_regions, "--selected-regions"),
            (self.flight.is_on(), "--last"),
        ];
        given.into_iter().find_map(|(is_given, name)| is_given.then_some(name))
    }

    /// The settings of a session that records what `selection` needs, at these times.
    pub fn settings(&self, selection: &Selection) -> anyhow::Result<Settings> {
        let unit = match self.collection_period_unit {
            Unit::Hour => Duration::from_hours(1),
            Unit::Min => Duration::from_mins(1),
            Unit::Sec => Duration::from_secs(1),
            Unit::Msec => Duration::from_millis(1),
            Unit::Usec => Duration::from_micros(1),
            Unit::Nsec => Duration::from_nanos(1),
        };
        let read = |text: &String| {
            period(text, unit).with_context(|| format!("--collection-period {text}"))
        };
        let periods: Vec<_> = self.collection_period.iter().map(read).collect::<Result<_, _>>()?;
        ensure!(
            periods.iter().rev().skip(1).all(|period| period.repeat != 0),
            "--collection-period: a REPEAT of 0 never ends, so no period can follow it"
        );
        let (capture, functions) = selection.needs();
        let max_interval = if self.flight.is_on() { FLIGHT_FLUSH_INTERVAL } else { Duration::MAX };
        Ok(Settings {
            capture,
            functions,
            periods,
            selected_regions: self.selected_regions,
            flush_interval: self.flush_interval.min(max_interval),
            ..Settings::default()
        })
    }
}

fn period(text: &str, unit: Duration) -> anyhow::Result<Period> {
    let [delay, length, repeat] = text.split(':').collect::<Vec<_>>()[..] else {
        bail!("write it as DELAY:LENGTH:REPEAT, such as 60:5:1, and put -- before a command");
    };
    let time = |text| units::duration_in(unit, text).map_err(|how| anyhow!("{text}: {how}"));
    let repeat = repeat.trim().parse().ok().context("REPEAT must be a whole number")?;
    let period = Period { delay: time(delay)?, length: time(length)?, repeat };
    ensure!(!period.length.is_zero(), "LENGTH must be more than 0");
    Ok(period)
}
