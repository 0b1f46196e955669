//! A process's captures and executable graphs.

mod capture;
mod order;
mod replays;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

pub use capture::{Capture, Origin};
use foldhash::HashMap;
pub use replays::{Part, Replays};
use rocspan_wire::graphs::{Action, Node};
use rocspan_wire::records::{Captured, GraphGone, Nodes, Replay};

use super::held::Held;
use crate::live::bounds::Bounds;
use crate::record::{Collectives, Correlation, Text, Tid};

/// The captures of so many executable graphs are remembered.
const MAX_GRAPHS: usize = 1 << 14;

#[derive(Default)]
struct Executable {
    nodes: Vec<Node>,
    order: u64,
    /// The capture that `origins` are of.
    capture: u32,
    origins: Arc<[Origin]>,
    /// A capture whose nodes it ran in another shape before, so that their parameters were set.
    changed_since: u32,
}

#[derive(Default)]
pub struct Graphs {
    captures: BTreeMap<u32, Capture>,
    under_way: BTreeSet<u32>,
    executables: BTreeMap<u32, Executable>,
    /// The capture that each executable graph was made of at its last replay.
    made_of: BTreeMap<u32, u32>,
    /// The sizes of the captures, and of the executables.
    sizes: [usize; 2],
    /// With more than this of either, the oldest are forgotten.
    most_nodes: usize,
    forgotten: u64,
    held: Held,
    /// The nodes of each thread's next replay.
    announced: HashMap<Tid, Vec<Node>>,
    announced_nodes: usize,
    /// Whether a replay has not matched its capture.
    pub has_mismatch: bool,
}

impl Graphs {
    pub fn new(bounds: &Bounds) -> Self {
        let held = Held::within(bounds.held_bytes / 2);
        Self { most_nodes: bounds.graph_nodes, held, ..Self::default() }
    }

    /// How many captures and graphs have found no room since the last call.
    pub fn take_refused(&mut self) -> u64 {
        take(&mut self.forgotten) + take(&mut self.held.refused)
    }

    pub fn capture(&self, id: u32) -> Option<&Capture> {
        self.captures.get(&id)
    }

    /// All that were captured into an executable graph.
    pub fn collectives(&self, graph: u32) -> Option<Collectives> {
        self.capture(*self.made_of.get(&graph)?)?.collectives()
    }

    pub fn is_capturing(&self) -> bool {
        !self.under_way.is_empty()
    }

    pub fn begin(&mut self, id: u32, thread: Tid, last_range: Correlation) {
        self.forget(GraphGone { capture: id, graph: 0 });
        self.captures.insert(id, Capture::new(thread, last_range));
        self.under_way.insert(id);
        self.grow(0, Capture::EMPTY_SIZE);
    }

    pub fn add(&mut self, action: Action, it: &Captured, name: Text, origin: Origin) {
        if action == Action::End {
            self.under_way.remove(&it.capture);
        } else if let Some(capture) = self.captures.get_mut(&it.capture) {
            let size = capture.add(action, it, name, origin);
            self.grow(0, size);
        }
    }

    /// For when records were lost: a capture that lacks some could give wrong answers.
    pub fn abandon_captures(&mut self) {
        while let Some(capture) = self.under_way.pop_first() {
            self.forget(GraphGone { capture, graph: 0 });
        }
    }

    pub fn forget(&mut self, gone: GraphGone) {
        self.forget_capture(gone.capture);
        self.made_of.remove(&gone.graph);
        self.sizes[1] -= self.executables.remove(&gone.graph).map_or(0, |it| it.nodes.len() + 1);
    }

    pub fn announce(&mut self, thread: Tid, Nodes { first }: Nodes, tail: &[u8]) {
        let mut nodes = self.take_announced(thread).filter(|_| first > 0).unwrap_or_default();
        nodes.truncate(first as usize);
        nodes.extend(Node::all_in(tail));
        if self.announced_nodes + nodes.capacity() > 2 * self.most_nodes {
            return self.forgotten += 1;
        }
        self.announced_nodes += nodes.capacity();
        self.announced.insert(thread, nodes);
    }

    pub fn take_announced(&mut self, thread: Tid) -> Option<Vec<Node>> {
        self.announced.remove(&thread).inspect(|nodes| self.announced_nodes -= nodes.capacity())
    }

    /// What each operation of a replay was captured with. It is empty if that is not known.
    pub fn origins<'a>(
        &mut self,
        thread: Tid,
        replay: &Replay,
        name_of: impl Fn(u32) -> Option<&'a Text>,
    ) -> Arc<[Origin]> {
        if let Some(mut nodes) = self.take_announced(thread) {
            nodes.shrink_to_fit();
            let (size, order) = (nodes.len() + 1, Node::order(&nodes));
            let before = self.executables.get(&replay.graph);
            let changed_since = before
                .map_or(0, |it| if it.order == order { it.changed_since } else { it.capture });
            self.forget(GraphGone { capture: 0, graph: replay.graph });
            self.executables.insert(
                replay.graph,
                Executable { nodes, order, changed_since, ..Default::default() },
            );
            self.grow(1, size);
        }
        self.made_of.insert(replay.graph, replay.capture);
        if self.made_of.len() > MAX_GRAPHS {
            self.made_of.pop_first();
        }
        let known = self.executables.get_mut(&replay.graph).filter(|it| it.order == replay.order);
        let Some(executable) = known else { return Arc::default() };
        if executable.capture != replay.capture {
            let capture = self
                .captures
                .get(&replay.capture)
                .filter(|_| !self.under_way.contains(&replay.capture));
            let origins = capture.map(|capture| {
                // Nodes that stand side by side are told apart by their shapes alone.
                let is_unsure = executable.changed_since == replay.capture && capture.is_forked();
                capture.origins(&executable.nodes, name_of).filter(|_| !is_unsure)
            });
            self.has_mismatch |= matches!(origins, Some(None));
            executable.capture = if capture.is_some() { replay.capture } else { 0 };
            let origins: Arc<[Origin]> = origins.flatten().unwrap_or_default().into();
            let bytes = size_of_val(&*origins);
            executable.origins = self.held.admit(origins, bytes).unwrap_or_default();
        }
        executable.origins.clone()
    }

    fn forget_capture(&mut self, id: u32) {
        self.under_way.remove(&id);
        self.sizes[0] -= self.captures.remove(&id).map_or(0, |it| it.size);
    }

    fn grow(&mut self, which: usize, by: usize) {
        self.sizes[which] += by;
        while self.sizes[0] > self.most_nodes
            && let Some(&capture) = self.captures.keys().next()
        {
            self.forgotten += 1;
            self.forget_capture(capture);
        }
        while self.sizes[1] > self.most_nodes
            && let Some((_, oldest)) = self.executables.pop_first()
        {
            self.forgotten += 1;
            self.sizes[1] -= oldest.nodes.len() + 1;
        }
    }
}
