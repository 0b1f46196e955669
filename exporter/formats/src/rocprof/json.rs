//! `results.json`, a Chrome trace. Each slice has its row, with exact times, as its arguments.

use serde::Deserialize;

use super::Reader;
use super::flows::{Flows, Point};
use super::row::{Cell, Row};
use crate::import::importer::{Importer, InputFile};
use crate::import::json::{Args, BROKEN, Read, Real, Str};
use crate::import::{InputError, json};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Slice<'a> {
    #[serde(default)]
    ph: Str<'a>,
    /// The section: HIP, HSA, copies, or a GPU.
    pid: Option<Real>,
    /// The lane: a thread or a stream.
    tid: Option<Real>,
    ts: Option<Real>,
    #[serde(default)]
    args: Args<'a>,
}

pub fn read(file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    json::documents(file, |json| {
        let (mut reader, mut flows) = (Reader::new(file, importer), Flows::default());
        let mut broken = 0;
        json.object(|json, key| match key {
            "traceevents" => json.array(|json| {
                reader.importer.count_read(file, || json.share_read());
                json.item(|item| match item.parse_event()? {
                    Some(slice) => take(&slice, &mut reader, &mut flows),
                    None => {
                        broken += 1;
                        Ok(())
                    }
                })
            }),
            _ => json.skip(),
        })?;
        // A later run without a trace appends its labels to the file, each after a comma.
        json.pass_over(b',')?;
        flows.finish(|key, linked| reader.link(key, linked))?;
        if let Some(&key) = reader.processes.values().next() {
            reader.importer.lose(key, BROKEN, broken);
        }
        Ok(reader.finish()?)
    })
}

fn take(slice: &Slice<'_>, reader: &mut Reader<'_, '_>, flows: &mut Flows) -> Read {
    // Even microseconds since 1970 fit a float.
    let point: Point = [slice.pid, slice.tid, slice.ts].map(|it| it.map_or(0, |it| it.0 as u64));
    match &*slice.ph {
        "X" => {
            let cells = slice.args.texts(|_| true).map(|(name, it)| (name.into(), Cell::Text(it)));
            let place = [("__section", point[0]), ("__lane", point[1])];
            let place = place.map(|(name, it)| (name.into(), Cell::Whole(it.cast_signed())));
            let taken =
                reader.take(&Row { cells: cells.chain(place).collect(), delimiter: b',' })?;
            match taken {
                Some((key, linked)) => match flows.slice(point, key, linked)? {
                    Some(whole) => Ok(reader.link(key, whole)?),
                    None => Ok(()),
                },
                None => Ok(()),
            }
        }
        "s" => {
            flows.start = Some(point);
            Ok(())
        }
        "t" | "f" => Ok(flows.end(point)?),
        _ => Ok(()),
    }
}
