//! One process's graphs, with the time of their replays.

use std::collections::BTreeMap;

use rocspan_collector::record::{GraphNode, Interval, Links, Process, Work};

use super::durations::{Durations, FULL_PRECISION};
use super::model::{Graph, OTHER_NAMES};

/// A replay is over when so many later ones have begun.
const MAX_OPEN: usize = 1024;
/// Further graphs share a row.
const MAX_ROWS: usize = 4096;

/// A graph's number and its nodes, or `None` for the shared row.
type Key = Option<(Option<u32>, u32)>;

#[derive(Default)]
struct Row {
    durations: Durations,
    /// From the start of each replay to that of the next, and the last start.
    periods: Durations,
    last_start: Option<u64>,
    gpu_ns: Option<u64>,
}

#[derive(Default)]
pub struct GraphTable {
    /// By the number of the launch, or else of the replay's record.
    open: BTreeMap<(bool, u64), (Key, Option<Interval>)>,
    rows: BTreeMap<Key, Row>,
}

impl GraphTable {
    #[inline]
    pub fn work(&mut self, work: &Work, links: &Links) {
        let (place, range) = (work.context.graph.as_ref(), links.owners.replay());
        let id = match (place, range) {
            (Some(place), _) => (true, place.launch.into()),
            (None, Some(range)) => (false, range.id.0.get()),
            (None, None) => return,
        };
        let (key, hull) = self.open.entry(id).or_insert_with(|| {
            let argument = |name| range?.args.get(name)?.parse().ok();
            let key = place.map(|it| (Some(it.graph), it.nodes));
            let key = key.or_else(|| Some((argument(GraphNode::ID), argument(GraphNode::NODES)?)));
            (key.filter(|_| self.rows.len() < MAX_ROWS || self.rows.contains_key(&key)), None)
        });
        let row = self.rows.entry(*key).or_default();
        if let Some(ns) = work.time.usable_duration() {
            *hull = Some(hull.unwrap_or(work.time).hull(work.time));
            if place.is_none_or(|it| it.node.is_some()) {
                row.gpu_ns = Some(row.gpu_ns.unwrap_or(0).saturating_add(ns));
            }
        }
        self.close(MAX_OPEN);
    }

    pub fn rows(mut self, process: &Process) -> impl Iterator<Item = Graph> {
        self.close(0);
        self.rows.into_iter().map(|(key, Row { durations, periods, gpu_ns, .. })| {
            let name = key.map_or(OTHER_NAMES.into(), |(id, nodes)| GraphNode::title(id, nodes));
            let time = durations.timings(&name);
            Graph {
                host: process.node().map(Into::into),
                pid: process.pid,
                rank: process.job.rank,
                graph_id: key.and_then(|(id, _)| id),
                nodes: key.map(|(_, nodes)| nodes),
                replays: time.calls,
                period_ns: periods.timings("").p50_ns,
                gpu_ns,
                time,
            }
        })
    }

    fn close(&mut self, keep: usize) {
        while self.open.len() > keep
            && let Some((_, (key, hull))) = self.open.pop_first()
        {
            let (row, start) = (self.rows.entry(key).or_default(), hull.map(|time| time.start));
            row.durations.add(hull.map(Interval::duration), FULL_PRECISION);
            let before = std::mem::replace(&mut row.last_start, start);
            let period = start.zip(before).and_then(|(start, before)| start.checked_sub(before));
            row.periods.add(period.filter(|_| key.is_some()), FULL_PRECISION);
        }
    }
}
