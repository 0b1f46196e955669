//! Calls, ranges and marks. What others call the correlation ID is an event's `stack_id`.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use rocspan_collector::record::{
    Call, Counter, CounterValue, Event, Interner, Interval, Mark, Range, Text,
};
use serde::Deserialize;

use super::database::{Fault, Row, Tables};
use super::info::Info;
use crate::import::InputError;
use crate::import::importer::{Importer, InputFile};
use crate::import::order::sorter::Sorter;
use crate::rocprofv3::category::Category;

/// Calls, each with its process, by the ID of their event.
pub type Calls = Sorter<1, (u32, Call)>;

/// Gives ranges, marks and counters to `importer`, and returns the calls, which lack their arguments.
pub fn calls(
    tables: &Tables,
    info: &Info,
    file: &InputFile,
    importer: &mut Importer<'_>,
) -> Result<Calls, InputError> {
    let mut reader = Reader {
        tables,
        info,
        strings: HashMap::default(),
        calls: Calls::default(),
        texts: Interner::default(),
    };
    let (total, mut done) = (tables.count("rocpd_region")?, 0);
    let sql = "SELECT r.pid, r.tid, r.name_id, r.event_id, e.category_id, e.stack_id, e.extdata,
        r.start, r.end FROM {rocpd_region} r LEFT JOIN {rocpd_event} e ON e.id = r.event_id";
    tables.each_row(sql, |row| {
        done += 1;
        if done % 8192 == 0 {
            importer.advance(file, done as f64 / total as f64);
        }
        reader.take(row, row.interval(7)?, importer)
    })?;
    // Marks, and calls of no length. A sample that has a counter's value is a reading of it.
    // Streamed values name their sample, since all samples of a dispatch share its event. So do
    // the samples of one of rocprofiler-systems' ticks, whose values all go with the first.
    // Without the cast, SQLite makes no index and scans all readings for each sample.
    let own = tables.columns("rocpd_pmc_event", "v", "sample_id")?;
    let sql = format!(
        "SELECT t.pid, t.tid, t.name_id, s.event_id, e.category_id, e.stack_id, e.extdata,
        s.timestamp, r.name, r.agent, r.value FROM {{rocpd_sample}} s
        JOIN {{rocpd_track}} t ON t.id = s.track_id LEFT JOIN {{rocpd_event}} e ON e.id = s.event_id
        LEFT JOIN (SELECT cast(coalesce({own}, tick.id) AS INTEGER) AS sample, c.name AS name,
            coalesce(x.agent_id, c.agent_id) AS agent, total(v.value) AS value
            FROM {{rocpd_pmc_event}} v JOIN {{rocpd_info_pmc}} c ON c.id = v.pmc_id
            LEFT JOIN (SELECT event_id, min(id) AS id FROM {{rocpd_sample}} GROUP BY 1) tick
                ON tick.event_id = v.event_id
            LEFT JOIN {{rocpd_kernel_dispatch}} x ON x.event_id = v.event_id
            WHERE sample IS NOT NULL GROUP BY 1, 2, 3) r ON r.sample = s.id
        WHERE r.sample IS NOT NULL
            OR coalesce(s.event_id NOT IN (SELECT event_id FROM {{rocpd_pmc_event}}), TRUE)"
    );
    tables.each_row(&sql, |row| {
        let time = row.time(7)?;
        if row.bytes(8).is_empty() {
            // A sampled frame has a row among the regions too.
            let is_repeated = reader.string(row.maybe(4)?)?.1 == Category::SampledFrame;
            return if is_repeated {
                Ok(())
            } else {
                reader.take(row, Interval::at(time), importer)
            };
        }
        let reading =
            CounterValue { name: reader.texts.intern(&row.text(8)), value: row.real(10)? };
        let counter = Counter { time, agent: info.agent(row.maybe(9)?), reading };
        Ok(importer.push(info.process(row.whole(0)?)?, Event::Counter(Box::new(counter)))?)
    })?;
    Ok(reader.calls)
}

struct Reader<'a> {
    tables: &'a Tables,
    info: &'a Info,
    /// The rows of `rocpd_string` that were needed, and what each means as a category.
    strings: HashMap<u64, (Text, Category)>,
    texts: Interner,
    calls: Calls,
}

#[derive(Default, Deserialize)]
struct Extdata {
    /// rocprofiler-systems has the other word for the marks of Kokkos.
    #[serde(alias = "name")]
    message: Option<String>,
}

impl Reader<'_> {
    const MAX_STRINGS: usize = 1 << 14;

    fn take(
        &mut self,
        row: Row<'_>,
        time: Interval,
        importer: &mut Importer<'_>,
    ) -> Result<(), Fault> {
        let process = self.info.process(row.whole(0)?)?;
        let thread = self.info.thread(row.maybe(1)?);
        let name = self.string(row.maybe(2)?)?.0.clone();
        let correlation = row.maybe(5)?.unwrap_or(0);
        let category = &self.string(row.maybe(4)?)?.1;
        let mut event = match category.event(name, (thread, time, correlation), importer) {
            Event::Call(call) => {
                let event = row.maybe(3)?.unwrap_or(u64::MAX);
                return Ok(self.calls.push([event], &(process.0, call))?);
            }
            marker => marker,
        };
        // A marker's row is named after the function that made it.
        let Extdata { message } = serde_json::from_str(&row.text(6)).unwrap_or_default();
        if let (Event::Range(Range { name, .. }) | Event::Mark(Mark { name, .. }), Some(message)) =
            (&mut event, message)
        {
            *name = self.texts.intern(&message);
        }
        Ok(importer.push(process, event)?)
    }

    fn string(&mut self, id: Option<u64>) -> Result<&(Text, Category), Fault> {
        let id = id.unwrap_or(u64::MAX);
        if self.strings.len() == Self::MAX_STRINGS {
            self.strings.clear();
        }
        let new = match self.strings.entry(id) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(new) => new,
        };
        let sql = format!("SELECT string FROM {{rocpd_string}} WHERE id = {}", id.cast_signed());
        let text: Text =
            self.tables.one(&sql, |row| Ok((*row.text(0)).into()))?.unwrap_or_default();
        Ok(new.insert((text.clone(), Category::named(&text))))
    }
}
