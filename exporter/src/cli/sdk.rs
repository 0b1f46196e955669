//! The options that choose the source, and ask for what only rocprofiler-sdk gives. They have
//! rocprofv3's names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rocspan::live::sdk::{Request, Sampling, Sdk, Source, ThreadTrace};

/// Where files go without `-d`.
const DEFAULT_FOLDER: &str = "rocspan-files";

#[derive(clap::Args)]
#[command(next_help_heading = "Source, counters, PC sampling and thread trace")]
pub struct SdkOptions {
    /// Where calls and GPU work come from. The options below need sdk
    #[arg(long, value_enum, default_value_t = SourceName::Auto, ignore_case = true)]
    source: SourceName,

    /// Read these hardware counters over each kernel. Kernels then run one at a time
    #[arg(long, value_name = "COUNTER", num_args = 1.., value_delimiter = ',',
        conflicts_with_all = ["pc_sampling_method", "att"])]
    pmc: Vec<String>,

    /// Sample where waves are
    #[arg(long, value_name = "METHOD", value_enum, ignore_case = true, conflicts_with = "att")]
    pc_sampling_method: Option<Method>,
    /// What the interval counts [default: cycles if stochastic, else time, in microseconds]
    #[arg(
        long,
        value_name = "UNIT",
        value_enum,
        ignore_case = true,
        requires = "pc_sampling_method"
    )]
    pc_sampling_unit: Option<Unit>,
    /// The interval between samples [default: 1048576 if stochastic, else 1000]
    #[arg(long, value_name = "N", requires = "pc_sampling_method")]
    pc_sampling_interval: Option<u64>,
    /// Has no effect: rocprofv3 needs it, and rocspan does not
    #[arg(long, requires = "pc_sampling_method", hide_short_help = true)]
    pc_sampling_beta_enabled: bool,

    /// Trace the waves of the kernels that --kernel-include-regex and --kernel-exclude-regex leave
    #[arg(long, visible_alias = "advanced-thread-trace")]
    att: bool,
    /// Which of each kernel's dispatches --att traces, counted from 1, such as 2 or [5-8]
    #[arg(long, value_name = "RANGE", num_args = 1.., value_delimiter = ',', default_value = "1",
        value_parser = range, requires = "att")]
    kernel_iteration_range: Vec<[u64; 2]>,
    /// The compute unit whose instructions are traced
    #[arg(long, value_name = "N", default_value = "1", value_parser = number, requires = "att")]
    att_target_cu: u64,
    /// A bit for each shader engine to trace
    #[arg(long, value_name = "MASK", default_value = "0x1", value_parser = number, requires = "att")]
    att_shader_engine_mask: u64,
    /// A bit for each SIMD to trace; from gfx10 on, one SIMD's number
    #[arg(long, value_name = "MASK", default_value = "0xF", value_parser = number, requires = "att")]
    att_simd_select: u64,
    /// The bytes that the trace of one dispatch may take
    #[arg(long, value_name = "BYTES", default_value = "0x10000000", value_parser = number, requires = "att")]
    att_buffer_size: u64,
    /// The folder of librocprof-trace-decoder.so [default: ROCm's]
    #[arg(long, value_name = "DIR", requires = "att")]
    att_library_path: Option<PathBuf>,

    /// Save a copy of each code object, as PC sampling and --att do. These files go to -d, or else
    /// to ./rocspan-files
    #[arg(long)]
    save_code_objects: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SourceName {
    Auto,
    Runtime,
    Sdk,
}

