//! Notices ranges that take too long.

use std::collections::BTreeMap;
use std::time::Duration;

use regex::Regex;
use rocspan_collector::record::{Event, Interval, Nanos, ProcessKey, Record, RecordId, Text};

/// A range is slow if it lasts longer than the limit, on its thread or on the GPUs.
#[derive(Clone, Debug)]
pub struct SlowRange {
    /// Is found in the range's name.
    pub name: Regex,
    /// The longest that it may take.
    pub limit: Duration,
}

struct Watched {
    name: Text,
    start: Nanos,
    limit: Nanos,
    /// Unless it has ended in time on its thread.
    may_hang: bool,
}

pub struct SlowRanges {
    rules: Vec<SlowRange>,
    /// A slow range gets this long to end, so that the trace can show all of it.
    end_timeout: Nanos,
    ranges: BTreeMap<(ProcessKey, RecordId), Watched>,
}

impl SlowRanges {
    pub fn new(rules: Vec<SlowRange>, end_timeout: Nanos) -> Self {
        Self { rules, end_timeout, ranges: BTreeMap::new() }
    }

    /// If the record sums up a slow range, says so.
    pub fn take(&mut self, Record { process, event, links }: &Record) -> Option<String> {
        match event {
            Event::Range(range) => {
                let rules = self.rules.iter().filter(|rule| rule.name.is_match(&range.name));
                let limit = rules.map(|rule| rule.limit).min()?.as_nanos() as Nanos;
                let may_hang = range.end.is_none_or(|end| end.saturating_sub(range.start) > limit);
                let watched =
                    Watched { name: range.name.clone(), start: range.start, limit, may_hang };
                self.ranges.insert((*process, links.id), watched);
                None
            }
            Event::RangeEnd(end) => {
                let range = self.ranges.get_mut(&(*process, links.range?))?;
                range.may_hang = end.time.saturating_sub(range.start) > range.limit;
                None
            }
            Event::RangeSummary(summary) => {
                let range = self.ranges.remove(&(*process, links.range?))?;
                let on_gpus = summary.extents.iter().map(|it| it.time).reduce(Interval::hull);
                let took = summary.time.duration().max(on_gpus.unwrap_or_default().duration());
                let (name, length) = (range.name, Duration::from_nanos(took));
                (took > range.limit).then(|| format!("the range {name:?} took {length:.1?}"))
            }
            _ => None,
        }
    }

    /// Says which range is slow and is not waited for any longer, if one is.
    pub fn overdue(&mut self, now: Nanos) -> Option<String> {
        let is_overdue = |_: &_, range: &mut Watched| {
            range.may_hang && now.saturating_sub(range.start) > range.limit.max(self.end_timeout)
        };
        let Watched { name, limit, .. } = self.ranges.extract_if(.., is_overdue).last()?.1;
        Some(format!("the range {name:?} ran longer than {:?}", Duration::from_nanos(limit)))
    }
}
