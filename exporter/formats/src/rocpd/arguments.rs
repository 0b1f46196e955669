//! The arguments of calls.
//!
//! They are most of a database's rows. So SQLite hands them to an aggregate function, which takes
//! two thirds of the time that stepping through them does.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::mpsc::{Sender, channel};

use rocspan_collector::record::{Call, Fields, Interner, ProcessKey, RawFields};
use rusqlite::functions::{Aggregate, Context};
use rusqlite::types::Null;

use super::database::Tables;
use super::host::Calls;
use crate::import::InputError;
use crate::import::order::sorter::{Sorted, Sorter};

/// The arguments of each event, by its ID.
pub fn read(tables: &Tables) -> Result<Sorted<1, Fields>, InputError> {
    let (sender, gathered) = channel();
    tables.aggregate("rocpd_arg", "event_id, name, value", Gather(sender))?;
    let mut lists = gathered.try_recv().unwrap_or_default();
    lists.end_list().and_then(|()| lists.sorter.finish()).map_err(|error| tables.error(error))
}

/// Gives the calls to `take`, each with its arguments.
pub fn join(
    calls: Calls,
    mut arguments: Sorted<1, Fields>,
    mut take: impl FnMut(ProcessKey, Call) -> io::Result<()>,
) -> io::Result<()> {
    let mut calls = calls.finish()?;
    while let Some((event, (process, mut call))) = calls.next()? {
        while arguments.peek().is_some_and(|next| *next <= event)
            && let Some((of, more)) = arguments.next()?
        {
            if of == event && call.args.is_empty() {
                call.args = more;
            } else if of == event {
                call.args = call.args.iter().chain(more.iter()).collect();
            }
        }
        take(ProcessKey(process), call)?;
    }
    Ok(())
}

#[derive(Default)]
struct Lists {
    sorter: Sorter<1, Fields>,
    texts: Interner,
    rows: u64,
    /// The event of the latest rows, and their arguments.
    event: u64,
    list: RawFields,
}

impl Lists {
    #[inline]
    fn take(&mut self, row: &Context<'_>) -> io::Result<()> {
        self.rows += 1;
        let bad =
            |_| io::Error::other(format!("event_id is not a whole number in row {}", self.rows));
        let event = row.get_raw(0).as_i64().map_err(bad)?.cast_unsigned();
        if event != self.event {
            self.end_list()?;
            self.event = event;
        }
        let bytes = |column| row.get_raw(column).as_bytes().unwrap_or_default();
        self.list.push(bytes(1), bytes(2));
        Ok(())
    }

    fn end_list(&mut self) -> io::Result<()> {
        self.sorter.push([self.event], &self.list.take(&mut self.texts))
    }
}

struct Gather(Sender<Lists>);

/// A panic fails the query, and the lists are then not used.
type Gathered = AssertUnwindSafe<Lists>;

impl Aggregate<Gathered, Null> for Gather {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Gathered> {
        Ok(Gathered::default())
    }

    fn step(&self, row: &mut Context<'_>, lists: &mut Gathered) -> rusqlite::Result<()> {
        lists.take(row).map_err(|error| rusqlite::Error::UserFunctionError(error.into()))
    }

    fn finalize(&self, _: &mut Context<'_>, lists: Option<Gathered>) -> rusqlite::Result<Null> {
        _ = self.0.send(lists.unwrap_or_default().0);
        Ok(Null)
    }
}
