//! Reads rocpd databases of schema 3.x.
//!
//! It reads the base tables, whose columns only grow within 3.x, and none of the views. The
//! command's arguments are never read out of the file, and of the environment only what
//! [`identity`](crate::identity) allows.

mod arguments;
pub mod database;
mod gpu;
mod host;
mod info;
mod own;
mod samples;
pub mod write;

use std::path::Path;

use database::{Database, Tables};
use info::Info;

use super::rpd;
use crate::import::InputError;
use crate::import::importer::{Importer, InputFile};

/// Later 3.x schemas have these too.
const UNREAD_TABLES: [&str; 2] = ["rocpd_hip_event", "rocpd_graph_launch"];

/// Why a SQLite file is no rocpd database, if that can be told without unpacking it.
pub fn refusal(path: &Path) -> Result<Option<String>, InputError> {
    Database::open_plain(path)?.map_or(Ok(None), |database| database.refusal())
}

pub fn read(file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
    let database = Database::open(&file.path)?;
    if let Some(cause) = database.refusal()? {
        return Err(file.error(cause));
    }
    if database.is_rpd()? {
        return rpd::read(&database.unsuffixed(), file, importer);
    }
    let runs = database.runs()?;
    let mut tables = database.unsuffixed();
    let mut other = tables.reopen()?;
    for run in runs {
        tables.turn_to(&run)?;
        other.turn_to(&run)?;
        let info = Info::read(&tables, file, importer)?;
        info.any_process().map_or(Ok(()), |key| own::read(&tables, key, importer))?;
        // The arguments are most of the rows, so they get the other core.
        let (arguments, calls) = std::thread::scope(|scope| {
            let other = &mut other;
            let arguments = scope.spawn(move || arguments::read(other));
            let calls = gpu::read(&tables, &info, importer)
                .and_then(|()| samples::read(&tables, &info, importer))
                .and_then(|()| host::calls(&tables, &info, file, importer));
            (arguments.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), calls)
        });
        arguments::join(calls?, arguments?, importer).map_err(|error| file.error(error))?;
        count_unread(&tables, &info, importer)?;
    }
    Ok(())
}

fn count_unread(
    tables: &Tables,
    info: &Info,
    importer: &mut Importer<'_>,
) -> Result<(), InputError> {
    let Some(key) = info.any_process() else { return Ok(()) };
    for table in UNREAD_TABLES {
        if tables.has(table)? {
            let count =
                tables.one(&format!("SELECT count(*) FROM {{{table}}}"), |it| it.whole(0))?;
            importer.lose(key, &format!("rows of {table}, which is not read"), count.unwrap_or(0));
        }
    }
    Ok(())
}
