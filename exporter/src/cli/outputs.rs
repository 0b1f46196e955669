//! The options that name outputs, which every command that makes a trace shares.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::builder::{EnumValueParser, TypedValueParser};
use rocspan::filter::Selection;
use rocspan::live::Capture;
use rocspan::naming::{ByName, MissingRanks, Placing, Template, rank_to_add, with_rank};
use rocspan::otlp::Options;
use rocspan::output_file::{
    OutputFile, has_parquet_name, has_perfetto_name, has_spans_name, is_stream,
};
use rocspan::parquet::ParquetSink;
use rocspan::perfetto::Dialect;
use rocspan::rocprofv3::{self, Formats, PERFETTO_ENDING, Rocprofv3Sink, Style, with_ending};
use rocspan::sink::{FanOut, Sink};
use rocspan::{RocpdSink, identity};

use super::closing;
use super::metrics::MetricsOptions;
use super::new_files::NewFiles;
use super::otlp::Otlp;
use super::retention::Retention;
use super::rocprofv3::Rocprofv3Options;
use super::tolerance::Tolerance;

/// rocprofv3's.
const DEFAULT_NAME: &str = "%hostname%/%pid%";

#[derive(clap::Args)]
#[command(next_help_heading = "Outputs")]
pub struct Outputs {
    /// Write FILE.pftrace, for ui.perfetto.dev, FILE.otlp.jsonl, with spans, or FILE.parquet, with
    /// a row for each GPU operation; may be repeated. With -d or -f, it is what the files' names
    /// start with. %pid%, %hostname%, %tag%, %rank% and the like are filled in [default: a new
    /// Perfetto file in the current folder]
    #[arg(short = 'o', long = "output-file", visible_alias = "output", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Write files with rocprofv3's names into this folder; -o is then %hostname%/%pid% by default
    #[arg(short = 'd', long = "output-directory", value_name = "DIR")]
    pub directory: Option<PathBuf>,

    /// Write files with rocprofv3's names in these formats [default with -d: pftrace]
    #[arg(short = 'f', long = "output-format", value_name = "FORMAT", num_args = 1..,
        value_delimiter = ',', ignore_case = true,
        value_parser = EnumValueParser::new().try_map(Format::if_written))]
    formats: Vec<Format>,

    #[command(flatten)]
    pub retention: Retention,

    #[command(flatten)]
    pub otlp: Otlp,

    #[command(flatten)]
    pub metrics: MetricsOptions,

    #[command(flatten)]
    rocprofv3: Rocprofv3Options,

    /// Whether the files may hold all of `command`.
    #[arg(skip)]
    pub records_arguments: bool,

    /// What `%argv%` and its like are made of, where a command is run.
    #[arg(skip)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Pftrace,
    Csv,
    Json,
    Rocpd,
    #[value(hide = true)]
    Otf2,
}

impl Format {
    fn if_written(self) -> Result<Self, &'static str> {
        let advice = "rocspan does not write OTF2: use -f pftrace, csv, json or rocpd";
        if self == Self::Otf2 { Err(advice) } else { Ok(self) }
    }
}

/// How outputs are written.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// A file takes its place once it is whole, and never that of one of `inputs`.
    Export { inputs: &'a [PathBuf], generation: u32 },
    /// A file is in its place from the start, so that it outlives a crash.
    Live,
}

#[derive(Clone, Copy)]
enum FileKind {
    Perfetto,
    Spans,
    Parquet,
    /// The path is what their names start with.
    Rocprofv3(Formats),
    /// The same holds here.
    Rocpd,
}

impl Mode<'_> {
    fn generation(self) -> u32 {
        match self {
            Self::Export { generation, .. } => generation.saturating_add(1),
            Self::Live => 0,
        }
    }
}

impl Outputs {
    /// Whether the user has said where files go.
    pub fn is_named(&self) -> bool {
        !self.files.is_empty() || self.directory.is_some()
    }

    /// Whether the user has asked for any output.
    pub fn has_any(&self) -> bool {
        let is_sent = self.otlp.receiver.is_asked_for() || self.metrics.is_asked_for();
        self.is_named() || !self.formats.is_empty() || is_sent
    }

    /// A folder in which files are to be, or else the one for temporary files.
    pub fn folder(&self) -> PathBuf {
        let first = self.prefix();
        let folders = first.ancestors().skip(1).map(|folder| Path::new(".").join(folder));
        let has_files = !self.has_any() || self.is_named() && !is_stream(&first);
        let folder = folders.into_iter().find(|folder| folder.is_dir());
        folder.filter(|_| has_files).unwrap_or_else(std::env::temp_dir)
    }

