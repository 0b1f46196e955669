//! rocprofv3's options for what its files show, and for its statistics.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use clap::ValueEnum;
use regex::Regex;
use rocspan::rocprofv3::{AgentIndex, NameForm, Rocprofv3Sink, Statistics, Style, TimeUnit};

const STREAMS: [&str; 2] = ["stdout", "stderr"];

#[derive(clap::Args)]
#[command(next_help_heading = "rocprofv3's files and summary")]
pub struct Rocprofv3Options {
    /// Write NAME_kernel_stats.csv and its like
    #[arg(long)]
    stats: bool,
    /// Print one table of the times of all calls, ranges and GPU work, by name
    #[arg(short = 'S', long)]
    summary: bool,
    /// Print such a table for each domain, such as HIP_API or KERNEL_DISPATCH
    #[arg(short = 'D', long)]
    summary_per_domain: bool,
    /// Print such a table for the domains that each of these matches
    #[arg(long, value_name = "REGEX", num_args = 1..)]
    summary_groups: Vec<Regex>,
    /// Where the tables go: stdout, stderr, or NAME_FILE.txt
    #[arg(long, value_name = "FILE", default_value = "stderr")]
    summary_output_file: String,
    /// What the tables' times count
    #[arg(
        short = 'u',
        long,
        value_name = "UNIT",
        value_enum,
        ignore_case = true,
        default_value = "nsec"
    )]
    summary_units: Unit,

    /// Call kernels by their symbols
    #[arg(short = 'M', long)]
    mangled_kernels: bool,
    /// Call kernels by their functions' names alone
    #[arg(short = 'T', long)]
    truncate_kernels: bool,
    /// Call each kernel after the pushed range that it was launched in, or the last mark there
    #[arg(long)]
    kernel_rename: bool,
    /// How agents are numbered
    #[arg(
        short = 'A',
        long,
        value_name = "INDEX",
        value_enum,
        ignore_case = true,
        default_value = "relative"
    )]
    agent_index: Index,
    /// Draw work on its queue, and not on its stream
    #[arg(long)]
    group_by_queue: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Unit {
    Sec,
    Msec,
    Usec,
    Nsec,
}

#[derive(Clone, Copy, ValueEnum)]
enum Index {
    Absolute,
    Relative,
    TypeRelative,
}

impl Rocprofv3Options {
    pub fn style(&self) -> Style {
        Style {
            kernel_names: match (self.mangled_kernels, self.truncate_kernels) {
                (_, true) => NameForm::Truncated,
                (true, false) => NameForm::Mangled,
                (false, false) => NameForm::Demangled,
            },
            kernel_rename: self.kernel_rename,
            agent_index: match self.agent_index {
                Index::Absolute => AgentIndex::Absolute,
                Index::Relative => AgentIndex::Relative,
                Index::TypeRelative => AgentIndex::TypeRelative,
            },
            group_by_queue: self.group_by_queue,
        }
    }

    pub fn statistics(&self) -> Statistics {
        let file = &self.summary_output_file;
        let is_stream = STREAMS.iter().any(|stream| file.eq_ignore_ascii_case(stream));
        Statistics {
            files: self.stats,
            summary: self.summary,
            per_domain: self.summary_per_domain,
            groups: self.summary_groups.clone(),
            unit: match self.summary_units {
                Unit::Sec => TimeUnit::Seconds,
                Unit::Msec => TimeUnit::Milliseconds,
                Unit::Usec => TimeUnit::Microseconds,
                Unit::Nsec => TimeUnit::Nanoseconds,
            },
            text_file: (!is_stream).then(|| file.clone()),
        }
    }

    /// The sink, with all these options.
    pub fn apply(&self, sink: Rocprofv3Sink) -> io::Result<Rocprofv3Sink> {
        let mut out: Box<dyn Write + Send> =
            match self.summary_output_file.eq_ignore_ascii_case(STREAMS[0]) {
                // A copy, since `run` leaves standard output to the command.
                true => Box::new(File::from(io::stdout().as_fd().try_clone_to_owned()?)),
                false => Box::new(io::stderr()),
            };
        let sink = sink.styled(self.style()).with_statistics(self.statistics());
        Ok(sink.printing(move |text| _ = out.write_all(text.as_bytes())))
    }
}
