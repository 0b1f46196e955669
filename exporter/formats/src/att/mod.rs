//! Reads the thread traces that rocprofv3 has decoded, and lists the files that they came from.

mod code;
mod decoded;
mod names;
mod occupancy;
mod rows;
mod waves;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

pub use names::{RawName, is_beside_an_index};
use rocspan_collector::record::{Event, Process, ProcessKey, SideContent};

use crate::import::InputError;
use crate::import::importer::{Importer, InputFile};
use crate::rocprofv3::csv::read as csv;

/// The files of thread traces that were found.
#[derive(Default)]
pub struct ThreadTraces {
    /// Each decoded trace's `filenames.json`.
    pub indexes: Vec<InputFile>,
    pub raw: Vec<(InputFile, RawName)>,
}

impl ThreadTraces {
    pub fn files(&self) -> impl Iterator<Item = &InputFile> {
        self.indexes.iter().chain(self.raw.iter().map(|(file, _)| file))
    }

    /// To be called last: each joins the process of its run, where that has been read.
    pub fn read(&self, importer: &mut Importer<'_>) -> Result<(), InputError> {
        let origins = self.list_raw_files(importer);
        if self.indexes.is_empty() && !origins.is_empty() {
            importer.note("raw thread traces are only listed: rocprofv3 --att decodes them".into());
        }
        let mut taken = BTreeSet::new();
        for index in &self.indexes {
            let folder = folder_of(index);
            let (agent, dispatch_id) = names::decoded(&folder).unzip();
            let around = folder.parent().unwrap_or(&folder);
            let raw = agent.zip(dispatch_id).and_then(|traced| origins.get(&traced));
            let mut raw = raw.into_iter().flatten().filter(|(place, _)| place.starts_with(around));
            let known =
                raw.next().map(|(_, key)| *key).filter(|key| taken.insert((*key, dispatch_id)));
            let key = known.unwrap_or_else(|| add_process(0, index, importer));
            if decoded::read(index, dispatch_id, key, importer)? == 0 {
                let empty = InputError::new(index.folder(), "the thread trace has no waves");
                let is_alone = self.files().count() == 1 && importer.processes().count() == 1;
                if is_alone && importer.traced(key).preamble.is_empty() {
                    return Err(empty);
                }
                importer.note(empty.to_string());
            }
            importer.done_with(index);
        }
        Ok(())
    }

    /// Returns the folders and processes that have raw files of each agent and dispatch.
    fn list_raw_files(&self, importer: &mut Importer<'_>) -> Origins {
        let (mut runs, mut origins) = (BTreeMap::new(), Origins::new());
        let mut found: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        if !self.raw.is_empty() {
            // Where a run is there in several formats, the richest is the one that counts.
            let mut processes: Vec<_> = importer.processes().collect();
            processes.sort_by_key(|(_, traced)| (traced.format, Reverse(traced.coverage.count())));
            for (key, traced) in processes {
                let prefix = csv::prefix(&traced.file.path);
                runs.entry((folder_of(&traced.file), prefix)).or_insert(key);
            }
        }
        for (file, raw) in &self.raw {
            let pid = raw.prefix.trim_end_matches('_').parse().unwrap_or(0);
            let run = runs.entry((folder_of(file), Some(raw.prefix.clone())));
            let key = *run.or_insert_with(|| add_process(pid, file, importer));
            if let SideContent::RawThreadTrace { dispatch_id, .. } = raw.content {
                origins.entry((raw.agent, dispatch_id)).or_default().insert((folder_of(file), key));
            }
            let listed = raw.listed(&file.path, Some(file.bytes));
            found.entry(key).or_default().insert(listed.name.to_string(), listed);
            importer.done_with(file);
        }
        for (key, files) in found {
            // The run's JSON lists them too, without their sizes.
            let preamble = &mut importer.traced(key).preamble;
            preamble.retain(
                |it| !matches!(it, Event::SideFile(file) if files.contains_key(&*file.name)),
            );
            preamble.extend(files.into_values().map(Box::new).map(Event::SideFile));
        }
        origins
    }
}

type Origins = BTreeMap<(u64, u64), BTreeSet<(PathBuf, ProcessKey)>>;

fn add_process(pid: u32, file: &InputFile, importer: &mut Importer<'_>) -> ProcessKey {
    importer
        .add_process(Process { pid, source: "rocprofv3-att".into(), ..Process::default() }, file)
}

fn folder_of(file: &InputFile) -> PathBuf {
    let folder = file.folder();
    fs::canonicalize(folder).unwrap_or_else(|_| folder.into())
}
