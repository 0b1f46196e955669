//! Finds the recordings among the files and folders that a user names.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rocspan_collector::record::Interval;
use walkdir::WalkDir;

use super::anchors;
use super::file_kind::FileKind;
use super::play::{Needs, Recording};
use crate::att::ThreadTraces;
use crate::import::format::Format;
use crate::import::importer::{Importer, InputFile};
use crate::import::{InputError, Progress};
use crate::output_file::{has_perfetto_name, is_backup};
use crate::pftrace::read as pftrace;
use crate::rocprofv3::PERFETTO_ENDING;
use crate::rocprofv3::csv::read as csv;
use crate::rocprofv3::csv::read::CsvFile;
use crate::rocprofv3::json::read as rocprofv3_json;
use crate::rocprofv3::tables::Table;
use crate::{kineto, rocpd, rocprof, roctracer};

const WHAT_WE_READ: &str = "rocspan reads rocprofv3's rocpd, JSON, CSV and Perfetto files and \
    thread traces, PyTorch's, roctracer's and rocprof v1's traces, rpd files, and \
    its own Perfetto files";

/// The recordings that some files and folders hold.
#[derive(Default)]
pub struct Inputs {
    /// The files that are whole recordings.
    wholes: Vec<(Format, InputFile)>,
    /// These two are by folder.
    tables: BTreeMap<PathBuf, Vec<csv::KnownTable>>,
    texts: BTreeMap<PathBuf, Vec<InputFile>>,
    rocprof_tables: Vec<CsvFile>,
    thread_traces: ThreadTraces,
    generation: u32,
    /// Each file's device and inode.
    seen: HashSet<(u64, u64)>,
    notes: Vec<String>,
    needs: Needs,
}

impl Inputs {
    /// Looks at each file, and through each folder. Formats are recognised by content. A named
    /// file must be a recording, and a folder must hold one.
    pub fn find(paths: &[impl AsRef<Path>]) -> Result<Self, InputError> {
        let mut inputs = Self::default();
        let mut passed_over = None;
        for path in paths.iter().map(AsRef::as_ref) {
            let found = fs::metadata(path).map_err(|error| InputError::io(path, &error))?;
            if found.is_dir() {
                inputs.add_folder(path)?;
            } else if !found.is_file() {
                return Err(InputError::new(path, "it is a pipe or device: save it to a file"));
            } else {
                match inputs.add_file(path)? {
                    Some(Refusal::Derived(cause)) => passed_over = Some((path, cause)),
                    // `run/*` names rocprofv3's Perfetto file too, also if it has no slice.
                    Some(Refusal::Foreign(cause))
                        if path.to_string_lossy().ends_with(PERFETTO_ENDING) =>
                    {
                        inputs.notes.push(format!("skipped {}", InputError::new(path, &cause)));
                        passed_over = Some((path, cause));
                    }
                    Some(refusal) => return Err(InputError::new(path, refusal.cause())),
                    None => {}
                }
            }
        }
        // `run/*.csv` names the statistics too, and that is no mistake.
        if let Some((path, cause)) = passed_over.filter(|_| inputs.seen.is_empty()) {
            return Err(InputError::new(path, cause));
        }
        inputs.skip_lesser_perfetto_files();
        Ok(inputs)
    }

    /// Whether Perfetto opens this file as it is, and gains nothing from an export of it.
    pub fn is_for_perfetto(path: &Path) -> bool {
        let kind = path.is_file().then(|| FileKind::of(path));
        matches!(kind, Some(Ok(FileKind::Pftrace(_) | FileKind::Viewable(_))))
    }

    /// Every file that [`read`](Self::read) takes something from.
    pub fn files(&self) -> Vec<PathBuf> {
        let anchors = self.sources().filter_map(|file| Some(anchors::beside(&file.path)?.0));
        self.sources().map(|file| file.path.clone()).chain(anchors).collect()
    }

    /// Says that the sink will filter out all but this
    /// [`window`](rocspan_collector::filter::Selection::window). Of one whole Perfetto file of
    /// ours, only the parts around it are then read, and the other records are counted as filtered.
    pub fn within(mut self, window: Option<Interval>) -> Self {
        self.needs.window = window;
        self
    }

    /// Lets one whole Perfetto file of ours be read while it is played, without temporary files.
    /// Its processes may then interleave, as live ones do, and damage shows only when it is met.
    pub fn streamed(mut self) -> Self {
        self.needs.may_stream = true;
        self
    }