    /// The selection, with what rocprofv3's files need of it.
    pub fn amend(&self, selection: Selection) -> Selection {
        // A kernel's new name is found among the ranges and marks, by the ID of its launch.
        let renames = self.rocprofv3.style().kernel_rename;
        let kinds = selection.kinds.map(|it| if renames { it | Capture::MARKERS } else { it });
        Selection { kinds, fills_are_kernels: !self.names_files(), keeps_ids: renames, ..selection }
    }

    /// Opens every output. With none named, it is a new Perfetto file called after `stem`.
    pub fn open(
        &self,
        mode: Mode<'_>,
        stem: &str,
        new_files: &mut NewFiles,
    ) -> anyhow::Result<FanOut> {
        let placing = match mode {
            Mode::Export { inputs, .. } => Placing::WhenWhole { inputs: inputs.into() },
            Mode::Live => Placing::AtOnce,
        };
        let command = if self.command.is_empty() { &[stem.into()][..] } else { &self.command };
        let live = matches!(mode, Mode::Live);
        let named =
            self.named(|name| if live { for_this_rank(name, command) } else { name.into() })?;
        // Everything is checked before anything is replaced.
        for (path, _) in &named {
            Template::new(path, command).fixed().map_or(Ok(()), |path| placing.check(&path))?;
        }
        let generation = mode.generation();
        let tolerance = Tolerance { goes_on: !self.command.is_empty() };
        let has_spans = self.otlp.receiver.is_asked_for()
            || named.iter().any(|(_, kind)| matches!(kind, FileKind::Spans));
        let ambient = has_spans.then(Options::from_environment);
        let otlp = self.otlp.with_ambient(ambient.unwrap_or_default());
        let (meter, metrics) = self.metrics.open(live, &otlp.receiver, tolerance)?.unzip();
        let spans =
            tolerance.of(otlp.to_receiver(live, metrics.as_ref()), "no spans are sent")?.flatten();
        let perfetto = named.iter().filter(|(_, kind)| matches!(kind, FileKind::Perfetto)).count();
        let is_sent = spans.is_some() || meter.is_some() || otlp.receiver.was_turned_off();
        let is_default = named.is_empty() && !is_sent;
        self.retention.check(perfetto + usize::from(is_default), named.len() - perfetto)?;

        let style = self.rocprofv3.style();
        let dialect = if self.names_files() { Dialect::Rocspan } else { Dialect::Rocprofv3(style) };
        let mut sinks = FanOut::default();
        // A name that the user did not choose replaces nothing.
        let free = Template::new(&self.prefix(), command).first_free(rocprofv3::is_taken);
        for (path, kind) in &named {
            let template = match kind {
                _ if !self.files.is_empty() => Template::new(path, command),
                FileKind::Rocprofv3(_) | FileKind::Rocpd => free.clone(),
                _ => free.clone().followed_by(&format!("_{PERFETTO_ENDING}")),
            };
            let placing = placing.clone();
            let (kind, otlp) = (*kind, otlp.clone());
            let (retention, pieces) = (self.retention.clone(), placing.clone());
            let open = move |file| -> anyhow::Result<Box<dyn Sink>> {
                Ok(match kind {
                    FileKind::Spans => Box::new(otlp.to_file(file, live)?),
                    FileKind::Parquet => Box::new(ParquetSink::new(file)?),
                    _ => retention.perfetto(file, &pieces, generation, dialect)?,
                })
            };
            match (kind, template.fixed()) {
                (FileKind::Rocprofv3(formats), _) => {
                    sinks.push(self.tables(template, formats, placing)?);
                }
                (FileKind::Rocpd, _) => {
                    sinks.push(RocpdSink::new(template, placing)?.styled(style))
                }
                // A folder that is missing from a plain file name is more likely a slip than a wish.
                (_, Some(fixed)) if self.names_files() && fixed == *path => {
                    sinks.push(open(new_files.add(placing.open_in_existing_folder(&fixed)?))?);
                }
                (_, Some(fixed)) => sinks.push(open(new_files.add(placing.open(&fixed)?))?),
                (_, None) => sinks.push(ByName::new(template, placing, move |it| Ok(open(it)?))?),
            }
        }
        if named.iter().any(|(path, _)| Template::new(path, command).needs_rank()) {
            sinks.push_watcher(MissingRanks::default());
        }
        if is_default {
            let file = match mode {
                Mode::Export { .. } => OutputFile::staged_new(stem, "pftrace")?,
                Mode::Live => OutputFile::in_place_new(
                    &(stem.to_owned() + &identity::file_suffix()),
                    "pftrace",
                )?,
            };
            sinks.push(self.retention.perfetto(
                new_files.add(file),
                &placing,
                generation,
                dialect,
            )?);
        }
        let has_tables = named.iter().any(|(_, kind)| matches!(kind, FileKind::Rocprofv3(_)));
        if !has_tables && self.rocprofv3.statistics().is_on() {
            // It only prints, so nothing gets this name.
            let name = Template::new(&std::env::temp_dir().join(stem), command);
            sinks.push(self.tables(name, Formats::default(), placing)?);
        } else if !has_tables && self.names_files() && style != Style::default() {
            closing::say(
                "-T, -M, -A, --kernel-rename and --group-by-queue change only the files of -d and -f",
            );
        }
        // Last, so that the files are whole before anything waits for a receiver.
        meter.into_iter().for_each(|meter| sinks.push(meter));
        spans.into_iter().for_each(|spans| sinks.push(spans));
        Ok(sinks)
    }

