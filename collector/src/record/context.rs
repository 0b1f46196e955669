//! What asked for a piece of work, beyond the call that launched it.

use super::{Collectives, Fields, Stack, Text};

/// Where work came from. For a graph's node, the stack and the collectives are those of its capture.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// The stack of its launch, if stacks were recorded.
    pub stack: Option<Stack>,
    /// What it does for RCCL.
    pub collectives: Option<Collectives>,
    /// Its place in a graph's replay.
    pub graph: Option<GraphNode>,
}

/// An operation's place in a graph's replay.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GraphNode {
    /// Numbers the process's executable graphs, from 1. An update keeps the number.
    pub graph: u32,
    /// How many operations the replay has.
    pub nodes: u32,
    /// Tells the replay from all others of the process.
    pub launch: u32,
    /// How often the graph had been replayed since it was made or updated.
    pub replay: u32,
    /// Which of the operations it is, from 0, in the order in which HIP submits them. `None` for
    /// work that stands for the whole replay.
    pub node: Option<u32>,
    /// The ranges that began inside the capture and were open when the node was captured, the
    /// outermost first: each one's number within the capture, with its text.
    pub ranges: Fields,
}

impl GraphNode {
    /// The arguments that a live graph's launch and its replay's range have beyond HIP's own.
    pub const ID: &str = "graph_id";
    /// The second of those.
    pub const NODES: &str = "graph_nodes";

    /// What a graph is called in outputs. Recordings give it no number.
    pub fn title(graph: Option<u32>, nodes: u32) -> Text {
        match (graph, nodes) {
            (Some(graph), _) => format!("graph {graph}"),
            (None, 1) => "graph of 1 node".into(),
            (None, nodes) => format!("graph of {nodes} nodes"),
        }
        .as_str()
        .into()
    }
}