    /// Reads all of them, through temporary files that only their owner can open.
    pub fn read(mut self, progress: Progress<'_>) -> Result<Recording, InputError> {
        let mut importer = Importer::new(self.sources().map(|file| file.bytes).sum(), progress);
        let only = self.only_perfetto_file().filter(|_| self.needs != Needs::default()).cloned();
        self.notes.into_iter().for_each(|note| importer.note(note));
        importer.format = Format::Pftrace;
        let sections = only.map(|file| pftrace::Sections::survey(&file, &mut importer));
        let sections = sections.transpose()?.flatten();
        self.wholes.retain(|_| sections.is_none());
        self.wholes.sort_by_key(|(format, _)| *format);
        for (format, file) in &self.wholes {
            importer.format = *format;
            match format {
                Format::Pftrace => pftrace::read(file, &mut importer)?,
                Format::Rocprofv3Json => rocprofv3_json::read(file, &mut importer)?,
                Format::Rocprofv3Pftrace => pftrace::rocprofv3::read(file, &mut importer)?,
                Format::Kineto => kineto::read(file, &mut importer)?,
                Format::RocprofJson => rocprof::json::read(file, &mut importer)?,
                _ => rocpd::read(file, &mut importer)?,
            }
            importer.done_with(file);
        }
        importer.format = Format::Csv;
        self.tables.into_values().try_for_each(|files| csv::read_folder(files, &mut importer))?;
        importer.format = Format::Roctracer;
        self.texts.values().try_for_each(|files| roctracer::read_folder(files, &mut importer))?;
        importer.format = Format::RocprofTable;
        for table in &self.rocprof_tables {
            rocprof::table::read(table, &mut importer)?;
            importer.done_with(&table.file);
        }
        importer.format = Format::ThreadTrace;
        self.thread_traces.read(&mut importer)?;
        let recording = importer.finish().and_then(|it| Recording::new(it, sections, self.needs));
        recording.map_err(|error| InputError::new(&std::env::temp_dir(), error))
    }

