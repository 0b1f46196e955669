//! The section on graphs.

use super::page::{Name, Page};
use super::places::Who;
use super::units::{count, duration, optional};
use crate::summary::Graph;

fn who(graph: &Graph) -> Who<'_> {
    (graph.host.as_deref(), graph.pid, graph.rank)
}

impl Page {
    pub fn graphs(&mut self, graphs: &[Graph]) {
        if graphs.is_empty() {
            return;
        }
        self.section(
            "Graphs",
            "each replay from its first operation to its last, and how often it comes",
        );
        let labels = self.labels(graphs.iter().map(who));
        let rows = graphs.iter().map(|it| {
            let [p50, p99, period] =
                [it.time.p50_ns, it.time.p99_ns, it.period_ns].map(|ns| optional(ns, duration));
            let nodes = optional(it.nodes.map(u64::from), count);
            let cells =
                vec![duration(it.time.total_ns), count(it.replays), nodes, p50, p99, period];
            (cells, Name::Plain(labels.label(who(it), &it.time.name)))
        });
        self.table(&["Total", "Replays", "Nodes", "p50", "p99", "Every", "Graph"], rows);
    }
}
