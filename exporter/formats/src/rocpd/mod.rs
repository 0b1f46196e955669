//! Reads rocpd databases of schema 3.x.
//!
//! It reads the base tables, whose columns only grow within 3.x, and none of the views. The
//! command's arguments are never read out of the file, and of the environment only what
//! [`identity`](crate::identity) allows.

mod arguments;
pub mod database;
mod events;
mod gpu;
mod host;
mod info;
mod own;
mod samples;
pub mod write;

use std::path::Path;

use database::Database;
use info::Info;

use super::{rocprof, rpd};
use crate::import::InputError;
use crate::import::graphs::Graphs;
use crate::import::importer::{Importer, InputFile};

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
    if runs.is_empty() {
        let names = database.rocprof_tables()?;
        return rocprof::database::read(&database.unsuffixed(), &names, file, importer);
    }
    let mut tables = database.unsuffixed();
    let mut other = tables.reopen()?;
    for run in runs {
        tables.turn_to(&run)?;
        other.turn_to(&run)?;
        let info = Info::read(&tables, file, importer)?;
        info.any_process().map_or(Ok(()), |key| own::read(&tables, key, importer))?;
        let mut graphs = Graphs::default();
        // The arguments are most of the rows, so they get the other core.
        let (arguments, calls) = std::thread::scope(|scope| {
            let other = &mut other;
            let arguments = scope.spawn(move || arguments::read(other));
            let calls = gpu::read(&tables, &info, &mut graphs, importer)
                .and_then(|()| events::read(&tables, &info, &mut graphs, importer))
                .and_then(|()| samples::read(&tables, &info, importer))
                .and_then(|()| host::calls(&tables, &info, file, importer));
            (arguments.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), calls)
        });
        arguments::join(calls?, arguments?, |key, call| graphs.call(key, call, importer))
            .and_then(|()| graphs.finish(importer))
            .map_err(|error| file.error(error))?;
    }
    Ok(())
}
