//! Gives the operations of each replay their places in its graph, or joins them into one.

use std::collections::BTreeMap;
use std::sync::Arc;

use rocspan_wire::records::Replay;

use super::Origin;
use crate::record::{Context, Correlation, GraphNode, Kernel, Nanos, Operation, Placement, Work};

/// How many replays may wait for operations, and operations for their replays. Either may have been
/// dropped.
const MAX_WAITING: usize = 1 << 16;
const WAIT_FOR_REPLAY: Nanos = 10_000_000_000;
const NO_END: &str = "untimed: a whole graph whose end was lost";
const NO_REPLAY: &str = "untimed: a whole graph whose launch was lost";

/// An operation.
pub enum Part {
    Timed(Box<Work>),
    /// With the cause of its loss.
    Untimed(Correlation, &'static str),
}

impl Part {
    fn correlation(&self) -> Correlation {
        match self {
            Self::Timed(work) => work.correlation,
            Self::Untimed(correlation, _) => *correlation,
        }
    }
}

struct Open {
    place: GraphNode,
    origins: Arc<[Origin]>,
    remaining: u32,
    /// The parts so far, of one that is timed as a whole.
    whole: Option<Part>,
}

#[derive(Default)]
pub struct Replays {
    open: BTreeMap<u32, Open>,
    /// The operations that were over before their launch had returned, each with its node, after
    /// the time at which the first came.
    early: BTreeMap<u32, (Nanos, Vec<(u32, Part)>)>,
    early_parts: usize,
}

impl Replays {
    pub fn open(&mut self, it: &Replay, origins: Arc<[Origin]>, mut send: impl FnMut(Part)) {
        let (graph, nodes, launch, replay) = (it.graph, it.nodes, it.id, it.number);
        let place = GraphNode { graph, nodes, launch, replay, ..GraphNode::default() };
        if it.timed > 0 {
            self.open.insert(it.id, Open { place, origins, remaining: it.timed, whole: None });
        }
        if self.open.len() > MAX_WAITING
            && let Some((_, Open { whole: Some(part), .. })) = self.open.pop_first()
        {
            send(Part::Untimed(part.correlation(), NO_END));
        }
        let (since, early) = self.early.remove(&it.id).unwrap_or_default();
        self.early_parts -= early.len();
        early.into_iter().for_each(|(node, part)| self.add([it.id, node], part, since, &mut send));
    }

    /// A replay that is not over, and what its nodes were captured with.
    pub fn get(&self, id: u32) -> Option<(&GraphNode, &[Origin])> {
        self.open.get(&id).map(|open| (&open.place, &*open.origins))
    }

    pub fn add(
        &mut self,
        [id, node]: [u32; 2],
        mut part: Part,
        now: Nanos,
        mut send: impl FnMut(Part),
    ) {
        let Some(open) = self.open.get_mut(&id) else {
            self.early_parts += 1;
            return self.early.entry(id).or_insert((now, Vec::new())).1.push((node, part));
        };
        open.remaining -= 1;
        if node == Replay::WHOLE {
            open.join(part);
        } else {
            if let Part::Timed(work) = &mut part {
                let Origin { stack, collectives, ranges } =
                    open.origins.get(node as usize).cloned().unwrap_or_default();
                let graph = Some(GraphNode { node: Some(node), ranges, ..open.place.clone() });
                work.context = Context { stack, collectives, graph };
            }
            send(part);
        }
        if open.remaining == 0 {
            self.open.remove(&id).and_then(|open| open.whole).map(send);
        }
    }

    /// Passes on, as they are, the operations that have waited too long by `now`.
    pub fn release_early(&mut self, now: Nanos, mut send: impl FnMut(Part)) {
        while let Some(oldest) = self.early.first_entry()
            && (self.early_parts > MAX_WAITING
                || now.saturating_sub(oldest.get().0) > WAIT_FOR_REPLAY)
        {
            let (_, parts) = oldest.remove();
            self.early_parts -= parts.len();
            let mut of_whole = None;
            for (node, part) in parts {
                match part {
                    _ if node != Replay::WHOLE => send(part),
                    _ => of_whole = Some(part.correlation()),
                }
            }
            if let Some(correlation) = of_whole {
                send(Part::Untimed(correlation, NO_REPLAY));
            }
        }
    }
}

impl Open {
    fn join(&mut self, part: Part) {
        match (&mut self.whole, part) {
            (Some(Part::Timed(whole)), Part::Timed(work)) => {
                whole.time = whole.time.hull(work.time)
            }
            (None, Part::Timed(mut work)) => {
                let name = GraphNode::title(Some(self.place.graph), self.place.nodes);
                work.operation = Operation::Kernel(Kernel { name, ..Kernel::default() });
                work.placement = Placement { queue: None, ..work.placement };
                work.context = Context { graph: Some(self.place.clone()), ..Context::default() };
                self.whole = Some(Part::Timed(work));
            }
            (_, untimed @ Part::Untimed(..)) => self.whole = Some(untimed),
            (Some(Part::Untimed(..)), Part::Timed(_)) => {}
        }
    }
}