/// The discriminants are the SDK's, as are those of [`Unit`].
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Method {
    Stochastic = 1,
    #[value(name = "host_trap", alias = "host-trap")]
    HostTrap,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Unit {
    Instructions = 1,
    Cycles,
    Time,
}

/// What the options of other groups mean for the SDK.
pub struct SdkContext<'a> {
    pub has_whole_graphs: bool,
    pub has_kernels: bool,
    pub directory: Option<&'a Path>,
    /// The patterns that kernels must match, and must not.
    pub kernels: [Option<&'a str>; 2],
}

impl SdkOptions {
    fn source(&self) -> Source {
        match self.source {
            SourceName::Auto => Source::Auto,
            SourceName::Runtime => Source::Runtime,
            SourceName::Sdk => Source::Sdk,
        }
    }

    /// How the SDK is to be used for this program, or `None` for the `runtime` source.
    pub fn choose(&self, context: &SdkContext<'_>, program: &OsStr) -> anyhow::Result<Option<Sdk>> {
        let saves = self.save_code_objects || self.att || self.pc_sampling_method.is_some();
        let mut counters: Vec<String> = Vec::new();
        for name in self.pmc.iter().flat_map(|names| names.split_whitespace()) {
            if !counters.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                counters.push(name.into());
            }
        }
        let request = Request {
            counters,
            sampling: self.pc_sampling_method.map(|method| self.sampling(method)),
            thread_trace: self.att.then(|| self.thread_trace(context.kernels)).transpose()?,
            folder: saves.then(|| folder(context.directory)).transpose()?,
        };
        let of_kernels = self.att || self.pc_sampling_method.is_some() || !self.pmc.is_empty();
        ensure!(
            context.has_kernels || !of_kernels,
            "counters, samples and thread trace are of kernels: add --kernel-trace"
        );
        ensure!(
            !context.has_whole_graphs || self.source() != Source::Sdk && !request.needs_sdk(),
            "--graph-trace graph needs the `runtime` source: rocprofiler-sdk times every kernel"
        );
        let decoder_folder = self.att_library_path.clone();
        Ok(Sdk::choose(self.source(), request, program)?.map(|sdk| Sdk { decoder_folder, ..sdk }))
    }

    fn sampling(&self, method: Method) -> Sampling {
        let (unit, interval) = match method {
            Method::Stochastic => (Unit::Cycles, 1 << 20),
            Method::HostTrap => (Unit::Time, 1000),
        };
        let unit = self.pc_sampling_unit.unwrap_or(unit) as u32;
        Sampling {
            method: method as u32,
            unit,
            interval: self.pc_sampling_interval.unwrap_or(interval),
        }
    }

    fn thread_trace(&self, kernels: [Option<&str>; 2]) -> anyhow::Result<ThreadTrace> {
        let [include, exclude] = kernels.map(Option::unwrap_or_default);
        for pattern in [include, exclude] {
            // The probe matches with `regcomp`, which would silently read these as something else.
            let not_posix = ["\\d", "\\D", "\\p", "\\P", "(?", "\n"];
            if let Some(syntax) = not_posix.into_iter().find(|it| pattern.contains(it)) {
                bail!(
                    "with --att, kernels are chosen by POSIX expressions, which have no {syntax:?}"
                );
            }
        }
        Ok(ThreadTrace {
            target_cu: self.att_target_cu,
            engine_mask: self.att_shader_engine_mask,
            simd_select: self.att_simd_select,
            buffer_bytes: self.att_buffer_size,
            iterations: self.kernel_iteration_range.clone(),
            include: include.into(),
            exclude: exclude.into(),
        })
    }
}

/// The absolute folder for saved files. It is cut before the first placeholder, such as `%pid%`,
/// since the files' names have the process's ID already.
fn folder(directory: Option<&Path>) -> anyhow::Result<String> {
    let parts = directory.unwrap_or(Path::new(DEFAULT_FOLDER)).components();
    let fixed: PathBuf =
        parts.take_while(|part| !part.as_os_str().as_encoded_bytes().contains(&b'%')).collect();
    let absolute = std::path::absolute(Path::new(".").join(fixed))?;
    let text = absolute.to_str().filter(|text| !text.contains('\n'));
    text.map(String::from)
        .with_context(|| format!("{absolute:?} cannot be passed on: name another folder with -d"))
}

fn number(text: &str) -> Result<u64, std::num::ParseIntError> {
    let text = text.trim().to_ascii_lowercase();
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
}

fn range(text: &str) -> Result<[u64; 2], String> {
    let text = text.trim_matches(['[', ']', ' ']);
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (number(first), number(last)) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok([first, last]),
        _ => Err("give a number from 1, or two such as 5-8".into()),
    }
}
