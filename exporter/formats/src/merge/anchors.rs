//! Finds the wall-clock time of recordings, most of which count from their host's boot.

use std::path::{Path, PathBuf};

use rocspan_collector::record::{Anchor, AnchorOrigin, Interval};
use rocspan_protos::{BuiltinClock, ClockSnapshot};

use crate::import::content::{Content, HEAD_BYTES};
use crate::import::coverage::may_be_one_boot;
use crate::import::format::Format;
use crate::import::importer::Traced;
use crate::pftrace::read::leading_packets;
use crate::rocprofv3::PERFETTO_ENDING;
use crate::rocprofv3::csv::read as csv;

/// The name that rocprofv3 would have given to the Perfetto file of the same run.
pub fn perfetto_beside(file: &Path) -> Option<PathBuf> {
    Some(file.with_file_name(format!("{}{PERFETTO_ENDING}", csv::prefix(file)?)))
}

/// That file, with its reading of both clocks.
pub fn beside(file: &Path) -> Option<(PathBuf, Anchor)> {
    let path = perfetto_beside(file)?;
    in_perfetto_file(&path).map(|anchor| (path, anchor))
}

fn in_perfetto_file(path: &Path) -> Option<Anchor> {
    let head = Content::open(path).and_then(|content| content.head(HEAD_BYTES)).ok()?;
    leading_packets(&head).find_map(|packet| anchor_in(&packet.clock_snapshot?))
}

fn anchor_in(snapshot: &ClockSnapshot) -> Option<Anchor> {
    let read = |id: BuiltinClock| {
        snapshot.clocks.iter().find(|clock| clock.clock_id() == id as u32)?.timestamp
    };
    let (time, unix_ns) = (read(BuiltinClock::Boottime)?, read(BuiltinClock::Realtime)?);
    Some(Anchor { time, unix_ns, origin: AnchorOrigin::Recorded })
}

/// The anchor in or beside a process's file, unless it is of another run.
pub fn recorded(traced: &Traced) -> Option<Anchor> {
    let anchor = match traced.format {
        Format::Rocprofv3Pftrace => in_perfetto_file(&traced.file.path)?,
        _ => beside(&traced.file.path)?.1,
    };
    may_be_one_boot(traced.coverage.whole()?, Interval::at(anchor.time)).then_some(anchor)
}

/// The user's date for the first record or the last, in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub enum Date {
    Start(u64),
    End(u64),
}

impl Date {
    /// For records that cover `whole`.
    pub fn anchor(self, whole: Interval) -> Anchor {
        let (time, unix_ns) = match self {
            Self::Start(unix_ns) => (whole.start, unix_ns),
            Self::End(unix_ns) => (whole.end, unix_ns),
        };
        Anchor { time, unix_ns, origin: AnchorOrigin::Given }
    }
}

/// Gives each process an anchor. Those of one boot get the same, so that they stay aligned.
pub fn settle(processes: &mut [Traced], date: Option<Date>) {
    let span =
        |traced: &Traced| traced.coverage.whole().unwrap_or(Interval::at(traced.process.start));
    let mut sorted: Vec<_> = processes.iter_mut().collect();
    sorted.sort_by_key(|t| (t.process.host.as_deref().map(str::to_owned), span(t).start));
    let mut rest = sorted.as_mut_slice();
    while let Some(first) = rest.first() {
        let mut whole = span(first);
        let same_boot = |traced: &&&mut Traced| {
            let joins =
                traced.process.host == first.process.host && may_be_one_boot(whole, span(traced));
            whole = if joins { whole.hull(span(traced)) } else { whole };
            joins
        };
        let count = rest.iter().take_while(same_boot).count();
        let (boot, later) = rest.split_at_mut(count);
        rest = later;

        if let Some(date) = date {
            let end = boot.iter().map(|traced| traced.end.time).fold(whole.end, u64::max);
            let given = date.anchor(Interval::new(whole.start, end));
            boot.iter_mut().for_each(|traced| traced.anchor = Some(given));
            continue;
        }
        // A file is written after its last record, so the earliest estimate is the best.
        let estimates = boot.iter().map(|traced| Anchor {
            time: span(traced).end,
            unix_ns: traced.file.modified_unix_ns,
            origin: AnchorOrigin::Estimated,
        });
        let best = estimates.min_by_key(|anchor| anchor.to_unix(whole.start));
        boot.iter_mut().for_each(|traced| traced.anchor = traced.anchor.or(best));
    }
}
