//! The span of a graph's replay, and a node's place in it, as `rocm.graph.*`.

use rocspan_collector::record::{GraphNode, Interval, Links, Range, RangeKind, RangeSummary, Work};

use super::draft::{Attributes, Draft, Role};
use super::host::CATEGORY;

const ID: &str = "rocm.graph.id";

/// `attributes` are those of its thread.
pub fn replay(range: &Range, mut attributes: Attributes, links: &Links) -> Draft {
    attributes.word(CATEGORY, "graph_replay");
    for (key, name) in [(ID, GraphNode::ID), ("rocm.graph.nodes", GraphNode::NODES)] {
        attributes.known(key, range.args.get(name).and_then(|it| it.parse::<u32>().ok()));
    }
    let time = Interval::new(range.start, range.end.unwrap_or(range.start)).forward();
    Draft {
        records: 0,
        ..Draft::without_numbers(Role::Record(links.id), &range.name, time, attributes)
    }
}

/// Makes a replay last until its work is done.
pub fn extend_replay(span: &mut Draft, summary: &RangeSummary) {
    if summary.kind() == RangeKind::Replay {
        let ends = summary.extents.iter().map(|extent| extent.time.end);
        span.time.end = ends.fold(span.time.end, u64::max);
    }
}

pub fn add_node(attributes: &mut Attributes, work: &Work, links: &Links) {
    let Some(place) = &work.context.graph else { return };
    attributes.number(ID, place.graph);
    attributes.known("rocm.graph.node", place.node);
    if let Some(range) = links.owners.innermost().filter(|it| it.is_replayed) {
        attributes.text("rocm.graph.range", &range.name);
    }
}
