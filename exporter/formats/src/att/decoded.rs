//! One `ui_output` folder: the decoded trace of one dispatch.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rocspan_collector::record::{
    CounterValue, Cycles, Event, ProcessKey, Text, ThreadTrace, WaveEvent, WaveSite,
};
use serde_json::Value;

use super::code::Code;
use super::rows::{list, numbered, row};
use super::{occupancy, waves};
use crate::import::importer::{Importer, InputFile};
use crate::import::json::{Read, Walker};
use crate::import::{InputError, json};

/// Takes the events of one trace.
pub struct Pieces<'a, 'b> {
    importer: &'a mut Importer<'b>,
    key: ProcessKey,
    dispatch_id: Option<u64>,
    count: u64,
}

impl Pieces<'_, '_> {
    pub fn push(
        &mut self,
        site: WaveSite,
        cycle: Cycles,
        cycles: Cycles,
        event: WaveEvent,
    ) -> Read {
        self.count += 1;
        let trace = ThreadTrace { dispatch_id: self.dispatch_id, site, cycle, cycles, event };
        Ok(self.importer.push(self.key, Event::ThreadTrace(Box::new(trace)))?)
    }

    /// Reads a list of rows.
    pub fn rows<const N: usize>(&mut self, walker: &mut Walker) -> Read<Vec<[u64; N]>> {
        let mut rows = Vec::new();
        list(walker, |walker| self.row(walker).map(|row| rows.extend(row)))?;
        Ok(rows)
    }

    pub fn row<const N: usize>(&mut self, walker: &mut Walker) -> Read<Option<[u64; N]>> {
        let row = row(walker)?;
        self.importer.lose(
            self.key,
            "thread-trace rows with negative numbers",
            row.is_none().into(),
        );
        Ok(row)
    }
}

/// What `filenames.json` says.
#[derive(Default)]
struct Index {
    counters: Vec<Text>,
    /// Each wave's file, by its engine, SIMD, slot and number in that slot.
    waves: BTreeMap<[u32; 4], String>,
}

/// Returns how many events it found.
pub fn read(
    file: &InputFile,
    dispatch_id: Option<u64>,
    key: ProcessKey,
    importer: &mut Importer<'_>,
) -> Result<u64, InputError> {
    let (mut index, mut code) = (Index::default(), Code::default());
    json::documents(file, |walker| index.read(walker))?;
    // Only what is in the folder can be named, so an index cannot lead anywhere else.
    let mut parts = parts(file)?;
    if let Some(part) = parts.remove("code.json") {
        json::documents(&part, |walker| code.read(walker))?;
    }
    let events = &mut Pieces { importer, key, dispatch_id, count: 0 };
    let mut named = BTreeSet::new();
    for (&[engine, simd, slot, _], name) in index.waves.iter().filter(|it| named.insert(it.1)) {
        let site = WaveSite { engine, unit: 0, simd, slot };
        match parts.remove(name) {
            Some(part) => {
                json::documents(&part, |walker| waves::read(walker, site, &code, events))?
            }
            None => events.importer.lose(key, "waves whose file is missing", 1),
        }
    }
    if let Some(part) = parts.remove("occupancy.json") {
        json::documents(&part, |walker| occupancy::read(walker, events))?;
    }
    for (name, part) in &parts {
        let engine = name.strip_prefix("se").and_then(|it| it.strip_suffix("_perfcounter.json"));
        if let Some(engine) = engine.and_then(|number| number.parse().ok()) {
            json::documents(part, |walker| counters(walker, engine, &index.counters, events))?;
        }
    }
    Ok(events.count)
}

/// The files in the index's folder, by their names without `.gz`.
fn parts(index: &InputFile) -> Result<BTreeMap<String, InputFile>, InputError> {
    let listed = fs::read_dir(index.folder()).map_err(|it| InputError::io(index.folder(), &it))?;
    let part = |entry: fs::DirEntry| {
        let found = fs::metadata(entry.path()).ok().filter(fs::Metadata::is_file)?;
        let name = entry.file_name().to_str()?.trim_end_matches(".gz").to_owned();
        Some((name, InputFile::new(&entry.path(), &found)))
    };
    Ok(listed.flatten().filter_map(part).collect())
}

impl Index {
    fn read(&mut self, walker: &mut Walker) -> Read {
        walker.object(|walker, key| match key {
            "counter_names" => {
                list(walker, |it| it.value().map(|name: String| self.counters.push((*name).into())))
            }
            "wave_filenames" => self.waves(walker, [0; 4], 0),
            _ => walker.skip(),
        })
    }

    fn waves(&mut self, walker: &mut Walker, mut place: [u32; 4], depth: usize) -> Read {
        if depth < place.len() {
            return numbered(walker, |walker, number| {
                place[depth] = number;
                self.waves(walker, place, depth + 1)
            });
        }
        let entry: Value = walker.value()?;
        self.waves.insert(place, entry[0].as_str().ok_or("a wave has no file name")?.into());
        Ok(())
    }
}

/// A row has four counters, and its bank says which four.
fn counters(walker: &mut Walker, engine: u32, names: &[Text], out: &mut Pieces<'_, '_>) -> Read {
    walker.object(|walker, key| {
        if key != "data" {
            return walker.skip();
        }
        list(walker, |walker| {
            let Some([cycle, values @ .., unit, bank]) = out.row::<7>(walker)? else {
                return Ok(());
            };
            let site = WaveSite { engine, unit: unit.try_into()?, ..WaveSite::default() };
            for (name, value) in names.iter().skip(4 * bank as usize).zip(values) {
                let reading = CounterValue { name: name.clone(), value: value as f64 };
                out.push(site, cycle, 0, WaveEvent::Counter(reading))?;
            }
            Ok(())
        })
    })
}