    fn tables(
        &self,
        name: Template,
        formats: Formats,
        placing: Placing,
    ) -> anyhow::Result<Rocprofv3Sink> {
        let command = self.command.iter().filter(|_| self.records_arguments);
        let command = command.map(|word| word.to_string_lossy().into()).collect();
        Ok(self
            .rocprofv3
            .apply(Rocprofv3Sink::new(name, formats, placing)?.with_command(command))?)
    }

    /// Whether `-o` gives whole names, and not what they start with.
    pub fn names_files(&self) -> bool {
        let options = &self.rocprofv3;
        let are_implied = options.statistics().has_files() || options.style() != Style::default();
        self.directory.is_none()
            && self.formats.is_empty()
            && !(are_implied && self.files.is_empty())
    }

    /// What the names start with, where `-o` gives no whole ones.
    fn prefix(&self) -> PathBuf {
        let name = self.files.first().map_or(Path::new(DEFAULT_NAME), PathBuf::as_path);
        self.directory.clone().unwrap_or_default().join(name)
    }

    /// The files that were asked for, with their placeholders still in.
    fn named(&self, own: impl Fn(&Path) -> PathBuf) -> anyhow::Result<Vec<(PathBuf, FileKind)>> {
        let has_statistics = self.rocprofv3.statistics().has_files();
        if self.names_files() {
            let files = self.files.iter().map(|path| Ok((own(path), kind(path)?)));
            let beside = has_statistics.then(|| {
                let file = self.files.iter().find(|file| !is_stream(file));
                let file = file.context("the files of statistics need a name: add -d DIR")?;
                Ok((own(&file.with_extension("")), FileKind::Rocprofv3(Formats::default())))
            });
            return files.chain(beside).collect();
        }
        ensure!(self.files.len() <= 1, "with -d or --output-format, -o is a name: give only one");
        let prefix = own(&self.prefix());
        let has = |format| self.formats.contains(&format);
        let formats = Formats { csv: has(Format::Csv), json: has(Format::Json) };
        let mut named = Vec::new();
        if formats.csv || formats.json || has_statistics {
            named.push((prefix.clone(), FileKind::Rocprofv3(formats)));
        }
        if has(Format::Rocpd) {
            named.push((prefix.clone(), FileKind::Rocpd));
        }
        if self.formats.is_empty() || has(Format::Pftrace) {
            named.push((with_ending(&prefix, PERFETTO_ENDING), FileKind::Perfetto));
        }
        Ok(named)
    }
}

/// The name under which this rank replaces no other's file. One of them says so, and not hundreds.
fn for_this_rank(name: &Path, command: &[OsString]) -> PathBuf {
    let Some(rank) = rank_to_add(&Template::new(name, command), &identity::own()) else {
        return name.into();
    };
    let own = with_rank(name, rank);
    if rank <= 1 {
        let (name, own) = (name.display(), own.display());
        closing::say(format_args!(
            "ranks would share {name}, so rank {rank} writes {own}; %rank% in a name places the number"
        ));
    }
    own
}

fn kind(path: &Path) -> anyhow::Result<FileKind> {
    if has_spans_name(path) {
        return Ok(FileKind::Spans);
    }
    if has_parquet_name(path) {
        return Ok(FileKind::Parquet);
    }
    if has_perfetto_name(path) || is_stream(path) {
        return Ok(FileKind::Perfetto);
    }
    bail!(
        "cannot tell what to write to {}: end its name in .pftrace, .otlp.jsonl or .parquet, or \
         add --output-format",
        path.display()
    )
}
