//! The options that keep Perfetto files within bounds: rotation, and the flight recorder.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use rocspan::live::RequestSignal;
use rocspan::naming::Placing;
use rocspan::output_file::{OutputFile, is_stream};
use rocspan::perfetto::{Dialect, PerfettoSink};
use rocspan::retention::{Flight, FlightRecorder, Rotation, SlowRange};
use rocspan::sink::Sink;

use super::{closing, units};

#[derive(Clone, clap::Args)]
pub struct Retention {
    /// Cut each Perfetto file into pieces of about this size, such as 500MB, that open alone
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    rotate: Option<u64>,

    /// Keep only the newest N pieces, and remove each older one that this run wrote
    #[arg(long, value_name = "N", requires = "rotate",
        value_parser = clap::value_parser!(u32).range(1..))]
    keep_pieces: Option<u32>,

    #[arg(skip)]
    pub flight: Option<Flight>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Flight recorder")]
pub struct FlightOptions {
    /// Hold only this much of the trace, in memory, and write it when the tracing ends, however it
    /// does, and for each dump
    #[arg(long, value_name = "DURATION", value_parser = units::length, conflicts_with = "rotate")]
    last: Option<Duration>,

    /// The most memory that this may take
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "500MB",
        requires = "last")]
    last_memory: u64,

    /// Dump when rocspan gets this signal, which the program then does not: USR1 or USR2
    #[arg(long, value_name = "SIGNAL", value_parser = signal, default_value = "USR2",
        requires = "last")]
    dump_signal: RequestSignal,

    /// Dump when a range in whose name REGEX is found takes longer than LIMIT, such as step:500ms;
    /// may be repeated
    #[arg(long, value_name = "REGEX:LIMIT", value_parser = slow_range, requires = "last")]
    dump_on_slow_range: Vec<SlowRange>,
}

impl Retention {
    /// `perfetto` and `others` count the files that were asked for.
    pub fn check(&self, perfetto: usize, others: usize) -> anyhow::Result<()> {
        let Some(option) = self.option() else { return Ok(()) };
        ensure!(perfetto > 0, "{option} is for Perfetto files: add -o FILE.pftrace");
        ensure!(
            others == 0,
            "{option} is for Perfetto files: make the other files from those, with rocspan export"
        );
        Ok(())
    }

    /// The sink of a Perfetto file.
    pub fn perfetto(
        &self,
        file: OutputFile,
        placing: &Placing,
        generation: u32,
        dialect: Dialect,
    ) -> anyhow::Result<Box<dyn Sink>> {
        let Some(option) = self.option() else {
            return Ok(Box::new(PerfettoSink::in_dialect(file, generation, dialect)?));
        };
        let path = file.path();
        ensure!(!is_stream(path), "{option} writes several files, and {} is none", path.display());
        Ok(match (&self.flight, self.rotate.unwrap_or(u64::MAX)) {
            (Some(flight), _) => {
                Box::new(FlightRecorder::in_dialect(file, flight.clone(), dialect)?)
            }
            (None, bytes) => {
                let all = Rotation::in_dialect(file, placing.clone(), generation, bytes, dialect)?;
                Box::new(
                    all.keeping(
                        self.keep_pieces.and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MAX),
                    ),
                )
            }
        })
    }

    fn option(&self) -> Option<&'static str> {
        self.flight.as_ref().map(|_| "--last").or(self.rotate.map(|_| "--rotate"))
    }
}

impl FlightOptions {
    pub fn is_on(&self) -> bool {
        self.last.is_some()
    }

    /// Listens for the signal, if there is to be a flight recorder.
    pub fn start(&self) -> Option<Flight> {
        let (last, pid) = (self.last?, std::process::id());
        self.dump_signal.listen();
        let signal = format!("{:?}", self.dump_signal).to_uppercase();
        closing::say(format_args!("holding the last {last:?}; for a dump: kill -{signal} {pid}"));
        Some(Flight {
            last,
            bytes: self.last_memory as usize,
            slow_ranges: self.dump_on_slow_range.clone(),
            requested: Arc::new(RequestSignal::latest),
            notify: Arc::new(closing::say),
        })
    }
}

fn signal(text: &str) -> Result<RequestSignal, &'static str> {
    match text.to_ascii_uppercase().trim_start_matches("SIG") {
        "USR1" => Ok(RequestSignal::Usr1),
        "USR2" => Ok(RequestSignal::Usr2),
        _ => Err("it must be USR1 or USR2"),
    }
}

fn slow_range(text: &str) -> anyhow::Result<SlowRange> {
    let (name, limit) = text.rsplit_once(':').ok_or_else(|| anyhow!("write it as step:500ms"))?;
    Ok(SlowRange { name: name.parse()?, limit: units::length(limit).map_err(|how| anyhow!(how))? })
}
