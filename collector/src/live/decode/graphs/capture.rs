//! What was captured into a graph, and what a replay's operations inherit from it.

use std::cell::OnceCell;

use foldhash::HashMap;
use rocspan_wire::graphs::{Action, Node};
use rocspan_wire::records::{Captured, runtime_transfer};

use super::order::{Order, Unexplained};
use crate::live::decode::held::SMALL;
use crate::record::{Collectives, Correlation, Fields, Stack, Text, Tid};

const MAX_COLLECTIVES: usize = 4096;
/// About what a node takes, without its texts and clocks.
const NODE_BYTES: usize = 256;

/// What a node was captured with.
#[derive(Clone, Default, PartialEq)]
pub struct Origin {
    pub stack: Option<Stack>,
    pub collectives: Option<Collectives>,
    pub ranges: Fields,
}

impl Origin {
    /// What is true of an operation that is one of two nodes. Of two ranges with one text, this
    /// one's stands for both.
    fn common(self, other: &Self) -> Self {
        let is_shared = |(_, text): &(&str, &str)| other.ranges.iter().any(|(_, it)| it == *text);
        Self {
            stack: self.stack.filter(|it| other.stack.as_ref() == Some(it)),
            collectives: self.collectives.filter(|it| other.collectives.as_ref() == Some(it)),
            ranges: match self.ranges == other.ranges {
                true => self.ranges,
                false if self.ranges.bytes() > SMALL => Fields::default(),
                false => self.ranges.iter().filter(is_shared).collect(),
            },
        }
    }
}

struct CapturedNode {
    /// A kernel's name, which is empty if it is not known, and its shape.
    kernel: Option<(Text, u32)>,
    origin: Origin,
}

pub struct Capture {
    /// The thread that began it, and the ID of the last range before it.
    pub thread: Tid,
    pub last_range_before: Correlation,
    /// Its memory, in units of a plain node.
    pub size: usize,
    nodes: Vec<CapturedNode>,
    /// Of all nodes; and of the kernels alone, for where a copy is not one operation.
    orders: [Order; 2],
    collectives: OnceCell<Option<Collectives>>,
}

impl Capture {
    pub const EMPTY_SIZE: usize = 8;

    pub fn new(thread: Tid, last_range_before: Correlation) -> Self {
        let (nodes, orders, collectives) = Default::default();
        Self { thread, last_range_before, size: Self::EMPTY_SIZE, nodes, orders, collectives }
    }

    /// Returns by how much its size has grown.
    pub fn add(&mut self, action: Action, it: &Captured, name: Text, origin: Origin) -> usize {
        // Large values are counted where they are made.
        let exchanges = origin.collectives.as_ref().map_or(0, |it| size_of_val(it.all()));
        let frames = origin.stack.as_ref().map_or(0, |it| size_of_val(it.frames()));
        let values = [name.len(), origin.ranges.bytes(), exchanges, frames];
        let values: usize = values.into_iter().map(|bytes| bytes.min(SMALL)).sum();
        let size = 1 + (values + 4 * self.orders[0].clock_bytes()) / NODE_BYTES;
        self.size += size;
        let orders = self.orders.iter_mut();
        match action {
            Action::Kernel | Action::Transfer => {
                let kernel = (action == Action::Kernel).then_some((name, it.shape));
                let orders = orders.take(1 + usize::from(kernel.is_some()));
                orders.for_each(|order| order.add(it.stream, self.nodes.len()));
                self.nodes.push(CapturedNode { kernel, origin });
            }
            Action::RecordEvent => orders.for_each(|order| order.record(it.stream, it.event)),
            Action::WaitEvent => orders.for_each(|order| order.wait(it.stream, it.event)),
            Action::Detach => orders.for_each(|order| order.detach(it.stream)),
            Action::Begin | Action::End => {}
        }
        size
    }

    /// For each operation of a replay, what is surely true of it. `None` on a mismatch.
    pub fn origins<'a>(
        &self,
        replayed: &[Node],
        name_of: impl Fn(u32) -> Option<&'a Text>,
    ) -> Option<Vec<Origin>> {
        let kernel = |node: &Node| {
            let name = name_of(node.kernel)?;
            runtime_transfer(name.as_bytes()).is_none().then_some((name, node.shape))
        };
        let all: Vec<_> = replayed.iter().map(kernel).enumerate().collect();
        let kernels = all.iter().copied().filter(|(_, kernel)| kernel.is_some()).collect();
        self.orders.iter().zip([all, kernels]).find_map(|(order, operations)| {
            let fits = |node: usize, at: usize| match (&self.nodes[node].kernel, operations[at].1) {
                (Some((name, shape)), Some(ran)) => {
                    *shape == ran.1 && (name.is_empty() || name == ran.0)
                }
                (captured, ran) => captured.is_none() && ran.is_none(),
            };
            let mut origins = vec![Origin::default(); replayed.len()];
            match order.explain(operations.len(), fits) {
                Ok(possible) => {
                    for ((at, _), mut nodes) in operations.iter().zip(possible) {
                        nodes.sort_unstable();
                        origins[*at] = shared(nodes.iter().map(|node| &self.nodes[*node].origin))?;
                    }
                }
                Err(Unexplained::TooManyOrders) => {
                    let alike = self.by_kernel();
                    for (at, ran) in operations {
                        let keys =
                            [ran.map(|(name, shape)| (&**name, shape)), ran.map(|it| ("", it.1))];
                        origins[at] = shared(keys.iter().filter_map(|key| alike.get(key)))?;
                    }
                }
                Err(Unexplained::Mismatch) => return None,
            }
            Some(origins)
        })
    }

    /// What its kernels do for RCCL. Of very many, it has the first.
    pub fn collectives(&self) -> Option<Collectives> {
        let gather = || {
            let kernels = self.nodes.iter().filter_map(|node| node.origin.collectives.as_ref());
            let all = kernels.filter(|it| it.is_first_part()).flat_map(Collectives::all);
            Collectives::new(all.take(MAX_COLLECTIVES).cloned().collect(), None)
        };
        self.collectives.get_or_init(gather).clone()
    }

    /// Whether nodes of it may run side by side.
    pub fn is_forked(&self) -> bool {
        self.orders[0].is_forked()
    }

    /// What is true of all nodes with one kernel and shape, wherever they stand.
    fn by_kernel(&self) -> HashMap<Option<(&str, u32)>, Origin> {
        let mut alike: HashMap<_, Origin> = HashMap::default();
        for CapturedNode { kernel, origin } in &self.nodes {
            let entry = alike.entry(kernel.as_ref().map(|(name, shape)| (&**name, *shape)));
            entry
                .and_modify(|it| *it = std::mem::take(it).common(origin))
                .or_insert_with(|| origin.clone());
        }
        alike
    }
}

fn shared<'a>(mut each: impl Iterator<Item = &'a Origin>) -> Option<Origin> {
    each.next().cloned().map(|first| each.fold(first, Origin::common))
}