    /// 0 if all are recordings, 1 if one is an export of recordings, 2 for an export of those.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    fn only_perfetto_file(&self) -> Option<&InputFile> {
        let [(Format::Pftrace, file)] = &self.wholes[..] else { return None };
        (self.sources().count() == 1).then_some(file)
    }

    fn sources(&self) -> impl Iterator<Item = &InputFile> {
        let tables = self.tables.values().flatten().map(|(_, table)| table);
        let tables = tables.chain(&self.rocprof_tables).map(|table| &table.file);
        self.wholes
            .iter()
            .map(|(_, file)| file)
            .chain(tables)
            .chain(self.texts.values().flatten())
            .chain(self.thread_traces.files())
    }

    /// rocprofv3's Perfetto file has less than the other files of its name, so it is not even read.
    fn skip_lesser_perfetto_files(&mut self) {
        let has_records =
            |file: &&InputFile| !file.name().to_string().contains(Table::Agents.csv_ending());
        let richer = self.sources().filter(has_records);
        let repeats: HashSet<_> =
            richer.filter_map(|it| anchors::perfetto_beside(&it.path)).collect();
        self.wholes.retain(|(format, file)| {
            let is_repeat = *format == Format::Rocprofv3Pftrace && repeats.contains(&file.path);
            let cause = "the files beside it have more of the run: name it alone to read it";
            self.notes.extend(is_repeat.then(|| format!("skipped {}", file.error(cause))));
            !is_repeat
        });
    }

    fn add_folder(&mut self, folder: &Path) -> Result<(), InputError> {
        let (mut any, mut foreign, mut exports) = (false, Vec::new(), Vec::new());
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in walk.filter_entry(visible) {
            let path = match entry {
                Ok(entry) if entry.file_type().is_file() && !is_backup(entry.path()) => {
                    entry.into_path()
                }
                Ok(_) => continue,
                Err(error) => {
                    let path = error.path().unwrap_or(folder);
                    match error.io_error() {
                        // A loop, or a stray link to nothing, hides no recording.
                        Some(cause) if path.is_dir() || csv::is_rocprofv3_name(path) => {
                            return Err(InputError::io(path, cause));
                        }
                        _ => continue,
                    }
                }
            };
            if let Some(signature) = pftrace::Signature::of(&path).filter(|it| it.generation > 0) {
                exports.push((signature.generation, path));
                continue;
            }
            if has_perfetto_name(&path) && pftrace::is_cut_off_in_signature(&path) {
                let found = fs::metadata(&path).map_err(|error| InputError::io(&path, &error))?;
                self.wholes.push((Format::Pftrace, InputFile::new(&path, &found)));
                continue;
            }
            let expected = csv::is_rocprofv3_name(&path);
            match self.add_file(&path) {
                Ok(None) => any = true,
                Ok(Some(Refusal::Foreign(cause))) => foreign.push(InputError::new(&path, cause)),
                Ok(Some(Refusal::Unknown(cause))) if expected => {
                    return Err(InputError::new(&path, cause));
                }
                Ok(Some(_)) => {}
                Err(error) => return Err(error),
            }
        }
        // An export that lies among what it may have been made of is stale, or a repeat.
        let least = exports.iter().map(|(generation, _)| *generation).min().filter(|_| !any);
        for (generation, path) in exports {
            if Some(generation) == least {
                any |= self.add_file(&path)?.is_none();
            } else {
                foreign.push(InputError::new(&path, "it is an earlier export: name it to read it"));
            }
        }
        if !any {
            let none = InputError::new(folder, format!("it holds no recording: {WHAT_WE_READ}"));
            return Err(foreign.into_iter().next().unwrap_or(none));
        }
        self.notes.extend(foreign.iter().map(|refusal| format!("skipped {refusal}")));
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<Option<Refusal>, InputError> {
        let failed = |error| InputError::io(path, &error);
        let format = FileKind::of(path).map_err(failed)?;
        let found = fs::metadata(path).map_err(failed)?;
        let file = InputFile::new(path, &found);
        let identity = (found.dev(), found.ino());
        let folder = || fs::canonicalize(file.folder()).map_err(failed);
        match format {
            _ if self.seen.contains(&identity) => {}
            FileKind::Database => match rocpd::refusal(path)? {
                Some(cause) => return Ok(Some(Refusal::Foreign(cause))),
                None => self.wholes.push((Format::Database, file)),
            },
            FileKind::Pftrace(signature) => {
                signature.refusal().map_or(Ok(()), |cause| Err(file.error(cause)))?;
                self.generation = self.generation.max(signature.generation);
                self.wholes.push((Format::Pftrace, file));
            }
            FileKind::Rocprofv3Json => self.wholes.push((Format::Rocprofv3Json, file)),
            FileKind::Rocprofv3Pftrace => self.wholes.push((Format::Rocprofv3Pftrace, file)),
            FileKind::Kineto => self.wholes.push((Format::Kineto, file)),
            FileKind::RocprofJson => self.wholes.push((Format::RocprofJson, file)),
            FileKind::RocprofTable(header) => self.rocprof_tables.push(CsvFile { file, header }),
            FileKind::Csv(kind, header) => {
                self.tables.entry(folder()?).or_default().push((kind, CsvFile { file, header }))
            }
            FileKind::Roctracer => self.texts.entry(folder()?).or_default().push(file),
            FileKind::ThreadTrace => self.thread_traces.indexes.push(file),
            FileKind::Raw(name) => self.thread_traces.raw.push((file, name)),
            FileKind::Foreign(name) => {
                return Ok(Some(Refusal::Foreign(format!("it is {name}: {WHAT_WE_READ}"))));
            }
            FileKind::Viewable(name) => {
                let cause =
                    format!("it is {name}: {WHAT_WE_READ}; `rocspan open` shows it as it is");
                return Ok(Some(Refusal::Foreign(cause)));
            }
            FileKind::Derived(name) => {
                let cause = format!("it is {name}, and not a recording: name its folder");
                return Ok(Some(Refusal::Derived(cause)));
            }
            FileKind::Spans => {
                let cause = "it is OTLP output, and not a recording: `rocspan send` sends it";
                return Ok(Some(Refusal::Derived(cause.into())));
            }
            FileKind::Empty => return Ok(Some(Refusal::Unknown("the file is empty".into()))),
            FileKind::Unknown => {
                return Ok(Some(Refusal::Unknown(format!("not a recording: {WHAT_WE_READ}"))));
            }
        }
        self.seen.insert(identity);
        Ok(None)
    }
}

impl Recording {
    /// Reads the recordings in these files and folders. [`Inputs`] does the same in two steps.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self, InputError> {
        Inputs::find(paths)?.read(&|_| {})
    }
}

/// Why a file is not read. Whether that is an error depends on how it was come upon.
enum Refusal {
    Foreign(String),
    Derived(String),
    Unknown(String),
}

impl Refusal {
    fn cause(self) -> String {
        let (Self::Foreign(cause) | Self::Derived(cause) | Self::Unknown(cause)) = self;
        cause
    }
}
